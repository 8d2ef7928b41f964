"""Patch decomposition: from the scout's cells, coarse to fine, to the patches worth classifying."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size, area, overlaps, patch_around, same_leaf
from leafscout.core.images import FULL_HD_WH, size_of
from leafscout.inference.engine import LEAF_SIZE, LESION, PLANT, REACH, Engine
from leafscout.inference.levels import (
    CELL_PX,
    EASY_LEAF_PX,
    LEVEL_LEAF_PX,
    SMALL_PICTURE_PX,
    finer_level,
    plan_levels,
)
from leafscout.inference.model import Manifest
from leafscout.inference.results import Candidate, Scan
from leafscout.inference.windows import plan_windows

_CLOSE_UP_SHARE = 0.4
"""A picture is a close-up when its leaves are this share of its shorter side."""

_WHOLE_SHARE = 0.3
"""In a close-up, a patch with this share of the picture shows nothing that the whole does not."""

_MAYBE_PLANT = 0.1
_MAGNIFIED_PX = 800
"""A level that would show a leaf wider than this adds nothing to the coarser one."""

_FULL_WEIGHT_PX = 64
_SIZED_PX = 2 * CELL_PX
"""A level tells the width of leaves that are at least this wide in it. Of smaller ones it tells too much."""

_SIZE_DOUBT = 0.7
"""A leaf within the working range is seldom estimated at less than this share of it."""

_STRONG = 0.95
"""Of the candidates in healthy foliage, few are this relevant. Most diseased leaves are."""
_FAINT_A_FRAME = 3
_FRAME_CELLS = math.prod(FULL_HD_WH) / CELL_PX**2


@dataclass(frozen=True)
class _Level:
    """The scout's answers for one level, rows x columns. Lengths are in the picture's pixels."""

    cell_wh: Floats
    plant: Floats
    lesion: Floats
    leaf_px: Floats
    reach: Floats

    def typical_leaf_px(self, threshold: float) -> float:
        """Return the median by area, so that background foliage counts for no more than it covers."""
        sizes = np.sort(self.leaf_px[self.plant >= threshold])
        return float(sizes[len(sizes) // 2]) if sizes.size else 0.0


def decompose(engine: Engine, image_rgb: Image, manifest: Manifest, leaf_px: float | None = None) -> Scan:
    """Scan a frame. Each level says where the next finer one is worth reading.

    A model whose working range is known reads small leaves at one more level, unless `leaf_px` fixes them.
    """
    size_wh, thresholds = size_of(image_rgb), manifest.thresholds
    levels = plan_levels(size_wh, leaf_px or manifest.leaf_px)
    read = _read_levels(engine, image_rgb, levels)
    typical_px, least_px = _typical_px(read, thresholds.plant), manifest.measured_range_px or 0.0
    if leaf_px or not least_px:
        least_px = max(least_px, LEVEL_LEAF_PX * max(size_wh) / max(levels[0]))
    elif typical_px >= _SIZE_DOUBT * least_px and (level_wh := finer_level(size_wh, levels[0], typical_px)):
        engine.load(image_rgb, [level_wh])
        small = read[-1].leaf_px * CELL_PX / read[-1].cell_wh[0] < 1.25 * EASY_LEAF_PX
        read.append(_read(engine, 0, level_wh, size_wh, (read[-1].plant >= _MAYBE_PLANT) & small))
        typical_px = _typical_px(read, thresholds.plant)

    lesion = max(float(level.lesion.max()) for level in read)
    candidates = _candidates(read, size_wh, thresholds.relevance) if lesion >= thresholds.relevance else []
    candidates = [c for c in candidates if area(c.box) >= (_SIZE_DOUBT * least_px) ** 2]
    candidates = _best_of_faint(candidates, read[-1].lesion.size)
    large_leaves = read[0].typical_leaf_px(thresholds.plant) >= _CLOSE_UP_SHARE * min(size_wh)
    if large_leaves or max(size_wh) <= SMALL_PICTURE_PX:
        whole: Box = (0, 0, *size_wh)
        fills_it = [c for c in candidates if area(c.patch) >= _WHOLE_SHARE * area(whole)]
        candidates = [
            Candidate(fills_it[0].box if fills_it else whole, whole, lesion, whole=True),
            *(c for c in candidates if c not in fills_it),
        ]
        if not manifest.measured_range_px:
            least_px /= 3  # Nothing has checked this scout's widths, and the classifier sees the whole.
    foliage = max(float(np.sort(level.plant, axis=None)[-min(4, level.plant.size)]) for level in read[-2:])
    seen_px = typical_px if foliage >= thresholds.plant else None
    too_far = seen_px is not None and seen_px < least_px
    return Scan(size_wh, tuple(candidates), foliage, lesion, "too_far" if too_far else None, seen_px)


def _read_levels(engine: Engine, image_rgb: Image, levels: Sequence[Size]) -> list[_Level]:
    """Return the levels that are worth reading, coarsest first."""
    engine.load(image_rgb, levels)
    size_wh, read = size_of(image_rgb), list[_Level]()
    for number in reversed(range(len(levels))):
        wanted = _wanted(read[-1], levels[number], size_wh) if read else None
        if wanted is not None and not wanted.any():
            break
        read.append(_read(engine, number, levels[number], size_wh, wanted))
    return read


def _typical_px(read: Sequence[_Level], threshold: float) -> float:
    """Ask the coarsest level that shows the leaves well, as a finer one was read only in part."""
    typical_px = 0.0
    for level in read:
        typical_px = level.typical_leaf_px(threshold) or typical_px
        if typical_px * CELL_PX / level.cell_wh[0] >= _SIZED_PX:
            break
    return typical_px


def _wanted(coarser: _Level, level_wh: Size, size_wh: Size) -> NDArray[np.bool_]:
    """Mark the cells that may hold a leaf. The scout's doubt reaches past a plant, which gives the margin."""
    return (coarser.plant >= _MAYBE_PLANT) & (coarser.leaf_px * level_wh[0] / size_wh[0] < _MAGNIFIED_PX)


