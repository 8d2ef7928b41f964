"""What the formats have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import ExifTags

from leafscout.datasets.photos import Leaf, Split
from leafscout.sources.pictures import open_picture

_OVERHANG = 0.5


@dataclass
class Annotations:
    """What a set's annotation files say."""

    leaves: dict[Path, list[Leaf]] = field(default_factory=dict)
    labels: dict[Path, str] = field(default_factory=dict)
    """Of whole pictures."""
    splits: dict[Path, Split] = field(default_factory=dict)
    damaged: set[Path] = field(default_factory=set)
    """Pictures whose annotations cannot be read."""

    def __or__(self, other: "Annotations") -> "Annotations":
        return Annotations(*(mine | vars(other)[name] for name, mine in vars(self).items()))


def number(text: str) -> float:
    """Read a number. A tool that follows its user's locale writes a decimal comma."""
    return float(text.replace(",", "."))


def leaf_around(label: str, xs: Sequence[float], ys: Sequence[float]) -> list[Leaf]:
    """Return the box around points that are shares of the picture, cut to it, unless nothing is left."""
    if not all(-_OVERHANG <= share <= 1 + _OVERHANG for share in (*xs, *ys)):
        raise ValueError("a box lies far outside the picture")
    x0, y0, x1, y1 = (min(max(share, 0.0), 1.0) for share in (min(xs), min(ys), max(xs), max(ys)))
    return [Leaf(label, (x0, y0, x1, y1))] if x0 < x1 and y0 < y1 else []


def from_pixels(
    picture: Path,
    stated_wh: tuple[float, float],
    boxes: Sequence[tuple[str, Sequence[float], Sequence[float]]],
) -> list[Leaf]:
    """Turn labels with x and y in pixels into leaves of the upright picture.

    A size that is missing or zero is taken from the picture. Some tools ignore EXIF's quarter turn,
    which shows in the size that they state.
    """
    with open_picture(picture) as opened:
        stored_width, stored_height = opened.size
        is_jpeg = opened.format in ("JPEG", "MPO")
        orientation = opened.getexif().get(ExifTags.Base.Orientation) if is_jpeg else None
    width, height = stated_wh
    sideways = orientation in (5, 6, 7, 8)
    if not 0 < width * height < math.inf:
        width, height = (stored_height, stored_width) if sideways else (stored_width, stored_height)
    unturned = sideways and (width - height) * (stored_width - stored_height) > 0
    leaves = []
    for label, xs_px, ys_px in boxes:
        xs, ys = [x / width for x in xs_px], [y / height for y in ys_px]
        if unturned:
            xs, ys = (
                [1 - y if orientation in (6, 7) else y for y in ys],
                [1 - x if orientation in (7, 8) else x for x in xs],
            )
        leaves += leaf_around(label, xs, ys)
    return leaves
