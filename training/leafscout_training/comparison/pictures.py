"""The pictures of a comparison: whole, with one label each, in colour, grey or segmented."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from leafscout.core.arrays import Image
from leafscout.core.errors import LeafscoutError
from leafscout.core.images import shrink_to_fit
from leafscout.datasets.photos import Photo
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.sources.pictures import load_picture
from leafscout_training.augmentation.bank import leaf_mask
from leafscout_training.comparison.study import alone_with, digest, spaced
from leafscout_training.corpus.audit import Audit, audit
from leafscout_training.corpus.entries import RESERVED_LABELS, Entry
from leafscout_training.recipe import Source

_LONGEST_PX = 512


def read_pictures(folders: Sequence[Path], most: int | None = None) -> Audit:
    """Read each set, without its boxes. A set's share of a batch grows with the root of its size.

    With `most`, a set keeps that many of each label in `train` and in `test`, and a quarter as many in `val`.
    """
    if len({folder.resolve().name for folder in folders}) < len(folders):
        raise LeafscoutError("two sets have the same name, which heads a column: rename a folder")
    entries = []
    for folder in map(Path.resolve, folders):
        photos = [
            replace(photo, leaves=())
            for photo in set_aside(read_set(folder), ("val", "test"))
            if photo.label and photo.label not in RESERVED_LABELS
        ]
        if not photos:
            raise LeafscoutError(f"no picture in {folder} has a label: put each in its class's folder")
        photos = _thinned(photos, most) if most else photos
        source = Source(path=folder, share=len(photos) ** 0.5)
        entries += [Entry(photo, source) for photo in photos]
    return audit(entries)


def _thinned(photos: Sequence[Photo], most: int) -> list[Photo]:
    alike = defaultdict(list)
    for photo in photos:
        alike[photo.split, photo.label].append(photo)
    return [
        photo
        for (split, _), members in alike.items()
        for photo in spaced(members, math.ceil(most / 4) if split == "val" else most)
    ]


def in_grey(image_rgb: Image) -> Image:
    """Take the colour out, and keep three channels."""
    return cv2.cvtColor(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def segmented(image_rgb: Image) -> Image:
    """Paint the ground black. A picture in which no one leaf stands out stays as it is."""
    mask = leaf_mask(image_rgb)
    return (image_rgb * (mask[..., None] / 255)).astype(np.uint8) if mask.any() else image_rgb


_CONVERSIONS: dict[str, Callable[[Image], Image]] = {"grey": in_grey, "segmented": segmented}


def converted(entries: Sequence[Entry], pictures: str, cache: Path) -> list[Entry]:
    """Return the entries with the paths of grey or segmented copies, which are made once."""
    if pictures not in _CONVERSIONS:
        return list(entries)
    originals = [entry.photo.path for entry in entries]
    folder = cache / f"{pictures}-{digest(originals)}"
    copies = [folder / f"{number}.png" for number in range(len(entries))]

    def convert(original: Path, copy: Path) -> None:
        image = shrink_to_fit(load_picture(original), _LONGEST_PX)
        PIL.Image.fromarray(_CONVERSIONS[pictures](image)).save(copy, compress_level=1)

    with alone_with(folder / "complete"), ThreadPoolExecutor() as pool:
        if not (folder / "complete").exists():
            list(pool.map(convert, originals, copies))
            (folder / "complete").touch()
    return [replace(e, photo=replace(e.photo, path=copy)) for e, copy in zip(entries, copies, strict=True)]
