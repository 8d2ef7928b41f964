"""Which pictures of the public sets make each row of the target table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.images import FULL_HD_WH, size_of
from leafscout.datasets.photos import Photo, Split
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.sources.listing import Media
from leafscout.sources.pictures import load_picture
from leafscout.sources.read_ahead import read_media
from leafscout_training.evaluation.composing import (
    LEAF_PX,
    Cut,
    Outline,
    cuts_of,
    paste_leaf,
    place_leaf,
    tile_canopy,
    zoomed,
)

Kind: TypeAlias = Literal[
    "lab",
    "leaf",
    "pest_or_mildew",
    "unlisted",
    "fruit",
    "no_leaf",
    "canopy",
    "distant",
    "sunlit",
    "sunlit_half",
    "dim",
    "square",
    "feathered",
    "sized",
]

WALK = "unseen/sunlit_walk.mp4"
WIDTHS_PX = (240, 160, 110, 70, 35)

_GREENHOUSES = {"scenes/greenhouse": 160, "scenes/flowers": 90}
"""With the usual width of their leaves."""

_OTHER_SCENES = ("scenes/grow_light", "scenes/apple_orchard", "scenes/cherry_orchard")
_GROUND = ("ground/litter", "ground/soil_and_weeds")
_LEFT_OUT_FARM = "kukareta_*"
_STAND_INS = frozenset({"apple_scab_leaf", "apple_rust_leaf", "grape_leaf_black_rot"})
"""Diseases with no label of their own, which take the place of `unlisted` in the `val` split."""

_TILED_CANOPIES = 10
_WALK_STEP = 8
_SIZED_LEAVES = 65
_HEALTHY_LEAVES_A_PHOTO = 4
"""Healthy photographs are few, so each gives several leaves."""

_DIMMED = (255 * 0.6 * np.linspace(0, 1, 256) ** 1.25).round().astype(np.uint8)


@dataclass(frozen=True)
class Sample:
    """One picture of the table, which is read or composed only when `load` is called."""

    key: str
    """Unique, and the same on every run."""
    kind: Kind
    source: str
    label: str
    load: Callable[[], Image] = field(repr=False, compare=False)
    leaf_box: Box | None = None
    """Where the leaf was put in a canopy."""
    width_px: int | None = None
    """Of the leaves in a canopy that was tiled to a size."""


def list_samples(root: Path, split: Split = "test") -> list[Sample]:
    """Return the table's pictures. `val` never touches a set that is kept for testing."""

    def held_out(source: str, wanted: Sequence[Split] = ("val", "test")) -> list[Photo]:
        return [photo for photo in set_aside(_read(root, source), wanted) if photo.split == split]

    def as_they_are(
        kind: Kind, sets: Mapping[str, Sequence[Photo]], label: str | None = None
    ) -> list[Sample]:
        return [
            Sample(p.path.relative_to(root).as_posix(), kind, source, known, partial(load_picture, p.path))
            for source, photos in sets.items()
            for p in photos
            if (known := label or p.label)
        ]

    def whole(*sources: str) -> dict[str, list[Photo]]:
        return {source: _read(root, source) for source in sources}

    leaves = {"field": held_out("field", ["val"])}
    scenes = {source: held_out(source) for source in (*_GREENHOUSES, *_OTHER_SCENES)}
    greenhouses = {source: [p.path for p in scenes[source]] for source in _GREENHOUSES if scenes[source]}
    farm = {"nigeria": [photo for photo in _read(root, "nigeria") if photo.path.match(_LEFT_OUT_FARM)]}
    samples = as_they_are("lab", {"lab": held_out("lab", ["val"])})
    bare = {"no_leaf": held_out("no_leaf", ["val"])} | {source: held_out(source) for source in _GROUND}
    samples += as_they_are("no_leaf", bare, "no_leaf") + as_they_are("canopy", scenes, "healthy")
    mildew = "unlisted/powdery_mildew"
    samples += as_they_are("pest_or_mildew", {mildew: held_out(mildew)}, "powdery_mildew")
    samples += as_they_are("pest_or_mildew", farm)
    if split == "test":
        leaves |= whole("outside_test")
        samples += as_they_are("unlisted", whole("unlisted/gray_spot"), "gray_spot")
        samples += as_they_are("fruit", whole("unseen/fruit_and_stems"), "any_disease")
        samples += as_they_are("distant", whole("unseen/tomato_rows", "unseen/potato_drone"), "any")
        canopies = as_they_are("sunlit", whole("scenes/rows_1080p"), "healthy")
        sunlit = [*canopies, *_walk(root)]
        samples += sunlit + [_changed(s, "sunlit_half", partial(zoomed, zoom=0.5)) for s in sunlit]
    else:
        leaves |= {
            source: held_out(source, ["val"]) for source in ("field_extra", "field_healthy_or_spotted")
        }
        other = [photo for photo in held_out("other_crops", ["val"]) if photo.label in _STAND_INS]
        samples += as_they_are("unlisted", {"other_crops": other})
        samples += as_they_are(
            "distant", {"scenes/cauliflower_rows": held_out("scenes/cauliflower_rows")}, "any"
        )
        samples += (canopies := list(_tiled(greenhouses, "canopy")))
    samples += as_they_are("leaf", leaves)
    samples += [_changed(sample, "dim", _DIMMED.take) for sample in _tiled(greenhouses, "canopy")]

    cuts = [
        (source, cut)
        for source, photos in leaves.items()
        for photo in photos
        for cut in cuts_of(photo)[: _HEALTHY_LEAVES_A_PHOTO if photo.label == "healthy" else 1]
    ]
    for outline in get_args(Outline):
        for seed, (source, cut) in enumerate(cuts if canopies else ()):
            samples.append(_with_leaf(root, canopies[seed % len(canopies)], cut, seed, outline, source))
    diseased = [cut for _, cut in cuts if cut.label != "healthy"]
    for width_px in WIDTHS_PX:
        samples += (clean := list(_tiled(greenhouses, "sized", width_px)))
        for seed, cut in enumerate(
            diseased[:: -(-len(diseased) // _SIZED_LEAVES)] if clean and diseased else ()
        ):
            canopy = clean[seed % len(clean)]
            samples.append(_with_leaf(root, canopy, cut, seed, get_args(Outline)[seed % 2], canopy.source))
    return samples


def _read(root: Path, source: str) -> list[Photo]:
    if not (root / source).is_dir():
        raise LeafscoutError(f"{root} has no folder {source}: give the folder that holds all the public sets")
    return read_set(root / source)


def _walk(root: Path) -> Iterator[Sample]:
    for number, (_, frame) in enumerate(read_media([Media(root / WALK, WALK, "video")])):
        if isinstance(frame, PictureError):
            raise frame
        if number % _WALK_STEP == 0:
            yield Sample(f"{WALK} {number}", "sunlit", WALK, "healthy", frame.image_rgb.copy)


def _changed(sample: Sample, kind: Kind, change: Callable[[Image], Image]) -> Sample:
    return Sample(f"{sample.key} {kind}", kind, sample.source, sample.label, lambda: change(sample.load()))


def _tiled(scenes: Mapping[str, Sequence[Path]], kind: Kind, width_px: int | None = None) -> Iterator[Sample]:
    for seed in range(_TILED_CANOPIES):
        for source, paths in scenes.items():
            load = partial(tile_canopy, paths, seed, width_px / _GREENHOUSES[source] if width_px else 1.0)
            yield Sample(f"tiled {source} {seed} {width_px}", kind, source, "healthy", load, None, width_px)


def _with_leaf(root: Path, canopy: Sample, cut: Cut, seed: int, outline: Outline, source: str) -> Sample:
    """Put a leaf into a canopy: one of the canopy's own width, if it was tiled to one."""
    width_px = canopy.width_px
    box = place_leaf(FULL_HD_WH if width_px else size_of(canopy.load()), seed, width_px or LEAF_PX)
    return Sample(
        f"{cut.path.relative_to(root).as_posix()} {outline} {seed} {width_px or LEAF_PX}",
        "sized" if width_px else outline,
        source,
        cut.label,
        lambda: paste_leaf(canopy.load(), cut.load(), box, outline),
        box,
        width_px,
    )
