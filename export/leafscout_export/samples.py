"""Real pictures, shaped as the networks meet them on a device."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

import numpy as np

from leafscout.core.arrays import Image
from leafscout.core.boxes import patch_around
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.images import FULL_HD_WH, cut_patch, shrink, size_of
from leafscout.datasets.photos import Photo
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.inference.levels import plan_levels
from leafscout.inference.model import Manifest, Network
from leafscout.sources.pictures import load_picture

_log = logging.getLogger(__name__)

_COLUMNS, _ROWS = 5, 3
_TILE_WH = (FULL_HD_WH[0] // _COLUMNS, FULL_HD_WH[1] // _ROWS)


@dataclass(frozen=True)
class Sample:
    """One photograph, reduced to what the two stages are shown of it."""

    label: str | None
    patch: Image
    """The whole picture, or its largest labelled leaf, at the classifier's size."""
    detail: Image
    """A random part of it at the same size, such as the scout might pass on."""
    tile: Image


def read_photos(folders: Iterable[Path]) -> list[Photo]:
    """Return the training and validation photographs of some sets. Test pictures are never used."""
    folders = list(folders)
    photos = [p for f in folders for p in set_aside(read_set(f), ("val", "test")) if p.split != "test"]
    if not photos:
        names = ", ".join(map(str, folders))
        raise LeafscoutError(f"no training or validation pictures in {names}: name a folder of photographs")
    return photos


def spread(photos: Sequence[Photo]) -> list[Photo]:
    """Order photographs so that any first few come from as many folders and labels as they can."""
    shuffled = random.Random(0).sample(list(photos), len(photos))
    kinds = defaultdict(list)
    for photo in shuffled:
        kinds[photo.path.parent, photo.label].append(photo)
    return [photo for photo in chain.from_iterable(zip_longest(*kinds.values())) if photo]


def load_samples(photos: Sequence[Photo], patch_px: int) -> list[Sample]:
    """Load photographs one at a time, so that their size does not matter. A damaged one is left out."""
    chance, samples = random.Random(0), []
    for photo in photos:
        try:
            samples.append(_sample(photo, patch_px, chance))
        except PictureError as error:
            _log.warning("%s", error)
    if not samples:
        raise LeafscoutError("none of the photographs can be read: name a folder of others")
    return samples


def _sample(photo: Photo, patch_px: int, chance: random.Random) -> Sample:
    image = load_picture(photo.path)
    width, height = size_wh = size_of(image)
    label, box = photo.label, (0, 0, width, height)
    if photo.leaves:
        leaf = max(photo.leaves, key=lambda it: (it.box[2] - it.box[0]) * (it.box[3] - it.box[1]))
        label, box = leaf.label, patch_around(leaf.pixels(size_wh), size_wh)
    side = max(1, round(min(size_wh) * chance.uniform(0.3, 0.8)))
    left, top = chance.randint(0, width - side), chance.randint(0, height - side)
    patch, detail = (
        cut_patch(image, b, patch_px).copy() for b in (box, (left, top, left + side, top + side))
    )
    return Sample(label, patch, detail, shrink(image, _TILE_WH))


def frames(samples: Sequence[Sample]) -> Iterator[Image]:
    """Tile the photographs into 1080p frames, in which leaves are as large as a rig's camera sees them."""
    count = _COLUMNS * _ROWS
    for start in range(0, len(samples), count):
        tiles = [sample.tile for sample in islice(cycle(samples), start, start + count)]
        yield np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, count, _COLUMNS)])


def network_inputs(samples: Sequence[Sample], manifest: Manifest) -> dict[Network, list[Image]]:
    """Return levels for the scout, of frames and of close-ups, and patches for the features."""
    levels = []
    for image in chain(frames(samples), (sample.tile for sample in samples[::4])):
        for size_wh in plan_levels(size_of(image), manifest.leaf_px):
            image = shrink(image, size_wh)
            levels.append(image)
    patches = [sample.detail if i % 3 == 2 else sample.patch for i, sample in enumerate(samples)]
    return {"scout": levels, "features": patches}
