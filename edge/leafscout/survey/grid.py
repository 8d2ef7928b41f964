"""The canopy of one site, counted by the square metre and then joined into cells."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from leafscout.core.arrays import Floats, Image
from leafscout.core.images import size_of
from leafscout.geo.optics import Point
from leafscout.inference.canopy import DARK, GREEN, PURPLE, YELLOW, Canopy, kinds_at, scattered

CANOPY_EVERY_S = 0.5
"""A video's frames overlap, so only one in this long is counted."""
_SIDES_M = (1, 2, 3, 5, 10, 20, 30, 60)
_CHUNK_M = 60
"""Counts are kept in squares of this side, which every cell's side divides."""
_MOST_CELLS, _FEWEST_CELLS = 1500, 64
_SAMPLE_SIDES = (64, 128, 256, 512)
_SAMPLES_A_M2 = 100
_WHOLE_PICTURE = 1000
"""The samples that one picture's two numbers count for."""
_LEAST_SAMPLES = 50
_WELL_SEEN = 0.4
_DEEPEST = 3.0
"""In heights of the lens. From further off, only the sides of plants show."""


@dataclass(frozen=True)
class Cell:
    """One square of the grid."""

    column: int
    row: int
    side_m: int
    cover: float
    yellow: float
    foliage: float
    """How many samples of foliage `yellow` rests on."""

    @property
    def shape(self) -> shapely.Polygon:
        """In the site's metres."""
        west, south = self.column * self.side_m, self.row * self.side_m
        return shapely.box(west, south, west + self.side_m, south + self.side_m)


class CanopyGrid:
    """Memory follows the ground that was seen, and not the pictures."""

    def __init__(self) -> None:
        self._chunks: defaultdict[tuple[int, int], Floats] = defaultdict(
            lambda: np.zeros((_CHUNK_M, _CHUNK_M, 4), np.float32)
        )
        """By row and column: the samples, those that could be trusted, foliage, and yellow foliage."""
        self._only_points = True

    def add_pixels(
        self, image_rgb: Image, to_metres: Floats, area_m2: float, valid: Image | None = None
    ) -> None:
        """Count a sample of a picture. `to_metres` turns x, y, 1 into a multiple of east, north, 1.

        For a camera, the multiple is its height over the pixel's depth.
        """
        width, height = size_wh = size_of(image_rgb)
        wanted = min(area_m2 * _SAMPLES_A_M2, width * height)
        places = scattered(size_wh, next((n for n in _SAMPLE_SIDES if n * n >= wanted), _SAMPLE_SIDES[-1]))
        if valid is not None:
            places = places[valid.ravel()[places] > 0]
        y, x = np.divmod(places, width)
        east, north, nearness = (row[0] * x + row[1] * y + row[2] for row in to_metres)
        near = nearness > 1 / _DEEPEST
        kinds = kinds_at(np.ascontiguousarray(image_rgb), places[near])
        trusted, yellow = (kinds != DARK) & (kinds != PURPLE), kinds == YELLOW
        counts = np.stack([np.ones_like(yellow), trusted, yellow | (kinds == GREEN), yellow])
        # A close-up of one leaf must count for its own ground, and not outweigh the rest of its cell.
        weight = min(1.0, area_m2 * _SAMPLES_A_M2 / max(len(kinds), 1))
        self._add(east[near] / nearness[near], north[near] / nearness[near], weight * counts)
        self._only_points = False

    def add_evenly(self, canopy: Canopy, outline: Sequence[Point]) -> None:
        """Spread a picture's two numbers over its ground, which may be only the point under the camera."""
        ground = shapely.MultiPoint(outline).convex_hull
        west, south, east, north = ground.bounds
        x, y = np.meshgrid(np.arange(west + 0.25, east, 0.5), np.arange(south + 0.25, north, 0.5))
        inside = shapely.contains_xy(ground, x, y)
        x, y = np.append(x[inside], ground.centroid.x), np.append(y[inside], ground.centroid.y)
        shares = 1, 1, canopy.cover, canopy.cover * canopy.yellow
        self._add(x, y, np.outer(shares, np.full(len(x), max(_WHOLE_PICTURE / len(x), _SAMPLES_A_M2 / 4))))
        self._only_points &= len(outline) == 1

    def cells(self) -> list[Cell]:
        """Return the cells that were seen well enough. Their size follows the field's."""
        if not self._chunks:
            return []
        corners, counts = np.array(list(self._chunks)), np.stack(list(self._chunks.values()))
        seen = counts[..., 0] > 0
        area_m2 = int(seen.sum())
        # A cell of one metre can lie between two rows, so it is kept for the smallest plots.
        least_m = max(math.sqrt(area_m2 / _MOST_CELLS), 1 if area_m2 < 4 * _FEWEST_CELLS else 2)
        side_m = next((side for side in _SIDES_M if side >= (5 if self._only_points else least_m)), _CHUNK_M)
        across = _CHUNK_M // side_m
        shape = len(counts), across, side_m, across, side_m
        sums, share_seen = counts.reshape(*shape, 4).sum(axis=(2, 4)), seen.reshape(shape).mean(axis=(2, 4))
        good = sums[..., 1] >= np.maximum(_LEAST_SAMPLES, sums[..., 0] / 2)
        cells = []
        for chunk, row, column in np.argwhere(
            good & ((share_seen >= _WELL_SEEN) | self._only_points)
        ).tolist():
            _, trusted, foliage, yellow = sums[chunk, row, column].tolist()
            at = (corners[chunk] * across + (column, row)).tolist()
            cells.append(Cell(at[0], at[1], side_m, foliage / trusted, yellow / max(foliage, 1e-6), foliage))
        return cells

    def _add(self, east: Floats, north: Floats, counts: Floats) -> None:
        if not len(east):
            return
        (x, columns), (y, rows) = (np.divmod(np.floor(m).astype(np.int32), _CHUNK_M) for m in (east, north))
        west, south, wide = int(x.min()), int(y.min()), int(np.ptp(x)) + 1
        chunks, squares = (y - south) * wide + x - west, rows * _CHUNK_M + columns
        for chunk in np.flatnonzero(np.bincount(chunks)).tolist():
            own, kept = chunks == chunk, self._chunks[west + chunk % wide, south + chunk // wide]
            for layer, weights in enumerate(counts):
                kept[..., layer] += np.bincount(squares[own], weights[own], _CHUNK_M**2).reshape(_CHUNK_M, -1)
