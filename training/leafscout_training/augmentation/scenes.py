"""Batches for the scout: continuous scenes with leaves put into them, and a label for every cell.

Healthy and diseased leaves are put in alike, so that no pasted edge gives the class away. Some of the
scenes are one leaf's own photograph, or the scout would look for disease only where something is pasted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.inference.levels import CELL_PX, LEVEL_LEAF_PX
from leafscout_training.augmentation.chance import Chance
from leafscout_training.augmentation.patches import soft_window
from leafscout_training.augmentation.photometric import disturb, is_green, match_green
from leafscout_training.augmentation.subjects import Framing, Subjects
from leafscout_training.recipe import Augmentation

SCENE_PX = 320
UNKNOWN = -1.0

_MOSAICS = 0.4
"""The share of backdrops that are tiled from several photographs of a set, so that leaves can be small.

One photograph, mirrored to fill the scene, would give its scale away by the period of its pattern.
"""

_OWN_PHOTOGRAPHS = 0.25
_PASTES = ((SCENE_PX, 0.2, (100, 240)), (192, 0.6, (56, 130)), (160, 0.6, (42, 100)), (128, 0.6, (36, 80)))
"""The side of a window, the share of scenes that get a leaf in it, and that leaf's least and most width."""

_CORE = 0.55
"""A cell answers for a leaf if it lies within this share of the way from its centre to its edge."""


@dataclass(frozen=True)
class Scenes:
    """One batch. All but `pixels` are scenes x channels x rows x columns of cells."""

    pixels: Tensor
    plant: Tensor
    """1, 0 or `UNKNOWN`, like `lesion`."""
    lesion: Tensor
    leaf_px: Tensor
    reach_px: Tensor
    """To the leaf's left, top, right and bottom edges, where `lesion` is 1."""

    def map(self, change: Callable[[Tensor], Tensor]) -> "Scenes":
        """Apply one change to the pixels and to each of the labels."""
        return Scenes(*map(change, vars(self).values()))


def draw_scenes(subjects: Subjects, settings: Augmentation, count: int) -> Scenes:
    """Draw one batch, using torch's random state."""
    chance = Chance(count, subjects.bank.device)
    tiled = round(count * _MOSAICS)
    backdrops = (
        vars(_backdrops(subjects, Chance(number, chance.device), across)).values()
        for number, across in ((tiled, 4 if chance.sometimes(0.6)[0] else 2), (count - tiled, 1))
    )
    scenes = Scenes(*map(torch.cat, zip(*backdrops, strict=True)))
    scenes = _splice(scenes, scenes.map(lambda values: values.roll(tiled + 1, 0).flip(3)), chance)
    own = chance.sometimes(_OWN_PHOTOGRAPHS)
    _put_in_window(scenes, own, SCENE_PX, subjects, (1.1 * LEVEL_LEAF_PX, 280), surroundings=None)
    for side_px, share, leaf_px in _PASTES:
        _put_in_window(scenes, chance.sometimes(share), side_px, subjects, leaf_px, surroundings=1.7)
    return replace(scenes, pixels=disturb(scenes.pixels, settings) * 255)


def _backdrops(subjects: Subjects, chance: Chance, across: int) -> Scenes:
    """Return scenes of `across` x `across` tiles, each from another photograph of one set, at one scale."""
    favour = torch.where(subjects.ground | subjects.no_leaf, 4.5, torch.where(subjects.scene, 2.5, 1.0))
    first = chance.pick(subjects.backdrop_weight * favour)
    alike = (subjects.source == subjects.source[first, None]) * (subjects.backdrop_weight + 1e-12)
    chosen = first if across == 1 else alike.multinomial(across**2, replacement=True).flatten()
    least, most = {1: (0.5, 1.7), 2: (0.28, 0.8), 4: (0.1, 0.5)}[across]
    zoom = chance.log_uniform(least, most).repeat_interleave(across**2)
    chance, tile_px = Chance(len(chosen), chance.device), SCENE_PX // across
    photos, reach = subjects.photo[chosen], tile_px / 2 / zoom
    size = subjects.bank.sizes_wh[photos]
    centres = size / 2 + chance.uniform(-1, 1, 2) * (size / 2 - reach[:, None] * 0.7).clamp(min=0)
    axes = chance.turns(chance.uniform(0, 0.5)) * reach[:, None, None]
    view = subjects.bank.warp(photos, centres, axes, tile_px)[0][:, :3]
    plant = _plant(view, subjects, chosen)
    lesion = torch.where(_each(subjects.clean[chosen]), torch.zeros_like(plant), UNKNOWN)
    leaf_px = _each(subjects.leaf_px[chosen] * zoom).expand_as(plant)

    def joined(tiles: Tensor) -> Tensor:
        _, channels, side, _ = tiles.shape
        grid = tiles.reshape(-1, across, across, channels, side, side).permute(0, 3, 1, 4, 2, 5)
        return grid.reshape(-1, channels, across * side, across * side)

    return Scenes(view, plant, lesion, leaf_px, torch.ones_like(plant).expand(-1, 4, -1, -1)).map(joined)


