"""What light, lenses and codecs do to a leaf. Images are batches of RGB from 0 to 1."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from leafscout_training.augmentation.chance import Chance
from leafscout_training.recipe import Augmentation

_KERNEL_PX = 7


def disturb(images: Tensor, settings: Augmentation, hard_light: Tensor | float = 1.0) -> Tensor:
    """Return the images as other cameras, on other days, might have taken them.

    `hard_light` multiplies each one's chance of sun and of shade.
    """
    chance = Chance(len(images), images.device)
    harsh = chance.sometimes(settings.harsh, 1, 1, 1)
    images = recolour(images, torch.where(harsh, 1.0, 0.25))
    purple = chance.uniform(0.15, 0.55, 1, 1, 1) * chance.sometimes(settings.grow_light, 1, 1, 1)
    images = images * (
        1 + torch.cat([purple * 0.4, -purple * 0.7, purple * chance.uniform(0, 1.2, 1, 1, 1)], 1)
    )
    sun, shade, video = (share * hard_light for share in (settings.sun, settings.shade, settings.video))
    for effect, share in ((_relight, 1), (_in_sun, sun), (_in_shade, shade), (_camera, 1), (_smear, video)):
        if len(rows := (harsh.flatten() & (chance.uniform(0, 1) < share)).nonzero()[:, 0]):
            images[rows] = effect(images[rows], Chance(len(rows), images.device)).clamp(0, 1)
    images = images.clamp(0, 1)
    return torch.where(chance.sometimes(settings.inversion, 1, 1, 1), 1 - images, images)


def recolour(images: Tensor, strength: Tensor | float) -> Tensor:
    """Change white balance, exposure, gamma, the hue of green, contrast and saturation."""
    chance = Chance(len(images), images.device)

    def factor(spread: float, channels: int = 1) -> Tensor:
        return (chance.normal(spread, channels, 1, 1).clamp(-2 * spread, 2 * spread) * strength).exp()

    images = images.clamp(min=1e-4) ** factor(0.18) * (factor(0.06, 3) * factor(0.22))
    # Varieties and cameras make foliage anything from lime to mint. Yellow and brown stay as they are.
    greenness = (images[:, 1:2] - images[:, ::2].amax(1, keepdim=True)).relu()
    images[:, ::2] += greenness * factor(0.3, 2).log()
    images = images.mean(1, keepdim=True).lerp(images, factor(0.25))
    return images.mean((1, 2, 3), keepdim=True).lerp(images, factor(0.18)).clamp(0, 1)


def is_green(pixels: Tensor) -> Tensor:
    """Say which pixels have the colour of foliage."""
    red, green, blue = pixels.chunk(3, dim=1)
    return (green > red * 1.03) & (green > blue * 1.08) & (green > 0.08)


def mean_green(images: Tensor, cover: Tensor) -> Tensor:
    """Return the mean colour of each image's foliage, within its cover."""
    images, cover = images[..., ::4, ::4], cover[..., ::4, ::4]
    weight = is_green(images) * cover
    return (images * weight).sum((2, 3)) / weight.sum((2, 3)).clamp(min=1)


def match_green(leaf: Tensor, cover: Tensor, scene: Tensor, share: float) -> Tensor:
    """Give a share of leaves their scene's green. A real leaf matches its canopy."""
    ours, theirs = mean_green(leaf, cover), mean_green(scene, torch.ones_like(cover))
    matched = (
        (ours.amin(1) > 0.02) & (theirs.amin(1) > 0.02) & Chance(len(leaf), leaf.device).sometimes(share)
    )
    gain = torch.where(matched[:, None], theirs / ours.clamp(min=0.02), 1.0)
    return (leaf * gain.clamp(0.5, 1.8)[..., None, None]).clamp(0, 1)


def from_afar(images: Tensor, side_px: int) -> Tensor:
    """Return the images as the classifier gets them from a frame in which they are `side_px` wide."""
    small = functional.interpolate(images, side_px, mode="bilinear", antialias=True)
    small = _compress(small, Chance(len(images), images.device), worst=0.5).clamp(0, 1)
    return functional.interpolate(small, images.shape[2:], mode="bilinear")


def _field(images: Tensor, chance: Chance, cells: int) -> Tensor:
    return functional.interpolate(chance.normal(1, 1, cells, cells), images.shape[2:], mode="bicubic")


def _relief(images: Tensor) -> Tensor:
    """Return how far each pixel stands out from its surroundings."""
    return images - functional.interpolate(
        functional.avg_pool2d(images, 10), images.shape[2:], mode="bilinear"
    )


