"""The Python interface to findings, with no broker and no state directory."""

import os
from collections.abc import Iterator
from contextlib import nullcontext

from leafscout.core.images import size_of
from leafscout.findings.advice import load_advice
from leafscout.findings.finding import Finding
from leafscout.findings.georeferencing import Georeferencer
from leafscout.findings.pipeline import Equipment, Pipeline
from leafscout.geo.settings import PositionSettings
from leafscout.inference.detector import Detector
from leafscout.sources.camera import Cameras
from leafscout.sources.settings import CameraSettings

_POLL_S = 0.2


def findings_from(source: str | os.PathLike[str], *, detector: Detector | None = None) -> Iterator[Finding]:
    """Yield the findings of any source that `leafscout run` takes, as it would publish them.

    A video or a folder ends by itself, and a camera when the iterator is closed. A source that cannot be
    opened raises `LeafscoutError` at the first step. A `detector` that is passed in stays open, and
    nothing else may use it meanwhile.
    """
    cameras = Cameras([CameraSettings(uri=os.fspath(source))])
    [camera] = cameras
    with nullcontext(detector) if detector else Detector() as detector, cameras:
        equipment = Equipment(detector, Georeferencer(PositionSettings()), load_advice())
        pipeline = Pipeline(
            equipment, camera.name, tracked=camera.tracked, live=camera.live, stills=camera.stills
        )
        detector.look_ahead(cameras.upcoming)
        frame = None
        while not cameras.finished:
            if taken := cameras.poll(_POLL_S):
                first, frame = frame is None, taken[1]
                if first and camera.tracked and not camera.stills:
                    pipeline.prepare(size_of(frame.image_rgb))
                examined = pipeline.examine(frame)
                yield from (*examined.leftovers.messages, *examined.findings)
                camera.idle_until_s = pipeline.examiner.idle_until_s
            elif camera.status.state == "offline":
                yield from pipeline.flush().messages
                pipeline.examiner.interrupt()
        yield from pipeline.flush(source_ended=True).messages
        yield from pipeline.end_all("source_ended", frame)