def _splice(one: Scenes, other: Scenes, chance: Chance) -> Scenes:
    """Lay a band of another backdrop across some scenes, as a row lies across soil.

    The scout learns where foliage ends, and that a boundary is no lesion.
    """
    ramp = torch.linspace(-1, 1, SCENE_PX, device=chance.device)
    x, y = chance.turns(chance.sometimes(0.5).float())[:, :1, :, None, None].unbind(2)
    ragged = functional.interpolate(chance.normal(0.1, 1, 12, 12), (SCENE_PX, SCENE_PX), mode="bilinear")
    across = x * ramp + y * ramp[:, None] + ragged * chance.sometimes(0.6, 1, 1, 1)
    depth = _each(chance.log_uniform(0.06, 0.7)) - (across - chance.uniform(-1, 1, 1, 1, 1)).abs()
    cover = (depth * chance.log_uniform(20, 400, 1, 1, 1)).clamp(0, 1) * _each(chance.sometimes(0.45))
    covered = functional.avg_pool2d(cover, CELL_PX)
    mixed = (covered - 0.5).abs() < 0.45
    plant = torch.where(covered > 0.5, other.plant, one.plant)
    return Scenes(
        one.pixels.lerp(other.pixels, cover),
        torch.where(mixed & (plant == 0) & (one.plant != other.plant), UNKNOWN, plant),
        torch.where(covered > 0.5, other.lesion, one.lesion),
        torch.where(covered > 0.5, other.leaf_px, one.leaf_px),
        one.reach_px,
    )


