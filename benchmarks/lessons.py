"""What five dismissals teach, and what mistaken ones cost. It fills docs/review.md.

python -m benchmarks.lessons DATA_ROOT [--model FILE] [--threshold 0.6] [--pictures FOLDER]

If the first half has fewer than five findings, its most suspicious patches are cleared in their place.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leafscout import Detector
from leafscout.core.arrays import Image
from leafscout.core.images import size_of
from leafscout.core.proportion import Proportion
from leafscout.core.terminal import table
from leafscout.datasets.sets import read_set
from leafscout.findings.advice import load_advice
from leafscout.findings.georeferencing import Georeferencer
from leafscout.findings.pipeline import Equipment, Pipeline
from leafscout.geo.settings import PositionSettings
from leafscout.inference.engine import PatchOutputs
from leafscout.inference.model import load_model
from leafscout.inference.results import Candidate, Prediction, Scan
from leafscout.inference.verdict import predictions_of
from leafscout.learning.lessons import HEALTHY, Lessons
from leafscout.learning.suspects import Suspects
from leafscout.learning.teacher import Teacher
from leafscout.outputs.crops import cut_crop, encode_crop
from leafscout.sources.camera import Cameras
from leafscout.sources.frames import Frame
from leafscout.sources.settings import CameraSettings
from leafscout_training.evaluation.composing import Cut, cuts_of, finds, paste_leaf, place_leaf

DISMISSALS = 5
DRAWS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--pictures", type=Path, help="write each finding's picture here, to be looked at")
    parser.add_argument("--threshold", type=float, help="for a detection: a low one gives more false alarms")
    args = parser.parse_args()
    photos = (photo for photo in read_set(args.root / "field") if photo.split == "test")
    leaves = [cut for photo in photos for cut in cuts_of(photo)[:1] if cut.label != "healthy"]
    model = load_model(args.model)
    print(model.identity)
    if args.threshold:
        thresholds = replace(model.manifest.thresholds, region=args.threshold)
        model = replace(model, manifest=replace(model.manifest, thresholds=thresholds))
    frames = list(frames_of(args.root / "unseen" / "sunlit_walk.mp4"))
    first_half, second_half = frames[: len(frames) // 2], frames[len(frames) // 2 :]
    with Detector(model, backend="cpu") as detector:
        planted = [
            Planted(detector, second_half[i * len(second_half) // len(leaves)].image_rgb, leaf, i)
            for i, leaf in enumerate(leaves)
        ]
        first, before = walk(detector, first_half), walk(detector, second_half)
        dismissed = [*first.findings, *first.suspects][:DISMISSALS]
        found = [Proportion.of(one.is_found() for one in planted)]
        with taught(detector, dismissed) as (learned, seconds):
            after = walk(detector, second_half)
            found.append(Proportion.of(one.is_found() for one in planted))
        print(f"{len(first.findings)} findings in the first half; learned from {learned} in {seconds:.1f} s")
        rows: list[tuple[object, ...]] = [
            ("the second half", "before", "after"),
            ("findings", len(before.findings), len(after.findings)),
            ("frames called diseased", before.flagged, after.flagged),
            ("diseased leaves found", *found),
        ]
        print(table(rows))
        shown = {"first": dismissed, "before": before.findings, "after": after.findings}
        for name, pictures in shown.items() if args.pictures else ():
            args.pictures.mkdir(parents=True, exist_ok=True)
            for number, jpeg in enumerate(pictures):
                (args.pictures / f"{name}-{number:02}.jpg").write_bytes(jpeg)
        mistakes(detector, [one for one in planted if one.is_found()], dismissed[:-1])


def frames_of(video: Path) -> Iterator[Frame]:
    with Cameras([CameraSettings(uri=str(video))]) as cameras:
        while not cameras.finished:
            if taken := cameras.poll(1):
                yield taken[1]


class Walk(NamedTuple):
    """The pictures that the service would keep and show, and how many frames it would call diseased."""

    findings: Sequence[bytes]
    suspects: Sequence[bytes]
    flagged: int


def walk(detector: Detector, frames: Sequence[Frame]) -> Walk:
    pipeline = Pipeline(Equipment(detector, Georeferencer(PositionSettings()), load_advice()), "cam0")
    pictures, suspects, flagged = {}, Suspects(), 0
    for frame in frames:
        examined = pipeline.examine(frame)
        pictures |= {name: cut_crop(frame.image_rgb, box) for name, box in examined.crops.items()}
        pictures |= {one.new.finding_id: encode_crop(one.view.pixels) for one in examined.leftovers.findings}
        suspects.offer("cam0", frame.image_rgb, examined.step.predictions, frame.monotonic_s)
        flagged += examined.step.result.verdict == "diseased"
    late = [encode_crop(one.view.pixels) for one in pipeline.flush(source_ended=True).findings]
    return Walk([*pictures.values(), *late], [one.jpeg for one in suspects.of("cam0")], flagged)


@contextmanager
def taught(detector: Detector, pictures: Sequence[bytes]) -> Iterator[tuple[int, float]]:
    """Yield how many of the pictures the detector has learned from, and how long that took."""
    with tempfile.TemporaryDirectory() as scratch:
        lessons, start = Lessons(Path(scratch)), time.monotonic()
        for jpeg in pictures:
            lessons.add("cam0", HEALTHY, jpeg)
        teacher = Teacher(detector, lessons)
        teacher.catch_up()
        yield teacher.learned, time.monotonic() - start
    detector.adaptation = None


class Planted:
    """A diseased leaf in a frame, halfway to that frame's colours. The networks run once."""

    def __init__(self, detector: Detector, frame: Image, leaf: Cut, seed: int) -> None:
        self._detector, self._box, pixels = detector, place_leaf(size_of(frame), seed), leaf.load()
        tint = np.sqrt(frame[::8, ::8].mean(axis=(0, 1)) / pixels.mean(axis=(0, 1)))
        image = paste_leaf(frame, (pixels * tint).clip(0, 255).astype(np.uint8), self._box, "feathered")
        near = [one for one in detector.scan(image).candidates if finds(one.box, self._box)]
        self._near: Sequence[Candidate] = near
        self._outputs: PatchOutputs | None = (
            detector.engine.classify([c.patch for c in near]) if near else None
        )
        self._size_wh, self.jpeg = size_of(image), cut_crop(image, near[0].patch) if near else b""

    def is_found(self) -> bool:
        detector, predictions = self._detector, list[Prediction]()
        if self._outputs:
            outputs = detector.adaptation(self._outputs) if detector.adaptation else self._outputs
            predictions = predictions_of(detector.model, self._near, outputs)
        return bool(detector.conclude(Scan(self._size_wh, (*self._near,), 1.0, 1.0), predictions).detections)


def mistakes(detector: Detector, found: Sequence[Planted], false_alarms: Sequence[bytes]) -> None:
    """Dismiss real lesions, and count the other diseased leaves that are then lost."""
    rows: list[tuple[object, ...]] = [("dismissed", "real ones learned", "other leaves lost", "worst draw")]
    for count, others in ((1, ()), (1, false_alarms), (5, ())):
        lost, accepted = [], 0
        with taught(detector, others) as (rightly, _):
            standing = [one for one in found if one.is_found()]
        for seed in range(DRAWS):
            wrong = random.Random(seed).sample(standing, count)
            with taught(detector, [*others, *(one.jpeg for one in wrong)]) as (learned, _):
                lost.append([not one.is_found() for one in standing if one not in wrong])
                accepted += learned - rightly
        what = f"{count} real, with {len(others)} false alarms"
        rows.append(
            (what, f"{accepted} of {count * DRAWS}", Proportion.of(np.concatenate(lost)), max(map(sum, lost)))
        )
    print(table(rows))


if __name__ == "__main__":
    main()
