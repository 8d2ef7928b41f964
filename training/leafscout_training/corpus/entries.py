"""Merges a recipe's sources, and says which classes each of their labels allows."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL, label_for
from leafscout.datasets.layout import read_text
from leafscout.datasets.photos import Leaf, Photo, Split
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, UNNAMED, Manifest
from leafscout.inference.verdict import problem_classes
from leafscout_training.recipe import Parts, Source

RESERVED_LABELS = ("no_leaf", "other_disease", "any_disease", "no_disease")
"""Labels that a photograph can have and a model never prints."""


@dataclass(frozen=True)
class Entry:
    """A photograph, with its labels renamed, and where it came from."""

    photo: Photo
    source: Source
    parts: tuple[tuple[Parts, Leaf], ...] = ()
    """Boxes that have a label of their own, each with the recipe's table that lists it."""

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


def with_parts(entries: Sequence[Entry], table: Parts) -> list[Entry]:
    """Give the photographs the boxes that a CSV file lists. A row names the end of a photograph's path."""
    boxes = defaultdict(list)
    rows = csv.DictReader(io.StringIO(read_text(table.boxes)))
    for row in rows:
        try:
            x0, y0, x1, y1 = (float(row[edge]) for edge in ("x0", "y0", "x1", "y1"))
            if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
                raise ValueError
            label = label_for(row.get("label") or NO_LEAF_LABEL)
            boxes[Path(row["file"]).parts].append((table, Leaf(label, (x0, y0, x1, y1))))
        except (KeyError, TypeError, ValueError) as error:
            raise LeafscoutError(
                f"{table.boxes}, line {rows.line_num}: give `file`, and `x0`, `y0`, `x1` and `y1` from 0 to 1"
            ) from error

    def parts_of(path: Path) -> list[tuple[Parts, Leaf]]:
        return [box for start in range(len(path.parts)) for box in boxes.get(path.parts[start:], ())]

    if not any(parts_of(entry.photo.path) for entry in entries):
        raise LeafscoutError(
            f"{table.boxes} names no photograph of the recipe's sources: check its `file` column"
        )
    return [replace(entry, parts=(*entry.parts, *parts_of(entry.photo.path))) for entry in entries]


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
