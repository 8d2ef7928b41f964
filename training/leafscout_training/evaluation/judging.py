"""Runs the detector over labelled photographs, and keeps a few numbers for each."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box
from leafscout.core.errors import PictureError
from leafscout.core.images import size_of
from leafscout.core.labels import NO_LEAF_LABEL
from leafscout.core.terminal import progress
from leafscout.datasets.photos import Photo
from leafscout.inference.detector import Detector
from leafscout.inference.results import Result, Verdict
from leafscout.sources.listing import Media
from leafscout.sources.pictures import load_picture
from leafscout.sources.read_ahead import read_media
from leafscout_training.evaluation.boxes import Match, match_boxes

_log = logging.getLogger("leafscout.evaluate")


@dataclass(frozen=True, slots=True)
class Judged:
    """A photograph's label beside the model's answer."""

    path: Path
    box: Box | None
    """The one leaf that was judged, in a photograph whose boxes have different labels."""
    truth: str
    answer: str
    verdict: Verdict
    confidence: float | None
    probabilities: tuple[float, ...]
    """In the order of the model's labels. All zero where no leaf was seen."""

    def load(self) -> Image:
        """Return the pixels that were judged."""
        return _cut(load_picture(self.path), self.box)


def judge(detector: Detector, photos: Sequence[Photo]) -> tuple[list[Judged], list[Match], list[str]]:
    """Return the answers, the matches of the labelled boxes, and a line for each unreadable file."""
    judged: list[Judged] = []
    matches: list[Match] = []
    unreadable = []
    frames = read_media(Media(photo.path, photo.path.name, "picture") for photo in photos)
    for photo, (_, frame) in zip(progress(photos), frames, strict=True):
        if isinstance(frame, PictureError):
            _log.warning("%s", frame)
            unreadable.append(str(frame))
            continue
        whole = detector.detect(frame.image_rgb)
        judged += _answers(detector, photo, frame.image_rgb, whole)
        if photo.leaves:
            matches += match_boxes(_diseased(detector, photo, frame.image_rgb), whole.detections)
    return judged, matches, unreadable


def _diseased(detector: Detector, photo: Photo, image: Image) -> list[tuple[str, Box]]:
    """A label that the model lacks is taken for a disease, which it should still box."""
    manifest = detector.model.manifest
    harmless = {*manifest.labels, NO_LEAF_LABEL} - set(manifest.problems)
    return [(leaf.label, leaf.pixels(size_of(image))) for leaf in photo.leaves if leaf.label not in harmless]


def _answers(detector: Detector, photo: Photo, image: Image, whole: Result) -> Iterator[Judged]:
    subjects: list[tuple[str, Box | None]] = [(photo.label, None)] if photo.label else []
    for truth, box in subjects or [(leaf.label, leaf.pixels(size_of(image))) for leaf in photo.leaves]:
        result = detector.detect(_cut(image, box)) if box else whole
        probabilities = tuple(
            result.probabilities.get(label, 0.0) for label in detector.model.manifest.labels
        )
        answer = result.label or NO_LEAF_LABEL
        yield Judged(photo.path, box, truth, answer, result.verdict, result.confidence, probabilities)


def _cut(image: Image, box: Box | None) -> Image:
    return image[box[1] : box[3], box[0] : box[2]] if box else image
