"""Phases 1, 3 and 4: adaptive preprocessing, local features and attention pooling."""

import copy
import math
from typing import Any, cast

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from leafscout.core.errors import LeafscoutError

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class AdaptivePreprocessing(nn.Module):
    """Scales to [0, 1], then denoises and corrects colour and contrast, by amounts chosen for each patch."""

    def __init__(self) -> None:
        super().__init__()
        last = nn.Linear(16, 7)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.choose = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), last)

    def forward(self, pixels: Tensor) -> Tensor:
        image = pixels * (1 / 255)
        mean = image.mean((2, 3), keepdim=True)
        centred = image - mean
        contrast = centred.abs().mean((2, 3))
        chosen = self.choose(torch.cat([mean.flatten(1) * 4 - 2, contrast * 8 - 1], 1)).tanh()[
            :, :, None, None
        ]
        noise = centred - nn.functional.avg_pool2d(centred, 3, 1, 1)
        contrasted = (centred - chosen[:, 6:] * 0.5 * noise) * (1 + chosen[:, :3] * 0.5)
        corrected: Tensor = contrasted + (mean + chosen[:, 3:6] * 0.25)
        return corrected


class AttentionPooling(nn.Module):
    """A weighted mean of local features, with learned weights that sum to 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, 1, bias=False))

    def weigh(self, local: Tensor) -> Tensor:
        """Return the weights alone."""
        weights: Tensor = self.score(local).softmax(1)
        return weights

    def forward(self, local: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.weigh(local)
        return (weights * local).sum(1), weights


class TokenMerging(nn.Module):
    """Runs a transformer's later blocks on a quarter of its tokens.

    Each 2x2 square of tokens is pooled by attention, so that a small lesion is not averaged away.
    Afterwards each token gets its square's features, and adds what it saw before the merge.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = AttentionPooling(width)
        self.norm = nn.LayerNorm(width)
        self.detail = nn.Linear(width, width)
        nn.init.zeros_(self.detail.weight)
        nn.init.zeros_(self.detail.bias)

    def forward(self, tokens: Tensor, prefix: Tensor, later: nn.Module) -> tuple[Tensor, Tensor]:
        count, width, first = int(tokens.shape[1]), int(tokens.shape[2]), int(prefix.shape[1])
        across = math.isqrt(count) // 2
        squares = tokens.reshape(-1, 2, across, 2 * width).transpose(1, 2).reshape(-1, 4, width)
        normed = self.norm(squares)
        merged = (self.pool.weigh(normed) * squares).sum(1).reshape(-1, count // 4, width)
        found = later(torch.cat([prefix, merged], 1))
        squares = found[:, first:].reshape(-1, 1, width) + self.detail(normed)
        tokens = squares.reshape(-1, across, 2, 2 * width).transpose(1, 2).reshape(-1, count, width)
        return tokens, found[:, 0]


class Features(nn.Module):
    """From a patch to its embedding, and to the maps that `PatchOutputs` describes."""

    mean: Tensor
    gain: Tensor

    def __init__(
        self,
        backbone: str,
        patch_px: int,
        pretrained: bool,
        without: frozenset[str],
        merge_after: int | None = None,
    ) -> None:
        super().__init__()
        self.preprocess = AdaptivePreprocessing()
        self.patch_px, self.without = patch_px, without
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(_IMAGENET_STD).view(1, 3, 1, 1), persistent=False)
        sized: dict[str, Any] = {"img_size": patch_px} if backbone.startswith(("vit", "deit", "eva")) else {}
        self.backbone: Any = timm.create_model(backbone, pretrained=pretrained, num_classes=0, **sized)
        self.width = cast(int, self.backbone.num_features)
        self.pool = AttentionPooling(self.width)
        self.shares = nn.Linear(self.width, 2)
        self.merge_after = merge_after
        self.merging = TokenMerging(self.width) if merge_after else None

    def check_merging(self, after: int) -> None:
        """Say why tokens cannot be merged after so many blocks, if that is so."""
        if not isinstance(self.backbone, VisionTransformer):
            raise LeafscoutError("only a plain vision transformer can merge tokens: choose another backbone")
        if (across := self.patch_px // self.backbone.patch_embed.patch_size[0]) % 2:
            raise LeafscoutError(f"{across}x{across} tokens cannot be merged in pairs: change `patch_px`")
        if after >= (blocks := len(self.backbone.blocks)):
            raise LeafscoutError(f"the backbone has {blocks} blocks, so merge tokens after fewer than that")

    def resized(self, patch_px: int) -> "Features":
        """Return the same network, with the same weights, for patches of another side."""
        twin = copy.deepcopy(self, {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())})
        twin.patch_px = patch_px
        if isinstance(twin.backbone, VisionTransformer):
            twin.backbone.set_input_size((patch_px, patch_px))
        return twin

    def local(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return patches x tokens x width, and the backbone's own summary of each patch."""
        if self.merge_after:
            return self.later(*self.earlier(pixels, self.merge_after), self.merge_after)
        found: Tensor = self.backbone.forward_features(self._normalised(pixels))
        if found.ndim == 4:
            tokens = nn.functional.layer_norm(found.flatten(2).transpose(1, 2), (self.width,))
            return tokens, tokens.mean(1)
        return found[:, self.backbone.num_prefix_tokens :], found[:, 0]

    def earlier(self, pixels: Tensor, blocks: int) -> tuple[Tensor, Tensor]:
        """Return a transformer's local tokens and its prefix tokens after its first blocks."""
        [(tokens, prefix)] = self.backbone.forward_intermediates(
            self._normalised(pixels),
            [blocks - 1],
            return_prefix_tokens=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return tokens, prefix

    def later(self, tokens: Tensor, prefix: Tensor, done: int) -> tuple[Tensor, Tensor]:
        """Go on from `earlier`, and return what `local` does."""
        rest = nn.Sequential(*self.backbone.blocks[done:], self.backbone.norm)
        if self.merging:
            return cast(tuple[Tensor, Tensor], self.merging(tokens, prefix, rest))
        found = rest(torch.cat([prefix, tokens], 1))
        return found[:, prefix.shape[1] :], found[:, 0]

    def _normalised(self, pixels: Tensor) -> Tensor:
        image = pixels * (1 / 255) if "preprocessing" in self.without else self.preprocess(pixels)
        return (image - self.mean) * self.gain

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.gather(*self.local(pixels))

    def gather(self, tokens: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embedding and the maps."""
        pooled, weights = self.pool(tokens)
        if "attention" in self.without:
            pooled = tokens.mean(1)
        leaf, affected = self.shares(tokens).float().sigmoid().split(1, dim=2)
        side = round(int(tokens.shape[1]) ** 0.5)
        maps = torch.cat([weights, leaf, leaf * affected], 2).transpose(1, 2).reshape(-1, 3, side, side)
        return pooled + summary, maps
