"""Batches for a classifier."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from leafscout_training.augmentation.chance import Chance
from leafscout_training.augmentation.lesions import discoloured, graft_lesions
from leafscout_training.augmentation.photometric import disturb, from_afar, match_green, recolour
from leafscout_training.augmentation.subjects import Framing, Subjects
from leafscout_training.recipe import Augmentation

_SMALLEST_PX = 52
_SMALL_SIZES = 4
"""A batch's small views come in this many sizes."""


@dataclass(frozen=True)
class Patches:
    """One batch."""

    pixels: Tensor
    """From 0 to 255."""
    allowed: Tensor
    """Views x class numbers: true for each right answer."""
    shares: Tensor
    """Two channels: where the leaf is, and where it is discoloured."""
    has_shares: Tensor
    rows: Tensor
    """Each view's row in the table of subjects."""
    grafted: Tensor
    """Its subject is clean, but was given lesions."""
    as_in_laboratory: Tensor
    """It shows a plain leaf on its own ground."""


def draw_patches(subjects: Subjects, settings: Augmentation, count: int, side_px: int) -> Patches:
    """Draw one batch, using torch's random state."""
    bank = subjects.bank
    chance = Chance(count, bank.device)
    chosen = chance.pick(subjects.weight)
    centres, axes = _frame(subjects, chosen, chance)
    has_backdrops = subjects.backdrop_weight.any()
    cut_out = subjects.can_cut_out[chosen] & chance.sometimes(settings.cut_out) & has_backdrops
    # Any smaller, a whole diseased plant would look like any foliage.
    whole_plant = (subjects.boxed & subjects.diseased & (subjects.framing == Framing.WHOLE))[chosen]
    inset = ~subjects.scene[chosen] & (subjects.framing[chosen] <= Framing.LEAF) & ~whole_plant
    inset &= chance.sometimes(settings.inset) & has_backdrops
    spread = torch.where(inset, chance.uniform(1.05, 1.6), 1.0)
    shift = chance.uniform(-1, 1, 2) * (1 - 1 / spread)[:, None]
    axes = axes * spread[:, None, None]
    view, inside = bank.warp(
        subjects.photo[chosen], centres - (axes @ shift[..., None])[..., 0], axes, side_px
    )
    leaf = view[:, 3:] * inside
    foliage = subjects.clean[chosen] & ~subjects.plain[chosen] & ~subjects.ground[chosen]
    foliage &= ~subjects.no_leaf[chosen] | (subjects.framing[chosen] == Framing.MARKED)
    grafted = graft_lesions(view[:, :3], foliage & ~inset & chance.sometimes(settings.graft), subjects)
    window = torch.where(inset.view(-1, 1, 1, 1), soft_window(shift, 1 / spread, side_px, chance), 1.0)
    cover = torch.where(cut_out.view(-1, 1, 1, 1), leaf, window)
    backdrop = recolour(_backdrops(subjects, chance, side_px), 0.5)
    matched = match_green(view[:, :3], cover, backdrop, 0.6)
    image = torch.where((inset | cut_out).view(-1, 1, 1, 1), backdrop.lerp(matched, cover), view[:, :3])
    # Hard light can wipe out a lesion, and the label would then teach that such light is a disease.
    image = disturb(image, settings, torch.where(subjects.diseased[chosen] | grafted, 0.45, 1.45))
    # A laboratory leaf on its own ground is never seen from afar.
    as_in_laboratory = subjects.plain[chosen] & ~cut_out & ~inset
    small = chance.sometimes(settings.small) & ~as_in_laboratory & ~whole_plant
    for rows in small.nonzero()[:, 0].chunk(_SMALL_SIZES) if small.any() else ():
        image[rows] = from_afar(image[rows], round(float(chance.log_uniform(_SMALLEST_PX, 120)[0])))
    shares = torch.cat([leaf, leaf * discoloured(view) * subjects.diseased[chosen].view(-1, 1, 1, 1)], 1)
    allowed = torch.where(grafted[:, None], subjects.problem, subjects.allowed[chosen])
    has_shares = subjects.can_cut_out[chosen]
    return Patches(image * 255, allowed, shares, has_shares, chosen, grafted, as_in_laboratory)


def soft_window(centres: Tensor, reach: Tensor, side_px: int, chance: Chance) -> Tensor:
    """Return masks from hard squares to feathered discs. A view spans -1 to 1."""
    ramp = (torch.arange(side_px, device=centres.device) + 0.5) * (2 / side_px) - 1
    x, y = ((ramp - centres[:, :, None]).abs() / reach[:, None, None]).unbind(1)
    x, y = x[:, None, :], y[:, :, None]
    roundness = chance.uniform(0.3, 0.9, 1, 1) * chance.sometimes(0.6, 1, 1)
    distance = x.maximum(y).lerp(x.hypot(y), roundness)
    return ((1 - distance) / (chance.uniform(0, 0.3, 1, 1) * roundness + 0.01)).clamp(0, 1)[:, None]


def _frame(subjects: Subjects, chosen: Tensor, chance: Chance) -> tuple[Tensor, Tensor]:
    """Choose each view's centre and axes in its photograph."""
    box, framing, plain = subjects.box[chosen], subjects.framing[chosen, None], subjects.plain[chosen]
    size = subjects.bank.sizes_wh[subjects.photo[chosen]]
    half = (box[:, 2:] - box[:, :2]) / 2
    zoom = torch.where(plain[:, None], chance.log_uniform(0.75, 1.12, 1), chance.uniform(0.68, 1.02, 1))
    around_leaf = half.lerp(half.amax(1, keepdim=True), chance.uniform(0.3, 1, 1)) * chance.uniform(
        0.85, 1.5, 1
    )
    few_leaves = (subjects.leaf_px[chosen, None] * chance.log_uniform(0.4, 1.6, 1)).clamp(
        min=_SMALLEST_PX / 2
    )
    part = half.amin(1, keepdim=True) * chance.log_uniform(0.18, 0.65, 1)
    part = torch.where(subjects.scene[chosen, None], few_leaves, part)
    snug = half * torch.where(subjects.no_leaf[chosen, None], chance.uniform(0.75, 1.15, 1), 0.95)
    around = torch.where(framing == Framing.LEAF, around_leaf, snug)
    boxed = (framing == Framing.LEAF) | (framing == Framing.MARKED)
    reach = torch.where(boxed, around, torch.where(framing == Framing.PART, part, half * zoom))
    reach = (reach * chance.log_uniform(0.87, 1.15, 2)).minimum(size * 0.56)
    play = torch.where(boxed, half * torch.where(framing == Framing.LEAF, 0.25, 0.1), (half - reach).abs())
    centres = (box[:, :2] + half + chance.uniform(-1, 1, 2) * play).clamp(reach * 0.89, size - reach * 0.89)
    turns = chance.turns(torch.where(plain, math.pi / 4, 0.3) * chance.sometimes(0.6))
    return centres, reach[:, :, None] * (turns + chance.normal(0.03, 2, 2))


def _backdrops(subjects: Subjects, chance: Chance, side_px: int) -> Tensor:
    photos = subjects.photo[chance.pick(subjects.backdrop_weight)]
    size = subjects.bank.sizes_wh[photos]
    axes = (
        chance.turns(chance.uniform(0, 0.8)) * (size.amin(1) * chance.log_uniform(0.15, 0.55))[:, None, None]
    )
    return subjects.bank.warp(photos, size * chance.uniform(0.3, 0.7, 2), axes, side_px)[0][:, :3]