def _read(
    engine: Engine, number: int, level_wh: Size, size_wh: Size, wanted: NDArray[np.bool_] | None
) -> _Level:
    cells = np.full((REACH.stop, level_wh[1] // CELL_PX, level_wh[0] // CELL_PX), -20, np.float32)
    for window, kept in plan_windows(level_wh, wanted):
        x0, y0, x1, y1 = (edge // CELL_PX for edge in kept)
        left, top = window[0] // CELL_PX, window[1] // CELL_PX
        cells[:, y0:y1, x0:x1] = engine.scan(number, window)[:, y0 - top : y1 - top, x0 - left : x1 - left]
    cell_wh = np.divide(size_wh, level_wh) * CELL_PX
    grown = np.exp(cells.clip(-20, 20))
    # A frame holds four times as many leaves of half the width, each a chance of a false alarm, so the
    # odds of a small leaf count in proportion to its area.
    grown[LESION] *= np.minimum(grown[REACH].sum(axis=0) / 2 * CELL_PX / _FULL_WEIGHT_PX, 1) ** 2
    plant, lesion = grown[[PLANT, LESION]] / (1 + grown[[PLANT, LESION]])
    return _Level(cell_wh, plant, lesion, grown[LEAF_SIZE] * cell_wh[0], grown[REACH])


def _candidates(read: Sequence[_Level], size_wh: Size, relevance: float) -> list[Candidate]:
    """Give each leaf one candidate, whose box is the mean of those that its cells propose.

    Only a peak of the lesion scores starts one: the cells on its slopes see that same leaf from beside it.
    """
    proposals = [_proposals(level, relevance, finest=level is read[-1]) for level in read]
    boxes, scores, peaks = (np.concatenate(part) for part in zip(*proposals, strict=True))
    order = np.lexsort((-scores, ~peaks))
    boxes, scores, peaks = boxes[order].clip(0, size_wh * 2), scores[order], peaks[order]
    candidates = []
    while peaks.any():
        over_union, others = overlaps(boxes[0], boxes)[0], ~same_leaf(boxes[0], boxes)
        over_union[0], others[0] = 1, False
        votes = scores * (over_union >= 0.5)
        mean = votes @ boxes / votes.sum()
        x0, y0, x1, y1 = (*map(int, np.floor(mean[:2])), *map(int, np.ceil(mean[2:])))
        box = x0, y0, min(x1, size_wh[0]), min(y1, size_wh[1])
        candidates.append(Candidate(box, patch_around(box, size_wh), float(scores[0])))
        boxes, scores, peaks = boxes[others], scores[others], peaks[others]
    return candidates


def _best_of_faint(ranked: Sequence[Candidate], cells: int) -> list[Candidate]:
    """Keep the strong candidates, and the best few of the rest.

    On a site unlike those that it was trained on, the scout finds all foliage faintly suspicious, and each
    patch is a chance of a false alarm. Each strong candidate admits one more, so an outbreak is read in full.
    """
    strong = sum(candidate.relevance >= _STRONG for candidate in ranked)
    return list(ranked[: 2 * strong + round(_FAINT_A_FRAME * max(1, cells / _FRAME_CELLS))])


def _proposals(level: _Level, relevance: float, finest: bool) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Return the relevant cells' boxes and scores, and which of them no neighbour outscores."""
    # A small leaf is left to the finer level, which sees it better.
    lesion = level.lesion * ((level.reach.sum(axis=0) / 2 * CELL_PX >= LEVEL_LEAF_PX) | finest)
    rows, columns = cells = np.nonzero((lesion >= relevance) & (lesion > 0))
    centres, reach = np.stack([columns, rows], 1) + 0.5, level.reach[:, rows, columns].T
    boxes = np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]) * np.tile(level.cell_wh, 2)
    return boxes, lesion[cells], lesion[cells] >= cv2.dilate(lesion, np.ones((3, 3), np.uint8))[cells]
