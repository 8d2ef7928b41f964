"""What the classifier learns from: labels, leaf masks and a guide network."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.inference.engine import LEAF_SHARE
from leafscout_network.hybrid import Classifier
from leafscout_training.augmentation.chance import Chance
from leafscout_training.augmentation.patches import Patches, draw_patches
from leafscout_training.augmentation.subjects import Framing, Subjects
from leafscout_training.fitting.loop import Run
from leafscout_training.recipe import Augmentation

_SMOOTHING = 0.01
_TEMPERATURE = 2.0
_NAMES_WEIGHT = 2.0
_SYMPTOMLESS = 0.1
"""How often a leaf that is labelled diseased shows no sign of it in a view. Forced to name those too, a
classifier learns the diseased sites by heart, and takes every unfamiliar site for one of them."""
_BLENDED = 0.2
"""For each view, this many more are blends of two. A teacher has not learned those by heart."""
_GLANCED = 0.5
"""The share of a batch that is also seen as a glance."""


@dataclass(frozen=True)
class Guide:
    """A fixed classifier whose local features the learner imitates, so that it keeps what it knew."""

    network: Classifier
    anchor: float
    teaches_classes: bool
    label_weight: float = 1.0
    """Of the labels of the views that it is asked about."""


@dataclass(frozen=True)
class Namer:
    """The model that training began from. It says which of its diseases a field photograph shows.

    Such labels are noisy, and a short run that learns them again forgets what a long one was taught.
    """

    network: Classifier
    diseases: Tensor
    """By class number: whether it knows that disease."""


def label_loss(log_probabilities: Tensor, allowed: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Cross-entropy on the summed probability of each view's right answers. An answer may be partly right."""
    right = (log_probabilities + allowed.float().log().clamp(min=-1e4)).logsumexp(1)
    return -((right * (1 - _SMOOTHING) + log_probabilities.mean(1) * _SMOOTHING) * weights).mean()


def soft_label_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """Distillation: the divergence from a teacher's softened probabilities."""
    own, target = (logits / _TEMPERATURE).log_softmax(1), (taught / _TEMPERATURE).log_softmax(1)
    return functional.kl_div(own, target, reduction="batchmean", log_target=True) * _TEMPERATURE**2


def feature_loss(own: Tensor, target: Tensor) -> Tensor:
    """The mean cosine distance along the last axis."""
    return 1 - functional.cosine_similarity(own.float(), target.float(), dim=-1).mean()


def regrid(tokens: Tensor, side: int) -> Tensor:
    """Average a square grid of tokens, which is patches x tokens x width, to another side."""
    grid = tokens.transpose(1, 2).unflatten(2, (math.isqrt(tokens.shape[1]), -1))
    return functional.adaptive_avg_pool2d(grid, side).flatten(2).transpose(1, 2)


