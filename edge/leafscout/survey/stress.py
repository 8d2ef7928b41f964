"""Where the crop departs from the rest of its field. This is stress, whose cause takes a closer look."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product
from statistics import median

import numpy as np
import shapely

from leafscout.core.arrays import Floats
from leafscout.survey.grid import Cell

_BETWEEN_FIELDS_M = 100.0
_FEWEST_CELLS = 6
_LEAST_COVER, _LEAST_OF_USUAL_COVER = 0.1, 0.25
"""With less foliage than either, a cell is an alley or a headland."""
_LEAST_RISE, _STARK_RISE = 0.05, 0.15
_ALONE, _TOGETHER = 4.0, 2.0
"""How many spreads over the field's usual yellow share flag a cell by itself, and with its neighbours."""
_REACHES = (1, 2, 3)
_OWN_PART, _INNER_PART = 0.15, 0.6
"""Of a neighbourhood's rise. The cell, and the next narrower neighbourhood, must have this much of it."""
_THIN = 0.5
_SMALLEST_PATCH = 4
_LONGEST_GAP = 3.0
"""In widths. A longer gap is an alley."""


@dataclass(frozen=True)
class Patch:
    """Flagged cells with at most one cell between them."""

    cells: Sequence[Cell]
    shape: shapely.MultiPolygon
    usual_cover: float
    usual_yellow: float

    @property
    def cover(self) -> float:
        """The mean of its cells."""
        return float(np.mean([cell.cover for cell in self.cells]))

    @property
    def yellow(self) -> float:
        """Of all its foliage."""
        return _yellow(self.cells)

    @property
    def heart(self) -> shapely.Point:
        """The middle of the cell that is nearest to the middle of the patch."""
        middle = self.shape.centroid
        return min((cell.shape.centroid for cell in self.cells), key=middle.distance)


def stressed_patches(cells: Sequence[Cell]) -> list[Patch]:
    """Return the patches that are yellower or thinner than the rest of their field, the largest first."""
    patches = []
    for field in _groups(cells, _BETWEEN_FIELDS_M):
        planted = [cell.cover for cell in field if cell.cover >= _LEAST_COVER]
        usual_cover = median(planted or [1.0])
        crop = [c for c in field if c.cover >= max(_LEAST_COVER, _LEAST_OF_USUAL_COVER * usual_cover)]
        if len(crop) >= _FEWEST_CELLS:
            flagged = set(_yellowed(crop))
            flagged |= set(_thinned(field, usual_cover, flagged))
            usual_yellow = median(cell.yellow for cell in crop)
            for own in _groups([cell for cell in field if cell in flagged], 1.5 * field[0].side_m):
                full = [cell for cell in own if cell.cover >= _THIN * usual_cover]
                if len(own) >= _SMALLEST_PATCH or _yellow(full) > usual_yellow + _STARK_RISE:
                    patches.append(Patch(own, _shape(own), usual_cover, usual_yellow))
    return sorted(patches, key=lambda patch: -len(patch.cells))


def _yellowed(crop: Sequence[Cell]) -> Iterator[Cell]:
    """Yield the cells that stand far out alone, and the yellower ones of a neighbourhood that stands out.

    Plants differ from one to the next, so a wide neighbourhood shows a rise that a narrow one hides.
    """
    at = {(cell.column, cell.row): cell for cell in crop}
    alone, spread = _rises([cell.yellow for cell in crop])
    flagged = alone > max(_STARK_RISE, _ALONE * spread)
    inner = alone
    for reach in _REACHES:
        together, spread = _rises([_yellow([at[n] for n in _around(c, reach) if n in at]) for c in crop])
        within = (alone > _OWN_PART * together) & (inner > _INNER_PART * together)
        flagged |= within & (together > max(_LEAST_RISE, _TOGETHER * spread))
        inner = together
    return compress(crop, flagged)


def _rises(shares: Sequence[float]) -> tuple[Floats, float]:
    """Return each share less the median, and the spread of the lower half, which stress does not widen."""
    low, usual = np.percentile(shares, (16, 50)).tolist()
    return np.array(shares) - usual, usual - low


def _thinned(field: Sequence[Cell], usual_cover: float, yellowed: set[Cell]) -> Iterator[Cell]:
    """Yield the compact gaps within the crop, if plants are left in them or their rim is yellow."""
    at = {(cell.column, cell.row): cell for cell in field}
    for gap in _groups([cell for cell in field if cell.cover < _THIN * usual_cover]):
        beside = [at.get(place) for cell in gap for place in _around(cell)]
        if len(gap) < _SMALLEST_PATCH or None in beside:
            continue
        shape = _shape(gap)
        compact = 2 * shapely.minimum_bounding_radius(shape) <= math.sqrt(shape.area * (_LONGEST_GAP + 1))
        if compact and (median(c.cover for c in gap) >= _LEAST_COVER or not yellowed.isdisjoint(beside)):
            yield from gap


def _yellow(cells: Sequence[Cell]) -> float:
    return sum(cell.yellow * cell.foliage for cell in cells) / max(sum(cell.foliage for cell in cells), 1e-6)


def _around(cell: Cell, reach: int = 1) -> Iterator[tuple[int, int]]:
    columns, rows = (range(at - reach, at + reach + 1) for at in (cell.column, cell.row))
    return product(columns, rows)


def _shape(cells: Sequence[Cell]) -> shapely.MultiPolygon:
    return shapely.MultiPolygon(shapely.get_parts(shapely.union_all([cell.shape for cell in cells])).tolist())


def _groups(cells: Sequence[Cell], apart_m: float = 0.1) -> list[list[Cell]]:
    """Return the cells in groups that lie more than `apart_m` from each other."""
    shapes = [cell.shape for cell in cells]
    joined = shapely.union_all(shapes).buffer(apart_m / 2, join_style="mitre") if cells else shapely.Polygon()
    tree = shapely.STRtree(shapes)
    return [
        [cells[n] for n in sorted(tree.query(part, "intersects"))]
        for part in shapely.get_parts(joined)
        if part
    ]
