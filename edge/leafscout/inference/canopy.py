"""Green cover and yellow share, from colour alone, so that they hold at any distance.

Only hue and saturation count, which shade and cloud leave much as they are.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from leafscout.core.arrays import Image, Ints
from leafscout.core.boxes import Size
from leafscout.core.images import size_of

OTHER, DARK, PURPLE, GREEN, YELLOW = KINDS = range(5)
"""What a pixel shows."""
_BROWN = 5

_COLOURS = (
    (_BROWN, (30, 62), 0.2),
    (YELLOW, (50, 62), 0.15),
    # Soil and straw reach this hue too, but a leaf's pigments leave less blue than they do.
    (YELLOW, (42, 48), 0.6),
    (GREEN, (64, 176), 0.1),
    (PURPLE, (240, 330), 0.25),
)
"""A kind, its hues in degrees, and its least saturation. A later row overrules an earlier one."""
_DARK = 30
_SAMPLE_SIDE = 56
_AROUND_PX = 3
_MOST_PURPLE = 0.1
_MOST_DARK = 0.75


@dataclass(frozen=True)
class Canopy:
    """How much foliage a picture shows, and how much of that has lost its green."""

    cover: float
    """The share of the picture that is foliage."""
    yellow: float
    """The share of that foliage that is yellow or brown."""


def measure_canopy(image_rgb: Image) -> Canopy | None:
    """Measure a sample of the pixels. Returns None in the dark, and under purple grow lights."""
    kinds = kinds_at(image_rgb, scattered(size_of(image_rgb), _SAMPLE_SIDE))
    shares = (np.bincount(kinds, minlength=len(KINDS)) / len(kinds)).tolist()
    cover = shares[GREEN] + shares[YELLOW]
    if shares[DARK] > _MOST_DARK or shares[PURPLE] > max(_MOST_PURPLE, cover / 2):
        return None
    return Canopy(round(cover, 3), round(shares[YELLOW] / cover, 3) if cover else 0.0)


@lru_cache(maxsize=8)
def scattered(size_wh: Size, side: int) -> Ints:
    """Number one pixel in each square of a grid. They are scattered, so that no crop row falls between."""
    rows, columns = (np.indices((side, side)) + np.random.default_rng(0).random((2, side, side))) / side
    places: Ints = (rows * size_wh[1]).astype(np.intp) * size_wh[0] + (columns * size_wh[0]).astype(np.intp)
    return places.ravel()


def kinds_at(image_rgb: Image, places: Ints) -> Image:
    """Say what the pixels with these numbers show. Two kinds need a look at the pixels around them.

    Where a green leaf meets brown soil, their colours blend to yellow: such a pixel counts as green.
    Brown is the colour of soil and straw too, so it counts as foliage only in the midst of foliage.
    """
    pixels = image_rgb.reshape(-1, 3)
    kinds = _kinds(pixels.take(places, axis=0))
    if len(doubtful := np.flatnonzero(kinds >= YELLOW)):
        steps = _AROUND_PX * np.array([[-image_rgb.shape[1]], [-1], [1], [image_rgb.shape[1]]])
        around = _kinds(pixels.take(places[doubtful] + steps, axis=0, mode="clip")).reshape(4, -1)
        green = around == GREEN
        foliage = green | (around == YELLOW)
        if_yellow = np.where((green & ~foliage[::-1]).any(axis=0), GREEN, YELLOW)
        if_brown = np.where(foliage.sum(axis=0, dtype=np.uint8) > 2, YELLOW, OTHER)
        kinds[doubtful] = np.where(kinds[doubtful] == YELLOW, if_yellow, if_brown)
    return kinds


def _kinds(pixels: Image) -> Image:
    hue, saturation, brightness = cv2.split(cv2.cvtColor(pixels.reshape(1, -1, 3), cv2.COLOR_RGB2HSV))
    kinds: Image = _table().take(hue[0].astype(np.uint16) * 256 + saturation[0].astype(np.uint16))
    kinds[brightness[0] < _DARK] = DARK
    return kinds


@lru_cache(maxsize=1)
def _table() -> Image:
    """Return the kinds by OpenCV's hue, which is in steps of two degrees, and saturation."""
    table = np.full((180, 256), OTHER, np.uint8)
    for kind, (first, last), saturation in _COLOURS:
        table[first // 2 : last // 2 + 1, round(255 * saturation) :] = kind
    return table
