"""Splits keep groups whole, and work for a handful of photographs."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafscout.datasets.photos import Photo
from leafscout.datasets.splits import cross_validation, set_aside

SIZES = st.lists(st.integers(1, 60), min_size=1, max_size=4)


def photos_of(sizes, in_group=1, one_folder=False):
    return [
        Photo(Path("" if one_folder else str(k), f"{k}-{n:03}.jpg"), str(k), group=f"{k}-{n // in_group}")
        for k, size in enumerate(sizes)
        for n in range(size * in_group)
    ]


def test_a_tenth_and_a_fifth_in_runs():
    splits = [photo.split for photo in set_aside(photos_of([100]), ("val", "test"))]
    assert [n for n, split in enumerate(splits) if split == "val"] == [*range(10, 15), *range(60, 65)]
    assert Counter(splits) == {"train": 70, "val": 10, "test": 20}


def test_a_sets_own_splits_stand():
    photos = [Photo(Path(f"{n}.jpg"), "a", split="val" if n < 3 else "train") for n in range(40)]
    assert set_aside(photos) == photos


@given(SIZES, st.integers(1, 3), st.booleans())
def test_groups_stay_whole_and_every_label_trains(sizes, in_group, one_folder):
    photos = set_aside(photos_of(sizes, in_group, one_folder), ("val", "test"))
    assert len({(photo.group, photo.split) for photo in photos}) == sum(sizes)
    assert len({photo.label for photo in photos if photo.split == "train"}) == len(sizes)


@pytest.mark.parametrize("one_folder", [False, True])
@pytest.mark.parametrize("count", range(2, 12))
def test_a_few_photographs_give_each_label_both_splits(count, one_folder):
    photos = set_aside(photos_of([count] * 3, one_folder=one_folder))
    counts = Counter((photo.label, photo.split) for photo in photos)
    assert all(counts[label, "train"] >= counts[label, "val"] >= 1 for label in "012")


@given(SIZES, st.integers(1, 3), st.integers(2, 10))
def test_each_photograph_is_tested_once_and_never_beside_its_group(sizes, in_group, count):
    photos = photos_of(sizes, in_group)
    folds = cross_validation(photos, count)
    assert sorted(p.path for fold in folds for p in fold if p.split == "test") == sorted(
        p.path for p in photos
    )
    assert all(len({(p.group, p.split) for p in fold}) == sum(sizes) for fold in folds)