def _put_in_window(
    scenes: Scenes,
    marked: Tensor,
    side_px: int,
    subjects: Subjects,
    leaf_px: tuple[float, float],
    surroundings: float | None,
) -> None:
    """Change the marked scenes in place. Only one square of them is drawn again, which a CPU can afford."""
    if not marked.any():
        return
    left, top = (torch.randint((SCENE_PX - side_px) // CELL_PX + 1, (2,)) * CELL_PX).tolist()

    def window(values: Tensor) -> Tensor:
        step = SCENE_PX // values.shape[3]
        return values[..., top // step : (top + side_px) // step, left // step : (left + side_px) // step]

    changed = _put_in(scenes.map(lambda values: window(values)[marked]), subjects, leaf_px, surroundings)
    for values, new in zip(vars(scenes).values(), vars(changed).values(), strict=True):
        window(values)[marked] = new


def _put_in(
    scenes: Scenes, subjects: Subjects, leaf_px: tuple[float, float], surroundings: float | None
) -> Scenes:
    """Put one leaf into each scene: cut out, or with up to `surroundings` times its width.

    With no limit, the leaf's own photograph becomes the scene, and nothing is pasted at all.
    """
    count, _, _, side_px = scenes.pixels.shape
    chance = Chance(count, scenes.pixels.device)
    whole = subjects.framing == Framing.WHOLE
    is_subject = (subjects.framing != Framing.PART) & ~(whole & (subjects.boxed | subjects.scene))
    favour = torch.where(subjects.plain, 0.3, 1.0) * torch.where(
        subjects.clean, 1.2 if surroundings else 0.7, 1.0
    )
    chosen = chance.pick(subjects.weight * is_subject * favour)
    box = subjects.box[chosen]
    half = (box[:, 2:] - box[:, :2]) / 2 * torch.where(whole[chosen], 0.85, 1.0)[:, None]
    zoom = (chance.log_uniform(*leaf_px) / subjects.leaf_px[chosen]).clamp(max=2.5)
    turns = chance.turns(torch.zeros_like(zoom))
    axes = turns * (side_px / 2 / zoom)[:, None, None]
    half_px = (turns.abs() @ half[..., None])[..., 0] * zoom[:, None]
    play = 0.9 if side_px == SCENE_PX else (1 - 2.4 * half_px / side_px).clamp(min=0.1)
    place = chance.uniform(-1, 1, 2) * play
    centres = (box[:, :2] + box[:, 2:]) / 2 - (axes @ place[..., None])[..., 0]
    view, inside = subjects.bank.warp(subjects.photo[chosen], centres, axes, side_px)
    leaf, cover = view[:, :3], torch.ones_like(view[:, 3:])
    if surroundings:
        reach = half_px.amax(1) * chance.log_uniform(0.95, surroundings) * (2 / side_px)
        cut_out = _each(subjects.can_cut_out[chosen] & chance.sometimes(0.8))
        cover *= inside * torch.where(cut_out, view[:, 3:], soft_window(place, reach, side_px, chance))
        hides_lesion = (functional.avg_pool2d(cover, CELL_PX) > 0.1) & (scenes.lesion == 1)
        cover *= _each(~hides_lesion.flatten(1).any(1))
        leaf = match_green(leaf, cover, scenes.pixels, 0.7)
    pixels = scenes.pixels.lerp(leaf, cover)

    middles = (torch.arange(side_px // CELL_PX, device=chance.device) + 0.5) * CELL_PX
    grid = torch.stack(torch.meshgrid(middles, middles, indexing="xy"))
    offset = grid - ((place + 1) * side_px / 2)[..., None, None]
    half_px = half_px[..., None, None]
    covered = functional.avg_pool2d(cover, CELL_PX)
    core = (offset.abs() <= (half_px * _CORE).clamp(min=CELL_PX / 2)).all(1, keepdim=True) & (covered > 0.3)
    width_px = _each(subjects.leaf_px[chosen] * zoom)
    found = core & _each(subjects.diseased[chosen]) & (width_px >= 0.75 * LEVEL_LEAF_PX)
    # A clean leaf's box may come from a photograph with other, diseased leaves, but seldom does.
    over_clean = torch.where((covered > 0.9) | (scenes.lesion == 0), 0.0, UNKNOWN)
    lesion = torch.where(found, 1.0, torch.where(_each(subjects.clean[chosen]), over_clean, UNKNOWN))
    is_part = _each(subjects.framing[chosen] == Framing.MARKED)
    lesion = torch.where(is_part & ~core & ~_each(subjects.scene[chosen]), UNKNOWN, lesion)
    around = torch.where((covered > 0.5) & ~is_part, _plant(view[:, :3], subjects, chosen), UNKNOWN)
    touched = covered > 0.1
    return Scenes(
        pixels,
        torch.where(touched, torch.where(core, 1.0, around), scenes.plant),
        torch.where(touched, lesion, scenes.lesion),
        torch.where(touched, width_px, scenes.leaf_px),
        torch.where(found, torch.cat([half_px + offset, half_px - offset], 1).clamp(min=2), scenes.reach_px),
    )


def _plant(view: Tensor, subjects: Subjects, chosen: Tensor) -> Tensor:
    """Green is foliage, be it a weed's. The rest of a photograph of plants may be, so it teaches nothing.

    The green of an everyday scene may be paint or a distant tree, and teaches nothing either.
    """
    green = functional.avg_pool2d(is_green(view).float(), CELL_PX)
    ground, no_leaf = _each(subjects.ground[chosen]), _each(subjects.no_leaf[chosen])
    foliage = (green > torch.where(ground, 0.35, 0.5)) & (ground | ~no_leaf)
    bare = (ground | no_leaf) & (green < torch.where(ground, 0.04, 0.3))
    return torch.where(foliage, 1.0, torch.where(bare, 0.0, UNKNOWN))


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)