class ClassifierLesson(nn.Module):
    """One step's losses for the second stage."""

    namer: Namer | None = None
    glance_px: int | None = None

    def __init__(
        self, run: Run, learner: Classifier, subjects: Subjects, settings: Augmentation, guide: Guide | None
    ) -> None:
        super().__init__()
        self.run, self.learner, self.subjects, self.settings, self.guide = (
            run,
            learner,
            subjects,
            settings,
            guide,
        )
        if guide:
            guide.network.to(run.device).eval()
            widths = learner.features.width, guide.network.features.width
            self.imitate_tokens, self.imitate_embedding = nn.Linear(*widths), nn.Linear(*widths)
            if widths[0] == widths[1]:
                nn.init.eye_(self.imitate_tokens.weight)

    def forward(self, count: int) -> dict[str, Tensor]:
        return self.study(count)[0]

    def study(self, count: int) -> tuple[dict[str, Tensor], Patches, Tensor]:
        """Return the losses, the batch, and each view's log-probabilities."""
        features, subjects = self.learner.features, self.subjects
        batch = draw_patches(subjects, self.settings, count, features.patch_px)
        # Laboratory labels are better than any guide, so it is asked about the other views only.
        pixels, guided = batch.pixels, (~batch.has_shares).nonzero()[:, 0]
        if self.guide and self.guide.teaches_classes and len(guided):
            pixels = torch.cat([pixels, _blends(pixels, guided)])
            guided = torch.cat([guided, torch.arange(count, len(pixels), device=guided.device)])
        with self.run.autocast():
            tokens, summary = features.local(pixels)
            embedding, maps = features.gather(tokens, summary)
        decided = self.learner.decide(embedding)
        shares = functional.adaptive_avg_pool2d(batch.shares, maps.shape[2]).clamp(0, 1)
        misses = functional.binary_cross_entropy(maps[:count, LEAF_SHARE:].float(), shares, reduction="none")
        weights = torch.where(batch.has_shares, 1.0, self.guide.label_weight if self.guide else 1.0)
        losses, allowed = {"shares": (misses.mean((1, 2, 3)) * batch.has_shares).mean()}, batch.allowed
        by_authors = subjects.diseased[batch.rows] & (subjects.framing[batch.rows] != Framing.MARKED)
        if namer := self.namer:
            named = by_authors & ~subjects.plain[batch.rows] & ~allowed[:, ~namer.diseases].any(1)
            allowed = torch.where(named[:, None], namer.diseases, allowed)
            if named.any():
                with torch.no_grad(), self.run.autocast():
                    taught = namer.network.decide(namer.network.features(batch.pixels[named])[0])
                names = soft_label_loss(decided[:count][named][:, namer.diseases], taught[:, namer.diseases])
                losses["names"] = names * named.float().mean() * _NAMES_WEIGHT
        may_look_clean = (by_authors & ~batch.as_in_laboratory | batch.grafted)[:, None] & ~subjects.problem
        losses["labels"] = label_loss(decided[:count], allowed + _SYMPTOMLESS * may_look_clean, weights)
        if self.guide and len(guided):
            losses |= self._guided(self.guide, *(x[guided] for x in (pixels, tokens, embedding, decided)))
        return losses | self.glanced(batch.pixels, embedding, maps, decided), batch, decided[:count]

    def glanced(self, pixels: Tensor, embedding: Tensor, maps: Tensor, decided: Tensor) -> dict[str, Tensor]:
        """Teach the glance to foretell what the full view says, so that it doubts where it may be wrong."""
        if not self.glance_px:
            return {}
        count = math.ceil(_GLANCED * len(pixels))
        pixels, embedding, maps, decided = (x[:count].detach() for x in (pixels, embedding, maps, decided))
        with self.run.autocast():
            own, own_maps = self.learner.features.resized(self.glance_px)(
                functional.interpolate(pixels, self.glance_px, mode="bilinear")
            )
        shares = functional.adaptive_avg_pool2d(maps[:, LEAF_SHARE:].float(), own_maps.shape[2]).clamp(0, 1)
        return {
            "glance": soft_label_loss(self.learner.decide(own), decided) / 2
            + feature_loss(own, embedding)
            + functional.binary_cross_entropy(own_maps[:, LEAF_SHARE:].float(), shares) / 2
        }

    def _guided(
        self, guide: Guide, pixels: Tensor, tokens: Tensor, embedding: Tensor, decided: Tensor
    ) -> dict[str, Tensor]:
        losses = {}
        pixels = functional.interpolate(pixels, guide.network.features.patch_px, mode="bicubic")
        with self.run.autocast():
            with torch.no_grad():
                known_tokens, known = guide.network.features.local(pixels)
                if guide.teaches_classes:
                    known, _ = guide.network.features.gather(known_tokens, known)
                    taught = guide.network.decide(known)
            losses["embedding"] = guide.anchor * feature_loss(self.imitate_embedding(embedding), known)
            known_tokens = regrid(known_tokens, math.isqrt(tokens.shape[1]))
            losses["tokens"] = guide.anchor * feature_loss(self.imitate_tokens(tokens), known_tokens)
        if guide.teaches_classes:
            losses["soft_labels"] = soft_label_loss(decided, taught) / 2
        return losses


def _blends(pixels: Tensor, guided: Tensor) -> Tensor:
    """Return guided views through each of which any other view shows, by up to a half."""
    chance = Chance(math.ceil(_BLENDED * len(pixels)), pixels.device)
    own, other = guided[chance.pick(torch.ones_like(guided))], chance.pick(pixels.new_ones(len(pixels)))
    return pixels[own].lerp(pixels[other], chance.uniform(0, 0.5, 1, 1, 1))
