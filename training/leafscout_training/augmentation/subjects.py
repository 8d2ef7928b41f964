"""The things that a view can show, each with its right answers and its chance of being drawn."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from leafscout.core.errors import LeafscoutError
from leafscout.datasets.photos import Leaf
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, Manifest
from leafscout.inference.verdict import problem_classes
from leafscout_training.augmentation.bank import Bank
from leafscout_training.corpus.entries import Entry, allowed_classes

_WHOLE_PICTURE = (0.0, 0.0, 1.0, 1.0)
_SMALLEST_BOX_PX = 52


class Framing(IntEnum):
    """How a subject is cropped."""

    WHOLE = 0
    LEAF = 1
    PART = 2
    """Any small part of the photograph, which may miss what its label names."""
    MARKED = 3
    """A box with a label of its own, such as a fruit, a stem or a clean leaf of a diseased plant."""


@dataclass(frozen=True)
class _Subject:
    photo: int
    framing: Framing
    box: tuple[float, float, float, float]
    allowed: frozenset[int]
    weight: float
    leaf_px: float


class Subjects:
    """Columns of a table, on the training device. Boxes are in the bank's pixels."""

    def __init__(self, entries: Sequence[Entry], bank: Bank, manifest: Manifest) -> None:
        sizes = bank.sizes_wh.tolist()
        rows = [row for i, entry in enumerate(entries) for row in _subjects(i, entry, sizes[i], manifest)]
        if not rows:
            raise LeafscoutError(
                "no photograph has a label: put each in a folder that is named for its class"
            )

        weights = _balanced(rows, entries, manifest)
        parts = list(_marked(entries, sizes, manifest))
        rows, weights = rows + parts, weights + [part.weight for part in parts]

        def column(values: Sequence[object]) -> Tensor:
            return torch.tensor(values, device=bank.device)

        classes = range(FIRST_LABEL + len(manifest.labels))
        self.bank = bank
        self.photo = column([row.photo for row in rows])
        self.framing = column([int(row.framing) for row in rows])
        self.box = column([row.box for row in rows]) * bank.sizes_wh[self.photo].repeat(1, 2)
        self.leaf_px = column([row.leaf_px for row in rows]).float()
        self.allowed = column([[number in row.allowed for number in classes] for row in rows])
        self.weight = column(weights)
        self.problem = column([number in problem_classes(manifest) for number in classes])
        self.diseased = ~self.allowed[:, ~self.problem].any(1)
        self.no_leaf = self.allowed[:, NO_LEAF] & (self.allowed.sum(1) == 1)
        self.boxed = column([bool(entries[row.photo].photo.leaves) for row in rows])
        sources = list(dict.fromkeys(entry.source.path for entry in entries))
        self.source = column([sources.index(entries[row.photo].source.path) for row in rows])
        self.scene = column([entries[row.photo].source.is_scene for row in rows])
        self.ground = column([entries[row.photo].source.kind == "ground" for row in rows])
        self.plain = column([entries[row.photo].source.kind == "plain" for row in rows])
        self.can_cut_out = bank.can_cut_out[self.photo]
        self.clean = ~self.allowed[:, self.problem].any(1)
        """Nothing in the subject is diseased."""
        self.backdrop_weight = self.weight * (self.clean & (self.framing == Framing.WHOLE))
        if (self.backdrop_weight * ~self.plain).any():
            self.backdrop_weight *= ~self.plain

    def with_clean_boxes(self, rows: Tensor, boxes: Tensor) -> "Subjects":
        """Return the table with one more row for each box, in the photograph of one of the clean `rows`.

        A box may hold a healthy leaf or none. The new rows have no weight.
        """
        count, longer = len(self.photo), copy.copy(self)
        for name, values in vars(self).items():
            if name not in ("bank", "problem"):
                setattr(longer, name, torch.cat([values, values[rows]]))
        longer.box[count:], longer.framing[count:] = boxes, Framing.LEAF
        longer.allowed[count:] = longer.allowed[count:] | (~self.problem & ~self.no_leaf[rows, None])
        longer.weight[count:] = longer.backdrop_weight[count:] = 0
        return longer


def _marked(
    entries: Sequence[Entry], sizes_wh: Sequence[Sequence[float]], manifest: Manifest
) -> Iterator[_Subject]:
    """Yield the boxes of the recipe's tables, which divide each table's share among them."""
    counts = Counter(table for entry in entries for table, _ in entry.parts)
    for index, entry in enumerate(entries):
        for table, part in entry.parts:
            allowed, weight = allowed_classes(part.label, manifest), table.share / counts[table]
            yield _Subject(index, Framing.MARKED, part.box, allowed, weight, _width(part, sizes_wh[index]))


def _width(leaf: Leaf, size_wh: Sequence[float]) -> float:
    x0, y0, x1, y1 = leaf.box
    return math.sqrt(abs((x1 - x0) * (y1 - y0)) * size_wh[0] * size_wh[1])


def _subjects(index: int, entry: Entry, size_wh: Sequence[float], manifest: Manifest) -> Iterator[_Subject]:
    photo, scene = entry.photo, entry.source.is_scene
    side_px = (size_wh[0] * size_wh[1]) ** 0.5
    widths = [_width(leaf, size_wh) for leaf in photo.leaves]
    usable = [(leaf, px) for leaf, px in zip(photo.leaves, widths, strict=True) if px >= _SMALLEST_BOX_PX]
    total = sum(px for _, px in usable)
    for leaf, px in usable:
        weight = len(usable) ** 0.25 * px / total
        yield _Subject(index, Framing.LEAF, leaf.box, allowed_classes(leaf.label, manifest), weight, px)
    if photo.label is None:
        return
    allowed = allowed_classes(photo.label, manifest)
    leaf_px = (
        sorted(widths)[len(widths) // 2] if widths else entry.source.leaf_px if scene else 0.75 * side_px
    )
    yield _Subject(index, Framing.WHOLE, _WHOLE_PICTURE, allowed, 1.0, leaf_px)
    if entry.source.kind != "plain":
        if allowed != {NO_LEAF}:
            allowed |= allowed_classes("no_disease", manifest)
        yield _Subject(index, Framing.PART, _WHOLE_PICTURE, allowed, 2.5 if scene else 0.35, leaf_px)


def _balanced(rows: Sequence[_Subject], entries: Sequence[Entry], manifest: Manifest) -> list[float]:
    """Give each source its share, and within it lift a rare label half way to a common one.

    A harmless label counts double, since it stands alone against all the diseases.
    """
    harmless = set(manifest.labels) - set(manifest.problems)
    keys = [(entry.source.path, entry.photo.label) for entry in entries]
    counts = Counter(keys)
    lift = {key: max(count, 20) ** -0.5 * (2 if key[1] in harmless else 1) for key, count in counts.items()}
    weights = [row.weight * lift[keys[row.photo]] for row in rows]
    totals: dict[object, float] = defaultdict(float)
    for row, weight in zip(rows, weights, strict=True):
        totals[keys[row.photo][0]] += weight
    return [
        weight * entries[row.photo].source.share / totals[keys[row.photo][0]]
        for row, weight in zip(rows, weights, strict=True)
    ]
