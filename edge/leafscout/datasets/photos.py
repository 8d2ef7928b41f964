"""A labelled photograph, whatever format its labels came in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from leafscout.core.boxes import Box, Size

Split: TypeAlias = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class Leaf:
    """One labelled box."""

    label: str
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1 as shares of the picture's width and height."""

    def pixels(self, size_wh: Size) -> Box:
        """Return the box in a picture of this size: inside it, and at least one pixel each way."""
        width, height = size_wh
        x0, y0, x1, y1 = (round(share * side) for share, side in zip(self.box, size_wh * 2, strict=True))
        x0, y0 = min(max(x0, 0), width - 1), min(max(y0, 0), height - 1)
        return x0, y0, min(max(x1, x0 + 1), width), min(max(y1, y0 + 1), height)


@dataclass(frozen=True)
class Photo:
    """One picture of a set."""

    path: Path
    label: str | None = None
    """Its class folder, or the label that all its boxes share."""
    leaves: tuple[Leaf, ...] = ()
    split: Split | None = None
    group: str | None = None
    """Photographs of one group show the same leaf, and stay in one split."""

    @property
    def labels(self) -> set[str]:
        """Its own label and those of its boxes."""
        return {leaf.label for leaf in self.leaves} | ({self.label} if self.label else set())
