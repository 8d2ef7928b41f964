"""A thumbnail of a frame, which tells whether the scene changed, moved or grew dim."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import cv2
import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size
from leafscout.core.images import size_of
from leafscout.inference.levels import plan_levels

_LEVEL_PX_A_CELL = 4
"""A twelfth of the smallest leaf, which is about the size of its first lesion."""

_NOISE_SIGMAS = 6.5
_CHANGE_LEVELS = 16.0, 40.0
"""A cell's least change that counts: on a clean camera, whose key frames differ, and on the noisiest."""

_BROAD_CELLS = 4
_EXPOSURE_LEVELS = 8
_MOTION_PX = 128
_LIGHT_GRID = 6, 6
_DIM = 0.7
_AT_REST_S, _RESTING_CHECK_S = 1.0, 0.2
_IN_MOTION, _MOVING_CHECK_S = 3, 0.5
_DETAIL_LEVELS = 4.0
_RELATED, _LEAST_OVERLAP = 0.25, 0.3
_FLAT_LEVELS = 4


@dataclass(frozen=True)
class Move:
    """What became of the scene as a whole between two frames."""

    shift: Floats = field(default_factory=lambda: np.zeros(2))
    """In the frame's pixels."""
    cut: bool = False
    """They have nothing in common: the frames do not overlap, or something fills the view."""
    pace: float = 1.0
    """The time between them, over that between the two before."""


