"""Keeps a detector in step with its site's lessons."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.images import size_of
from leafscout.inference.cpu import CpuEngine
from leafscout.inference.detector import Detector
from leafscout.learning.lessons import HEALTHY, Effect, Lesson, Lessons
from leafscout.learning.site import fit_site
from leafscout.sources.pictures import decode_bytes, orient

log = logging.getLogger(__name__)

_HEAD_START_S = 15.0
_POLL_S = 2.0
"""Another process may have changed the file."""


def views_of(engine: CpuEngine, patch_rgb: Image) -> Floats:
    """Return the embeddings of a patch as it is, mirrored, and turned with its edges cut off.

    A glance gives an embedding of its own, which a lesson must cover too.
    """
    dx, dy = (side // 8 for side in size_of(patch_rgb))
    turned, upturned = orient(patch_rgb, 6), orient(patch_rgb, 3)
    rows = []
    for view in (patch_rgb, orient(patch_rgb, 2), turned[dx:, dy:], upturned[: -dy or None, : -dx or None]):
        engine.load(np.ascontiguousarray(view), ())
        whole = [(0, 0, *size_of(view))]
        rows += [seen.embedding[0] for seen in (engine.classify(whole), engine.glance(whole)) if seen]
    return np.stack(rows)


class Teacher:
    """Works on a thread and a CPU engine of its own, so frames do not wait and nothing is compiled."""

    def __init__(self, detector: Detector, lessons: Lessons) -> None:
        self._detector, self._lessons = detector, lessons
        self._taught: list[int] = []
        self._stopping, self._caught_up = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="teacher", daemon=True)
        self.learned = 0
        """How many healthy patches the detector has learned from."""
        self.revised = threading.Event()
        """Set when the detector's earlier answers no longer hold."""
        detector.adaptation = None

    def start(self) -> None:
        """Start the thread, and give it time to learn what is there. A new model may need longer."""
        self._thread.start()
        self._caught_up.wait(_HEAD_START_S)

    def stop(self) -> None:
        """End the thread. What it has not learned yet, the next run does."""
        self._stopping.set()
        self._lessons.changed.set()
        self._thread.join()

    def catch_up(self) -> None:
        """Learn now, if the lessons have changed. A failure is logged, and leaves the model as it came."""
        lessons = self._lessons.all()[::-1]
        if (numbers := [lesson.lesson_id for lesson in lessons]) == self._taught:
            return
        self._taught = numbers
        try:
            self._learn(lessons)
        except Exception as error:
            self._detector.adaptation, self.learned = None, 0
            log.error(
                "cannot learn from this site: %s", error, exc_info=not isinstance(error, LeafscoutError)
            )
        self.revised.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self.catch_up()
            self._caught_up.set()
            self._lessons.changed.wait(_POLL_S)
            self._lessons.changed.clear()

    def _learn(self, lessons: Sequence[Lesson]) -> None:
        if not any(lesson.label == HEALTHY for lesson in lessons):
            self._detector.adaptation, self.learned = None, 0
            return
        views = self._views(lessons)
        healthy = [one for one in lessons if one.label == HEALTHY and one.lesson_id in views]
        diseased = [
            views[one.lesson_id] for one in lessons if one.label != HEALTHY and one.lesson_id in views
        ]
        site, taken = fit_site(self._detector.model, [views[one.lesson_id] for one in healthy], diseased)
        self._detector.adaptation, self.learned = site, sum(taken)
        effects: dict[int, Effect] = {}
        for lesson, is_taken in zip(healthy, taken, strict=True):
            effect: Effect = "learned" if is_taken else "refused"
            if lesson.effect != effect:
                effects[lesson.lesson_id] = effect
                log.info(
                    "lesson %d is %s%s",
                    lesson.lesson_id,
                    effect,
                    ": it is too like a disease" * (not is_taken),
                )
        self._lessons.note("", {}, effects)

    def _views(self, lessons: Sequence[Lesson]) -> dict[int, Floats]:
        """Look at the pictures that this model has not seen yet."""
        model, info = self._detector.model, self._detector.engine.info
        on_cpu = info.precision if info.backend == "cpu" else "int8"
        with closing(CpuEngine(model, on_cpu if model.has("features", "int8-cpu") else "fp32")) as engine:
            network = f"{model.identity} {engine.info.precision}"
            known, new = self._lessons.embeddings(network), {}
            for number in (lesson.lesson_id for lesson in lessons if lesson.lesson_id not in known):
                if not self._stopping.is_set() and (jpeg := self._lessons.picture(number)):
                    with suppress(PictureError):
                        new[number] = views_of(engine, decode_bytes(jpeg, ""))
        self._lessons.note(network, new, {})
        width = model.prototypes.vectors.shape[1]
        return {number: views.reshape(-1, width) for number, views in (known | new).items()}
