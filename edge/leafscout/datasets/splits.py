"""Sets photographs aside, in runs of their file names, since neighbours are often the same leaf."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from leafscout.datasets.photos import Photo, Split

_RUNS = 20
_HELD_OUT: dict[Split, tuple[int, ...]] = {"val": (2, 12), "test": (4, 9, 14, 19)}

_Group: TypeAlias = str | Path


def set_aside(photos: Sequence[Photo], wanted: Sequence[Split] = ("val",)) -> list[Photo]:
    """Give each photograph a split. Of the splits that the set lacks, `val` takes a tenth and `test` a fifth.

    Groups stay whole. Every label keeps a group for training, and in a small set gives one to each new split.
    """
    present = {photo.split for photo in photos}
    lacking = [split for split in wanted if split not in present]
    split_of = {run: split for split in lacking for run in _HELD_OUT[split]}
    free = [photo for photo in photos if photo.split in (None, "train")]
    by_folder = _groups_by((photo.path.parent, photo) for photo in free)
    moved = {
        group: split_of.get(place * _RUNS // len(groups), "train")
        for groups in by_folder
        for place, group in enumerate(groups)
    }
    by_label = _groups_by((label, photo) for photo in free for label in sorted(photo.labels))
    for groups in by_label:
        if all(moved[group] != "train" for group in groups):
            moved[groups[0]] = "train"
    if len(moved) < _RUNS * len(by_label) or any(len(groups) < _RUNS for groups in by_folder):
        _fill(moved, by_label, lacking)
    return [replace(p, split=moved[_group(p)]) if p.split in (None, "train") else p for p in photos]


def cross_validation(photos: Sequence[Photo], folds: int) -> list[list[Photo]]:
    """Return the photographs once for each fold, with new splits. Each is tested in exactly one.

    Each label's groups are cut into `folds` runs. Of the groups that a fold does not test, a tenth are `val`.
    """
    by_label = _groups_by((photo.label, photo) for photo in photos)
    fold_of = {
        group: (place * folds // len(groups) + turn) % folds
        for turn, groups in enumerate(by_label)
        for place, group in enumerate(groups)
    }
    splits = []
    for fold in range(folds):
        rest = set_aside([replace(p, split=None) for p in photos if fold_of[_group(p)] != fold])
        kept = iter(rest)
        splits.append(
            [replace(p, split="test") if fold_of[_group(p)] == fold else next(kept) for p in photos]
        )
    return splits


def _group(photo: Photo) -> _Group:
    return photo.group or photo.path


def _groups_by(keyed: Iterable[tuple[object, Photo]]) -> list[list[_Group]]:
    """Return each key's groups, in the order of their first photographs."""
    groups: dict[object, dict[_Group, None]] = defaultdict(dict)
    for key, photo in keyed:
        groups[key][_group(photo)] = None
    return [list(members) for members in groups.values()]


def _fill(moved: dict[_Group, Split], by_label: Sequence[Sequence[_Group]], lacking: Sequence[Split]) -> None:
    """Give a label's last training group to a split that has none of it, unless another label needs it."""
    labels_of = defaultdict(list)
    for groups in by_label:
        for group in groups:
            labels_of[group].append(groups)

    def is_spare(group: _Group) -> bool:
        return moved[group] == "train" and all(
            any(moved[other] == "train" for other in groups if other != group) for groups in labels_of[group]
        )

    for split in lacking:
        for groups in by_label:
            if all(moved[g] != split for g in groups) and (
                spare := next(filter(is_spare, groups[::-1]), None)
            ):
                moved[spare] = split