class Thumbnail:
    """Nothing is computed until it is asked for, so a moving camera over healthy plants pays nothing."""

    def __init__(self, image_rgb: Image, leaf_px: float) -> None:
        """`leaf_px` is the width of the smallest leaf."""
        self._image_rgb, self._leaf_px = image_rgb, leaf_px
        self.size_wh = size_of(image_rgb)

    @cached_property
    def cells(self) -> Image:
        """Each is the mean of sixteen of the frame's pixels, which quarters the sensor's noise."""
        factor = max(self.size_wh) / max(plan_levels(self.size_wh, self._leaf_px)[0])
        cell_px = _LEVEL_PX_A_CELL * max(1, int(factor + 0.25))
        width, height = (max(1, side // cell_px) for side in self.size_wh)
        # Shrinking by an even factor, a bilinear sample is the plain mean of four pixels.
        whole_cells = self._image_rgb[: height * cell_px, : width * cell_px]
        sample = cv2.resize(whole_cells, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        del self._image_rgb
        return cv2.resize(sample, (width, height), interpolation=cv2.INTER_AREA)

    def part(self, box: Box) -> Image:
        """Return the cells under a box of the frame."""
        x0, y0, x1, y1 = np.multiply(box, size_of(self.cells) * 2) // (self.size_wh * 2)
        return self.cells[y0 : y1 + 1, x0 : x1 + 1]

    @cached_property
    def light(self) -> tuple[int, ...]:
        """The brightness of each part of a coarse grid."""
        grid = cv2.resize(self.cells, _LIGHT_GRID, interpolation=cv2.INTER_AREA)
        return tuple(grid.max(axis=2).astype(int).ravel().tolist())

    def is_dimmer_than(self, light: tuple[int, ...]) -> bool:
        """Say whether the light has failed all over. A leaf that is taken away darkens only its own place."""
        return bool(np.quantile(np.add(self.light, 1) / np.add(light, 1), 0.85) < _DIM)

    def is_flat(self, box: Box) -> bool:
        """Say whether a part is of one colour, as no foliage is."""
        return bool(np.ptp(self.part(box), axis=(0, 1)).max() <= _FLAT_LEVELS)

    def move_from(self, earlier: "Thumbnail", pace: float) -> Move | None:
        """Return how the scene has moved. None means by less than can be measured."""
        if earlier.size_wh != self.size_wh or earlier.cells.shape != self.cells.shape:
            return Move(pace=pace)
        (before, size_wh), (now, _) = earlier._spectrum, self._spectrum
        if not (before.any() or now.any()):
            return None
        products = cv2.idft(cv2.mulSpectrums(now, before, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        scores = np.fft.fftshift(products) * _overlap_weights(size_wh, size_of(now))
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        if best < _RELATED:
            return Move(cut=True, pace=pace)
        peak = x + _vertex(scores[y, x - 1 : x + 2]), y + _vertex(scores[y - 1 : y + 2, x])
        shift = np.subtract(peak, np.floor_divide(size_of(now), 2))
        return Move(shift * np.divide(self.size_wh, size_wh), pace=pace) if np.hypot(*shift) >= 1 else None

    @cached_property
    def _spectrum(self) -> tuple[Floats, Size]:
        """Of the detail alone, clipped so that no one object outweighs the ground, and the detail's size."""
        green = cv2.extractChannel(self.cells, 1)
        factor = max(1, round(max(green.shape) / _MOTION_PX))
        width, height = (max(2, side // factor) for side in size_of(green))
        grey = cv2.resize(green, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
        detail = np.clip(cv2.blur(grey, (2, 2)) - cv2.blur(grey, (8, 8)), -_DETAIL_LEVELS, _DETAIL_LEVELS)
        for axis in (0, 1):  # One stretch of a row of plants is like any other.
            detail -= detail.mean(axis=axis, keepdims=True)
        padded = np.zeros([cv2.getOptimalDFTSize(side * 7 // 4) for side in detail.shape], np.float32)
        padded[:height, :width] = detail / max(float(np.linalg.norm(detail)), 1e-3)
        return np.asarray(cv2.dft(padded)), (width, height)


class ChangeDetector:
    """Whether a camera still shows the frame that was scanned last.

    Looking costs a little too, so a scene at rest and a scene in motion are both checked only now and then.
    """

    def __init__(self) -> None:
        self._scanned: tuple[Size, Image] | None = None
        self._scanned_s = self._checked_s = -math.inf
        self._changes = 0

    def scanned(self, thumbnail: Thumbnail, now_s: float) -> None:
        """Take the frame that later ones are compared with, so that slow changes add up."""
        in_motion = self._changes >= _IN_MOTION and now_s - self._checked_s < _MOVING_CHECK_S
        self._scanned, self._scanned_s = None if in_motion else (thumbnail.size_wh, thumbnail.cells), now_s

    @property
    def resting_until_s(self) -> float:
        """Until then, `holds` agrees without looking."""
        at_rest = self._checked_s - self._scanned_s >= _AT_REST_S
        return self._checked_s + _RESTING_CHECK_S if at_rest else -math.inf

    def holds(self, thumbnail: Thumbnail, now_s: float) -> bool:
        """Say whether this frame may keep the last answer."""
        if self._scanned is None or self._scanned[0] != thumbnail.size_wh:
            return False
        if now_s < self.resting_until_s:
            return True
        self._checked_s = now_s
        self._changes = self._changes + 1 if differ(self._scanned[1], thumbnail.cells) else 0
        return not self._changes


@lru_cache(maxsize=8)
def _overlap_weights(size_wh: Size, padded_wh: Size) -> Floats:
    """Weigh the correlation at each shift so that chance scores the same, however little overlaps."""
    across, down = (
        (1 - np.abs(np.arange(padded) - padded // 2) / side).clip(0)
        for side, padded in zip(size_wh, padded_wh, strict=True)
    )
    shares = np.outer(down, across)
    weights: Floats = (shares >= _LEAST_OVERLAP) / np.sqrt(shares.clip(_LEAST_OVERLAP)) / shares.size
    return weights.astype(np.float32)


def _vertex(three: Floats) -> float:
    """Return where a parabola through three values peaks, from the middle one."""
    if len(three) < 3 or (bend := three[0] - 2 * three[1] + three[2]) >= 0:
        return 0.0
    return float((three[0] - three[2]) / (2 * bend))


def differ(before: Image, now: Image) -> bool:
    """Say whether cells differ by more than noise: one of them sharply, or a broad patch faintly."""
    if before.shape != now.shape:
        return True
    if cv2.norm(before, now, cv2.NORM_INF) > _CHANGE_LEVELS[1] + _EXPOSURE_LEVELS:
        return True
    change = cv2.subtract(now, before, dtype=cv2.CV_32F)
    exposure = np.array(cv2.mean(change)[:3])
    if np.abs(exposure).max() > _EXPOSURE_LEVELS:
        return True
    change = cv2.transform(change, np.column_stack([np.eye(3), -exposure]))
    sigma = 1.25 * cv2.norm(change, cv2.NORM_L1) / change.size
    limit = float(np.clip(_NOISE_SIGMAS * sigma, *_CHANGE_LEVELS))
    broad = cv2.blur(change, (_BROAD_CELLS, _BROAD_CELLS))
    return cv2.norm(change, cv2.NORM_INF) > limit or cv2.norm(broad, cv2.NORM_INF) > limit / 2