def _in_sun(images: Tensor, chance: Chance) -> Tensor:
    """Sunlight comes through a leaf yellow and bright, and the sky's comes off it pale and blue."""
    red, green, blue = images.chunk(3, dim=1)
    warmth = chance.uniform(-0.1, 0.5, 1, 1, 1)
    tinted = torch.cat(
        [red + (green - red).relu() * warmth, green, blue - (green - blue).relu() * warmth / 3], 1
    )
    # As a camera's tone curve does, this brings each picture to one brightness and rounds off its peaks.
    mean = images.mean((1, 2, 3), keepdim=True).clamp(min=0.1)
    bright = (tinted * (chance.uniform(0.4, 0.8, 1, 1, 1) / mean)).tanh() * 1.08
    relief = _relief(green) / mean
    facing_sky = _field(images, chance, images.shape[2] // 40 + 1) * 2.5 + relief * 9 - 1.5
    sheen = facing_sky.sigmoid() * chance.uniform(0.1, 0.6, 1, 1, 1) * chance.sometimes(0.55, 1, 1, 1)
    sky = 1 - chance.uniform(0, 1, 1, 1, 1) * images.new_tensor([0.25, 0.1, 0.0]).view(3, 1, 1)
    return bright.clamp(0, 1).lerp(sky, sheen)


def _in_shade(images: Tensor, chance: Chance) -> Tensor:
    """Darken the picture, to the few levels that are left of it, and let its blacks sink or wash out."""
    mean = images.mean((1, 2, 3), keepdim=True).clamp(min=0.1)
    dark = images * (chance.uniform(0.08, 0.25, 1, 1, 1) / mean).clamp(max=1) + chance.normal(0.012, 3, 1, 1)
    return (dark * 255).round() / 255


def _relight(images: Tensor, chance: Chance) -> Tensor:
    def field(cells: int) -> Tensor:
        return _field(images, chance, cells)

    def now_and_then(share: float, most: float) -> Tensor:
        return chance.uniform(0, most, 1, 1, 1) * chance.sometimes(share, 1, 1, 1)

    detail = images.shape[2] // 32
    images = images + _relief(images[:, 1:2]) * now_and_then(0.3, 0.9)  # A phone's tone mapping.
    sunflecks = (field(detail) * chance.log_uniform(3, 20, 1, 1, 1)).sigmoid() - 0.55
    images = images * (field(3) * now_and_then(0.6, 0.3) + sunflecks * now_and_then(0.25, 1.1)).exp()
    return images + (1 - images) * (field(detail) * 4 - 4).sigmoid() * now_and_then(0.15, 0.7)


def _camera(images: Tensor, chance: Chance) -> Tensor:
    return _compress(_through_lens(images, chance), chance)


def _smear(images: Tensor, chance: Chance) -> Tensor:
    """A video's codec drops the fine detail, blotches the colour, and then smooths the blocks' edges."""
    grey = images[:, 1:2] * 0.6 + images[:, :1] * 0.4
    contrasted = grey * (grey / grey.mean((2, 3), keepdim=True).clamp(min=0.05)) ** chance.uniform(
        0, 0.6, 1, 1, 1
    )
    images = (contrasted + (images - grey) * chance.uniform(0.35, 1, 1, 1, 1)).clamp(0, 1)
    small = functional.interpolate(images, scale_factor=float(chance.uniform(0.5, 1)[0]), mode="bilinear")
    small = _quantise(small, chance.log_uniform(0.5, 2.2, 1, 1, 1))
    smooth = functional.avg_pool2d(small, 3, 1, 1, count_include_pad=False)
    small = small.lerp(smooth, ((small - smooth).abs().mean(1, keepdim=True) * -25).exp())
    return functional.interpolate(small, images.shape[2:], mode="bilinear")


def _through_lens(images: Tensor, chance: Chance) -> Tensor:
    """Blur by defocus or motion, or sharpen, and add sensor noise."""
    ramp = torch.arange(_KERNEL_PX, device=images.device) - _KERNEL_PX // 2
    angle, width = chance.uniform(0, math.pi, 1, 1), chance.log_uniform(0.4, 1.4, 1, 1)
    length = torch.where(chance.sometimes(0.35, 1, 1), chance.uniform(1, 2.6, 1, 1), width)
    along = (ramp * angle.cos() + ramp[:, None] * angle.sin()) / length
    across = (ramp[:, None] * angle.cos() - ramp * angle.sin()) / width
    kernels = (-(along**2 + across**2) / 2).flatten(1).softmax(1).view(-1, 1, _KERNEL_PX, _KERNEL_PX)
    padded = functional.pad(images.transpose(0, 1).contiguous(), [_KERNEL_PX // 2] * 4, mode="replicate")
    blurred = functional.conv2d(padded, kernels, groups=len(images)).transpose(0, 1)
    sharpening = -chance.uniform(0, 1.5, 1, 1, 1) * chance.sometimes(0.4, 1, 1, 1)
    images = images.lerp(blurred, torch.where(chance.sometimes(0.22, 1, 1, 1), 1.0, sharpening))
    return images + torch.randn_like(images) * chance.uniform(0, 0.025, 1, 1, 1) * chance.sometimes(
        0.3, 1, 1, 1
    )


def _compress(images: Tensor, chance: Chance, worst: float = 1.2) -> Tensor:
    coarseness = chance.log_uniform(0.1, worst, 1, 1, 1)
    return _quantise(images, coarseness * torch.where(chance.sometimes(0.5, 1, 1, 1), 1, 0.02))


def _quantise(images: Tensor, coarseness: Tensor) -> Tensor:
    """Round the cosine transform of 8x8 blocks, colour more coarsely than brightness, as JPEG does."""
    count, _, height, width = images.shape
    ramp = torch.arange(8, device=images.device)
    basis = ((2 * ramp + 1) * ramp[:, None] * (math.pi / 16)).cos() * torch.where(ramp == 0, 8**-0.5, 0.5)[
        :, None
    ]
    basis = torch.kron(basis, basis)
    red, green, blue = functional.pad(images, [0, -width % 8, 0, -height % 8], mode="replicate").unbind(1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    blocks = functional.pixel_unshuffle(torch.stack([luma, (blue - luma) / 3.5, (red - luma) / 2.8], 1), 8)
    steps = (10 + 7 * (ramp + ramp[:, None])).view(64, 1) * coarseness / 255
    rounded = basis.T @ ((basis @ blocks.reshape(count, 3, 64, -1) / steps).round() * steps)
    luma, to_blue, to_red = functional.pixel_shuffle(rounded.view(blocks.shape), 8)[
        ..., :height, :width
    ].unbind(1)
    red, blue = luma + 2.8 * to_red, luma + 3.5 * to_blue
    return torch.stack([red, (luma - 0.299 * red - 0.114 * blue) / 0.587, blue], 1)
