"""Lesions, as a colour rule finds them in plain leaves, and their grafting onto clean foliage.

Diseased photographs come from hundreds of sites and clean ones from a dozen, so a classifier could tell them
by the site. A grafted view differs from a clean one in its lesions alone.
"""

import torch
from torch import Tensor
from torch.nn import functional

from leafscout_training.augmentation.chance import Chance
from leafscout_training.augmentation.photometric import is_green, mean_green
from leafscout_training.augmentation.subjects import Subjects

_DONORS = 4
"""For each view. The one whose lesions stand out most is used."""
_MOST_DISCOLOURED = 0.4
"""More of a leaf than this is rather a colour cast, or a dead leaf."""
_LEAST_GREEN = 0.45
_LEAST_CHANGE = 0.0065
"""The mean change of a view's values from which a graft is plain to see."""


def discoloured(pixels: Tensor) -> Tensor:
    """Return how surely each pixel of a leaf is yellow or brown."""
    red, green = pixels[:, :1], pixels[:, 1:2]
    return (((red - green) / (red + green + 0.05) + 0.025) * 80).sigmoid()


def graft_lesions(views: Tensor, marked: Tensor, subjects: Subjects) -> Tensor:
    """Put real lesions on the green of the marked views, in place. Return those that took them."""
    donors = subjects.weight * (subjects.diseased & subjects.can_cut_out)
    marked = marked & (is_green(views[..., ::4, ::4]).float().mean((1, 2, 3)) >= _LEAST_GREEN)
    if not (marked.any() and donors.any()):
        return torch.zeros_like(marked)
    hosts = views[marked]
    chance, side_px = Chance(len(hosts) * _DONORS, views.device), views.shape[2]
    photos = subjects.photo[chance.pick(donors)]
    size = subjects.bank.sizes_wh[photos]
    axes = chance.turns(chance.uniform(0, 0.8)) * (size.amin(1) * chance.uniform(0.18, 0.45))[:, None, None]
    donor, inside = subjects.bank.warp(photos, size * chance.uniform(0.42, 0.58, 2), axes, side_px)
    leaf, donor, host = _inner(donor[:, 3:] * inside, 9), donor[:, :3], hosts.repeat(_DONORS, 1, 1, 1)
    lesions = discoloured(donor) * leaf
    spotted = lesions.sum((1, 2, 3)) < _MOST_DISCOLOURED * leaf.sum((1, 2, 3))
    cover = (_blurred(lesions, 5) * 2).clamp(max=1) * _inner(is_green(host).float(), 5)
    # A lesion lies in its host's light, but takes on only a little of its host's colour.
    gain = _blurred(host, 15) / mean_green(donor, leaf).clamp(min=0.05)[..., None, None]
    change = ((donor * gain[:, 1:2].lerp(gain, 0.3)).clamp(0, 1) - host) * cover
    strength, best = (change.abs().mean((1, 2, 3)) * spotted).view(_DONORS, -1).max(0)
    change = change.unflatten(0, (_DONORS, -1))[best, torch.arange(len(hosts), device=views.device)]
    taken = marked.masked_scatter(marked, strength >= _LEAST_CHANGE)
    views[taken] += change[strength >= _LEAST_CHANGE]
    return taken


def _blurred(images: Tensor, side: int) -> Tensor:
    across = functional.avg_pool2d(images, (1, side), 1, (0, side // 2), count_include_pad=False)
    return functional.avg_pool2d(across, (side, 1), 1, (side // 2, 0), count_include_pad=False)


def _inner(mask: Tensor, side: int) -> Tensor:
    """Return a mask without its rim."""
    return (_blurred(mask, side) * 5 - 4).clamp(min=0)
