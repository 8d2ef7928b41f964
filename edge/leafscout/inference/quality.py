"""Whether a frame could show a lesion at all. Not seen is not healthy."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from leafscout.core.arrays import Image, Ints
from leafscout.core.boxes import Box, Size
from leafscout.core.images import shrink, size_of
from leafscout.inference.levels import LEVEL_LEAF_PX
from leafscout.inference.results import Reason

_DARK = 40
_WASHED_OUT = 235
_GREY = 5
_BLURRED, _PLAINLY_SHARP = 0.21, 0.38
_SMEARED = 0.18
_LEAST_EXPOSED = 0.25
_TILE_PX = 16
_TILES, _FEW_TILES = 12, 6
_FAINT = 12
_NOISE_STEP = 4
"""The largest step that noise alone makes in a tile, in standard deviations."""
_SMOOTHED = 4
"""How many times less noise there may seem to be between adjacent pixels, which a camera smooths."""
_SAMPLE_PX = 64
_CLIPPED, _BLOCKS = 250, 16
_GLARING, _BURNT = 0.3, 0.6
"""Shares that are clipped. Few training photographs reach the first, and none the second."""


@dataclass(frozen=True)
class Exposure:
    """Levels from 0 to 255, each of the part of the frame that is best off."""

    brightest: float
    darkest: float
    colour: float
    clipped: float
    """The share whose green is clipped, leaving out blocks that are wholly so, like sky or paper."""

    @property
    def fault(self) -> Reason | None:
        """Say why nothing can be judged, if that is so."""
        if self.brightest < _DARK:
            return "dark"
        if self.darkest > _WASHED_OUT:
            return "overexposed"
        return "no_colour" if self.colour < _GREY else None

    def explains(self, in_trouble: bool) -> bool:
        """Say whether glare is why a frame cannot be judged. It makes leaves look small, soft or absent."""
        return self.clipped >= (_GLARING if in_trouble else _BURNT)


def measure_exposure(image_rgb: Image) -> Exposure:
    """Measure a sample of the frame's pixels, averaged in fours against sensor noise."""
    sample = cv2.resize(image_rgb, (2 * _SAMPLE_PX, 2 * _SAMPLE_PX), interpolation=cv2.INTER_NEAREST)
    high, low = _extremes(cv2.resize(sample, (_SAMPLE_PX, _SAMPLE_PX), interpolation=cv2.INTER_AREA))
    levels = np.sort(np.stack([high, low, high - low]).reshape(3, -1), kind="stable")
    tail = levels.shape[1] // 200
    burnt = (sample[::2, ::2, 1] >= _CLIPPED).astype(np.float32)
    blocks = cv2.resize(burnt, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA)
    clipped = float(blocks[blocks < 1].mean()) if blocks.min() < 1 else 1.0
    return Exposure(float(levels[0, -4 * tail]), float(levels[1, tail]), float(levels[2, -tail]), clipped)


def _extremes(image_rgb: Image) -> tuple[Image, Image]:
    """Return each pixel's highest and lowest channel, many times faster than `max` along that axis."""
    red, green, blue = cv2.split(image_rgb)
    return np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)


def sharpness(image_rgb: Image, step_px: float = 1) -> float:
    """Return how abrupt the crisper edges are, in the direction that is most smeared: about 0.5 in focus.

    It is the largest step between neighbours in a small tile, against the tile's whole range, so
    brightness matters little. What sensor noise adds is taken from both. Neighbours are `step_px`
    apart: the working resolution.
    """
    tiles = _tiles(image_rgb, step_px)
    # From a step apart, fine texture looks like noise too. Only noise is also there between adjacent pixels.
    noise = min(_noise(tiles), _SMOOTHED * _noise(_tiles(image_rgb, 1)))
    return _abruptness(tiles, _NOISE_STEP * noise)


def _tiles(image_rgb: Image, step_px: float, across: int = _TILES) -> Ints:
    return np.take(image_rgb, _tile_places(size_of(image_rgb), step_px, across)).astype(np.int16)


def _noise(tiles: Ints) -> float:
    """Return the noise's standard deviation, from the calmer tiles, by Immerkær's method (1996)."""
    residue = np.abs(np.diff(np.diff(tiles, 2, axis=0), 2, axis=1)).mean(axis=(0, 1))
    return float(np.sort(residue)[len(residue) // 4]) * math.sqrt(math.pi / 2) / 6


def _abruptness(tiles: Ints, noise_step: float = 0.0) -> float:
    spread = np.ptp(tiles, axis=(0, 1))
    telling = np.argsort(spread)[-len(spread) // 2 :]
    steps = (
        (tiles[1:] - tiles[:-1], 1.0),
        (tiles[:, 1:] - tiles[:, :-1], 1.0),
        (tiles[1:, 1:] - tiles[:-1, :-1], 1.3),
        (tiles[1:, :-1] - tiles[:-1, 1:], 1.3),
    )
    largest = np.stack([(np.abs(step).max(axis=(0, 1)) - noise_step) / length for step, length in steps])
    abrupt = np.sort(largest[:, telling].clip(0) / ((spread[telling] - noise_step).clip(0) + _FAINT))
    return float(abrupt[:, -len(telling) // 5].min())


@lru_cache(maxsize=24)
def _tile_places(size_wh: Size, step_px: float, across: int) -> Ints:
    """Return where the tiles' green values lie in a flattened frame: rows x columns x tiles."""
    ramp = np.arange(_TILE_PX) * step_px
    columns, rows = (
        (np.linspace(0, max(side - 1 - ramp[-1], 0), across) + ramp[:, None]).astype(int).clip(0, side - 1)
        for side in size_wh
    )
    places: Ints = (rows[:, None, :, None] * size_wh[0] + columns[None, :, None, :]) * 3 + 1
    return places.reshape(_TILE_PX, _TILE_PX, -1)


def can_judge(image_rgb: Image, box: Box) -> bool:
    """Say whether a leaf shows enough to be judged, in a frame that may be fine as a whole."""
    x0, y0, x1, y1 = box
    leaf = shrink(image_rgb[y0:y1, x0:x1], (LEVEL_LEAF_PX, LEVEL_LEAF_PX))
    high, low = _extremes(leaf)
    exposed = np.count_nonzero((high >= _DARK) & (low <= _WASHED_OUT)) / high.size
    return bool(exposed >= _LEAST_EXPOSED) and _abruptness(_tiles(leaf, 1)) >= _SMEARED


def is_blurred(image_rgb: Image, step_px: float = 1) -> bool:
    """Say whether small spots would be lost at the working resolution. Most frames need only a glance."""
    # `sharpness` allows for no more noise than this, and costs more.
    for across, least in ((_FEW_TILES, _PLAINLY_SHARP), (_TILES, _BLURRED)):
        tiles = _tiles(image_rgb, step_px, across)
        if _abruptness(tiles, _NOISE_STEP * _noise(tiles)) >= least:
            return False
    return sharpness(image_rgb, step_px) < _BLURRED
