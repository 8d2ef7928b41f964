"""Green cover and yellow share, from colour alone, so that they hold at any distance."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from leafscout.core.arrays import Image, Ints
from leafscout.core.boxes import Size
from leafscout.core.images import size_of

UNSEEN, OTHER, GREEN, YELLOW = range(4)
"""What a pixel shows. `UNSEEN` is too dark or too bright to have a colour."""

_SAMPLE_PX = 64
_DARK, _CLIPPED = 30, 245


@dataclass(frozen=True)
class Canopy:
    """How much foliage a picture shows, and how much of that has lost its green."""

    cover: float
    """The share of the picture that is foliage."""
    yellow: float
    """The share of that foliage that is yellow or brown."""


def measure_canopy(image_rgb: Image) -> Canopy | None:
    """Measure a sample of the pixels. Returns None if most of them have no colour to trust."""
    sample = np.take(image_rgb.reshape(-1, 3), _places(size_of(image_rgb)), axis=0)
    unseen, other, green, yellow = np.bincount(classify(sample).ravel(), minlength=4).tolist()
    seen, foliage = other + green + yellow, green + yellow
    if seen < unseen / 3:
        return None
    return Canopy(round(foliage / seen, 3), round(yellow / max(foliage, 1), 3))


def classify(image_rgb: Image) -> Image:
    """Say what each pixel shows. Soil and straw are redder than any leaf that is still alive."""
    hsv = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2HSV)
    kinds = np.full(image_rgb.shape[:2], OTHER, np.uint8)
    kinds[cv2.inRange(hsv, (32, 25, 0), (88, 255, 255)) > 0] = GREEN
    kinds[cv2.inRange(hsv, (25, 60, 0), (31, 255, 255)) > 0] = YELLOW
    kinds[(hsv[..., 2] < _DARK) | (image_rgb.min(axis=2) > _CLIPPED)] = UNSEEN
    return kinds


@lru_cache(maxsize=8)
def _places(size_wh: Size) -> Ints:
    """Return one pixel in each square of a grid, scattered so that crop rows cannot fall between them."""
    scatter = np.random.default_rng(0).random((2, _SAMPLE_PX, _SAMPLE_PX))
    rows, columns = (np.indices((_SAMPLE_PX, _SAMPLE_PX)) + scatter) / _SAMPLE_PX
    places: Ints = (rows * size_wh[1]).astype(np.intp) * size_wh[0] + (columns * size_wh[0]).astype(np.intp)
    return places
