"""Looks at the grower's photographs as the detector does, and picks the patches to learn from."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.terminal import printable, progress
from leafscout.inference.detector import Detector
from leafscout.inference.results import BLIND_REASONS, Prediction, Scan
from leafscout.inference.verdict import corners_of
from leafscout.learning.pictures import Picture
from leafscout.sources.pictures import orient, unreadable

_ORIENTATIONS = (2, 6, 3, 7, 4, 8, 5)
"""EXIF's turns and mirrorings, the most different first."""

_PATCHES_A_CLASS = 160
"""Photographs are also examined turned and mirrored, until a class has had about this many patches."""

_EXAMPLES_A_PHOTO = 16

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """One photograph: all that is needed to learn from it, and to judge it again with other prototypes."""

    label: str
    scan: Scan
    predictions: Sequence[Prediction]
    examples: Sequence[Floats]
    """Embeddings of the patches that show the class."""
    corners: Sequence[Floats] = ()
    """Those of a diseased close-up's closer views. Untaught, they would vote for an old name."""


def study_all(
    detector: Detector, classes: Mapping[str, Sequence[Picture]], problems: Sequence[str]
) -> tuple[list[Study], int]:
    """Return a study of each distinct photograph, and how many could not be used."""
    studies, unusable = [], 0
    seen: dict[bytes, tuple[str, Picture]] = {}
    for label, picture in progress([(label, one) for label, pictures in classes.items() for one in pictures]):
        try:
            image = np.ascontiguousarray(picture.load())
            first_label, first = seen.setdefault(hashlib.sha256(image.data).digest(), (label, picture))
            if first_label != label:
                raise LeafscoutError(
                    printable(f"{first.name} and {picture.name} are one picture in two classes: remove one")
                )
            if first is picture:
                budget = _PATCHES_A_CLASS / len(classes[label])
                studies.append(_study(detector, image, picture.name, label, label in problems, budget))
        except PictureError as error:
            _log.warning("%s", error)
            unusable += 1
    return studies, unusable


def _study(detector: Detector, image: Image, name: str, label: str, problem: bool, budget: float) -> Study:
    scan = detector.scan(image)
    if scan.reason in BLIND_REASONS and not scan.candidates:
        raise unreadable(name, f"it cannot be judged ({scan.reason}): take it again")
    predictions = detector.examine(scan.candidates)
    examples, spent = _showing(detector, predictions, problem), max(len(predictions), 2)
    corners = _corners(detector, predictions) if problem else []
    for turns, orientation in enumerate(_ORIENTATIONS, 1):
        if spent * (turns + 1) / turns > budget:
            break
        turned = detector.examine(detector.scan(orient(image, orientation)).candidates)
        examples, spent = examples + _showing(detector, turned, problem), spent + max(len(turned), 2)
        corners += _corners(detector, turned) if problem else []
    return Study(label, scan, predictions, examples[:_EXAMPLES_A_PHOTO], corners)


def _corners(detector: Detector, predictions: Sequence[Prediction]) -> list[Floats]:
    views = [view for p in predictions if p.candidate.whole for view in corners_of(p.candidate)]
    bar = detector.model.manifest.thresholds.close_up
    return [p.embedding for p in detector.examine(views) if p.disease >= bar]


def _showing(detector: Detector, predictions: Sequence[Prediction], problem: bool) -> list[Floats]:
    """Return the embeddings that a picture's label speaks for, the most diseased-looking first.

    Every patch of a harmless picture is harmless. A diseased plant has healthy leaves too, so there
    it is the close-up itself, the patches that already look diseased, or else the likeliest one.
    """
    ranked = sorted(predictions, key=lambda prediction: (not prediction.candidate.whole, -prediction.disease))
    bar = detector.model.manifest.thresholds.close_up if problem else 0
    return [prediction.embedding for i, prediction in enumerate(ranked) if not i or prediction.disease >= bar]
