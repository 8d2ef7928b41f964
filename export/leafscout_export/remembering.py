"""Chooses the embeddings with which `leafscout learn` protects a model's classes."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.boxes import Box, Size, square_around
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.images import size_of
from leafscout.core.terminal import progress
from leafscout.datasets.photos import Photo
from leafscout.inference.detector import Detector
from leafscout.inference.model import Model
from leafscout.inference.results import BLIND_REASONS, Candidate
from leafscout.learning.memory import with_memory
from leafscout.sources.pictures import load_picture, orient

MEMORY_SIZE = 1000
_VIEWS_A_PHOTO = 4
"""The most that a small set gives, on average."""


def remember(detector: Detector, photos: Sequence[Photo], size: int = MEMORY_SIZE) -> Model:
    """Return the detector's model with a new memory, of about `size` patches of training photographs."""
    chance, embeddings = random.Random(0), []
    for photo in progress(list(_choose(photos, min(size, _VIEWS_A_PHOTO * len(photos)), chance))):
        with suppress(PictureError):
            embeddings += _embed(detector, photo, chance)
    if not embeddings:
        raise LeafscoutError("every photograph is unreadable, dark or blurred: name a folder of clear ones")
    return with_memory(detector.model, np.stack(embeddings))


def _choose(photos: Sequence[Photo], size: int, chance: random.Random) -> Iterator[Photo]:
    """Share the memory among sets by the root of their number of labels, and evenly within each.

    Size says nothing of variety: a hundred field views differ more than the laboratory's thousands.
    """
    sets: dict[Path, dict[str | None, list[Photo]]] = defaultdict(lambda: defaultdict(list))
    for photo in photos:
        in_class_folder = photo.label and not photo.leaves
        sets[photo.path.parents[1 if in_class_folder else 0]][photo.label].append(photo)
    total = sum(math.sqrt(len(labels)) for labels in sets.values())
    for labels in sets.values():
        for alike in labels.values():
            count = min(round(size / total / math.sqrt(len(labels))), _VIEWS_A_PHOTO * len(alike))
            yield from islice(cycle(chance.sample(alike, len(alike))), max(count, 1))


def _embed(detector: Detector, photo: Photo, chance: random.Random) -> list[Floats]:
    """Embed one patch: the whole picture, one that the scout proposes, or any part of it."""
    image = orient(load_picture(photo.path), chance.randint(1, 8))
    scan = detector.scan(image)
    if scan.reason in BLIND_REASONS:
        return []
    proposed = [candidate.patch for candidate in scan.candidates]
    patch = chance.choice(proposed) if proposed and chance.random() < 0.7 else _part(size_of(image), chance)
    return [prediction.embedding for prediction in detector.examine([Candidate(patch, patch, 0.0)])]


def _part(size_wh: Size, chance: random.Random) -> Box:
    side = round(min(size_wh) * chance.uniform(0.3, 0.9))
    left, top = (chance.randint(0, limit - side) for limit in size_wh)
    return square_around((left, top, left + side, top + side), size_wh)
