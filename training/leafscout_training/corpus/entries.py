"""Merges a recipe's sources, and says which classes each of their labels allows."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leafscout.core.errors import LeafscoutError
from leafscout.datasets.layout import read_text
from leafscout.datasets.photos import Leaf, Photo, Split
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, UNNAMED, Manifest
from leafscout.inference.verdict import problem_classes
from leafscout_training.recipe import Source

RESERVED_LABELS = ("no_leaf", "other_disease", "any_disease", "no_disease")
"""Labels that a photograph can have and a model never prints."""


@dataclass(frozen=True)
class Entry:
    """A photograph, with its labels renamed, and where it came from."""

    photo: Photo
    source: Source
    plant_parts: tuple[Leaf, ...] = ()
    """Boxes around fruit and stems."""

    @property
    def left_out(self) -> bool:
        """Whether it is of a site that is never trained on."""
        return bool(self.source.held_out and self.photo.path.match(self.source.held_out))


def read_corpus(sources: Sequence[Source], root: Path) -> list[Entry]:
    """Read every source, below `root` where its path is relative, and give each photograph a split."""
    entries = []
    for source in sources:
        wanted: tuple[Split, ...] = ("val", "test") if source.test else ("val",)
        for photo in set_aside(read_set(root / source.path), wanted):
            leaves = tuple(
                replace(leaf, label=source.rename.get(leaf.label, leaf.label)) for leaf in photo.leaves
            )
            label = source.rename.get(photo.label, photo.label) if photo.label else source.label
            split = "val" if Entry(photo, source).left_out else photo.split
            entries.append(Entry(replace(photo, label=label, leaves=leaves, split=split), source))
    return entries


def with_plant_parts(entries: Sequence[Entry], table: Path) -> list[Entry]:
    """Give the photographs the boxes that a CSV file lists. A row names the end of a photograph's path."""
    boxes = defaultdict(list)
    rows = csv.DictReader(io.StringIO(read_text(table)))
    for row in rows:
        try:
            x0, y0, x1, y1 = (float(row[edge]) for edge in ("x0", "y0", "x1", "y1"))
            if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
                raise ValueError
            boxes[Path(row["file"]).parts].append(Leaf("no_leaf", (x0, y0, x1, y1)))
        except (KeyError, TypeError, ValueError) as error:
            raise LeafscoutError(
                f"{table}, line {rows.line_num}: give `file`, and `x0`, `y0`, `x1` and `y1` from 0 to 1"
            ) from error

    def parts_of(path: Path) -> tuple[Leaf, ...]:
        return tuple(box for start in range(len(path.parts)) for box in boxes.get(path.parts[start:], ()))

    marked = [replace(entry, plant_parts=parts_of(entry.photo.path)) for entry in entries]
    if not any(entry.plant_parts for entry in marked):
        raise LeafscoutError(f"{table} names no photograph of the recipe's sources: check its `file` column")
    return marked


def labels_in(entries: Sequence[Entry]) -> list[str]:
    """Return the printable labels that the photographs use, in order of name."""
    used = {e.photo.label for e in entries} | {leaf.label for e in entries for leaf in e.photo.leaves}
    return sorted(label for label in used if label and label not in RESERVED_LABELS)


def allowed_classes(label: str, manifest: Manifest) -> frozenset[int]:
    """Return the class numbers that are a right answer for a photograph with this label."""
    problems = frozenset(problem_classes(manifest))
    reserved = {
        "no_leaf": frozenset({NO_LEAF}),
        "other_disease": frozenset({UNNAMED}),
        "any_disease": problems,
        "no_disease": frozenset(range(FIRST_LABEL + len(manifest.labels))) - problems,
    }
    if label in reserved:
        return reserved[label]
    if label not in manifest.labels:
        raise LeafscoutError(f"the label {label!r} is not in the recipe's `labels`: add it, or `rename` it")
    return frozenset({FIRST_LABEL + manifest.labels.index(label)})
