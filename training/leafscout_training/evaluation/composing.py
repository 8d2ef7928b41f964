"""Test frames that no public set has: a canopy whose leaves have a known width, and one known leaf in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

import cv2
import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size, area, square_around
from leafscout.core.images import FULL_HD_WH, shrink, size_of
from leafscout.datasets.photos import Photo
from leafscout.sources.pictures import load_picture, open_picture

Outline: TypeAlias = Literal["square", "feathered"]

LEAF_PX = 260
_FEATHER = 0.15
"""Of the leaf's radius."""

_SMALLEST_CUT_PX = 90
_LARGEST_BOX = 4
"""A box finds a leaf if it is at most this many times the leaf's area."""


@dataclass(frozen=True)
class Cut:
    """A square around one labelled leaf of a photograph."""

    path: Path
    label: str
    box: Box

    def load(self) -> Image:
        x0, y0, x1, y1 = self.box
        return load_picture(self.path)[y0:y1, x0:x1]


def cuts_of(photo: Photo) -> list[Cut]:
    """Return a photograph's leaves, the largest first. Without boxes, it is one leaf."""
    with open_picture(photo.path) as picture:
        size_wh = picture.size
    if not photo.leaves:
        return [Cut(photo.path, photo.label, (0, 0, *size_wh))] if photo.label else []
    cuts = []
    for leaf in photo.leaves:
        x0, y0, x1, y1 = box = leaf.pixels(size_wh)
        if min(x1 - x0, y1 - y0) >= _SMALLEST_CUT_PX:
            cuts.append(Cut(photo.path, leaf.label, square_around(box, size_wh)))
    return sorted(cuts, key=lambda cut: -area(cut.box))


def resized(image: Image, size_wh: Size) -> Image:
    """Shrink a picture as the detector does, or enlarge it smoothly."""
    if all(np.greater_equal(size_of(image), size_wh)):
        return shrink(image, size_wh)
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_CUBIC)


def zoomed(image: Image, zoom: float) -> Image:
    """Return the picture with each side multiplied by `zoom`."""
    width, height = (max(1, round(side * zoom)) for side in size_of(image))
    return resized(image, (width, height))


def tile_canopy(scenes: Sequence[Path], seed: int, zoom: float = 1.0) -> Image:
    """Fill a frame with scenes, in rows."""
    order = np.random.default_rng(seed).permutation(len(scenes)).tolist()
    (width, height), top, used = FULL_HD_WH, 0, 0
    frame = np.empty((height, width, 3), np.uint8)
    while top < height:
        left, row_height = 0, height
        while left < width:
            tile = _tile(scenes[order[used % len(order)]], zoom)[: height - top, : width - left]
            frame[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
            left, row_height, used = left + tile.shape[1], min(row_height, tile.shape[0]), used + 1
        top += row_height
    return frame


@lru_cache(maxsize=128)
def _tile(path: Path, zoom: float) -> Image:
    return zoomed(load_picture(path), zoom)[: FULL_HD_WH[1], : FULL_HD_WH[0]].copy()


def place_leaf(frame_wh: Size, seed: int, leaf_px: int = LEAF_PX) -> Box:
    """Choose where in a frame a leaf goes."""
    x0, y0 = (int(edge) for edge in np.random.default_rng(seed).integers(np.subtract(frame_wh, leaf_px)))
    return x0, y0, x0 + leaf_px, y0 + leaf_px


def paste_leaf(frame: Image, leaf: Image, box: Box, outline: Outline) -> Image:
    """Return a copy of the frame with the leaf stretched over `box`."""
    x0, y0, x1, y1 = box
    size_wh = x1 - x0, y1 - y0
    leaf, pasted = resized(leaf, size_wh), frame.copy()
    if outline == "feathered":
        cover = _rounded(size_wh)
        leaf = cv2.blendLinear(leaf, frame[y0:y1, x0:x1], cover, 1 - cover)
    pasted[y0:y1, x0:x1] = leaf
    return pasted


def finds(box: Box, leaf: Box) -> bool:
    """Say whether a box holds the centre of the leaf that was put in, and is not much larger than it."""
    x, y = (leaf[0] + leaf[2]) / 2, (leaf[1] + leaf[3]) / 2
    return box[0] <= x <= box[2] and box[1] <= y <= box[3] and area(box) <= _LARGEST_BOX * area(leaf)


def _rounded(size_wh: Size) -> Floats:
    """Return a plump oval that fades at its rim, so that no straight edge gives the leaf away."""
    across, down = (np.abs(np.linspace(-1, 1, side, dtype=np.float32)) ** 2.5 for side in size_wh)
    cover: Floats = ((1 - (across + down[:, None]) ** 0.4) / _FEATHER).clip(0, 1)
    return cover
