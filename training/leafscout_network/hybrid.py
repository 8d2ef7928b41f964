"""The whole model, and the checkpoint that carries it to `leafscout export`."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import safetensors
import safetensors.torch
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from leafscout.core.errors import ModelError
from leafscout.core.files import replacing
from leafscout.inference.model import FIRST_LABEL, Manifest, Prototypes
from leafscout_network.features import Features
from leafscout_network.head import Head
from leafscout_network.scout import Scout

Part: TypeAlias = Literal["preprocessing", "attention", "graph", "reweighting", "fusion"]


@dataclass(frozen=True)
class Architecture:
    """Any timm backbones; `without` leaves parts of the method out, for an ablation."""

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    patch_px: Annotated[int, Field(ge=32)] = 140
    blocks: PositiveInt | None = None
    """Keep only this many of a transformer's blocks."""
    merge_after: PositiveInt | None = None
    """The transformer's blocks after this many work on a quarter of the tokens."""
    scout_backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    prototypes_per_class: PositiveInt = 3
    without: tuple[Part, ...] = ()


class Classifier(nn.Module):
    """The second stage: from patches to a log-probability for each class number."""

    classes: Tensor

    def __init__(self, architecture: Architecture, classes: Tensor, pretrained: bool) -> None:
        """`classes` holds the class number of each prototype."""
        super().__init__()
        without = frozenset(architecture.without)
        self.features = Features(
            architecture.backbone, architecture.patch_px, pretrained, without, architecture.merge_after
        )
        if architecture.blocks:
            self.features.backbone.blocks = self.features.backbone.blocks[: architecture.blocks]
        if architecture.merge_after:
            self.features.check_merging(architecture.merge_after)
        self.head = Head(self.features.width, without)
        self.prototypes = nn.Parameter(torch.randn(len(classes), self.features.width) * 0.02)
        self.offsets = nn.Parameter(torch.zeros(len(classes)))
        self.register_buffer("classes", classes)
        self.class_count = int(classes.max()) + 1

    def decide(self, embedding: Tensor) -> Tensor:
        """Return log-probabilities. The head always works in float."""
        with torch.autocast(embedding.device.type, enabled=False):
            scores, _ = self.head(embedding.float(), self.prototypes, self.offsets)
            foreign = self.classes != torch.arange(self.class_count, device=scores.device)[:, None]
            decided: Tensor = scores.log_softmax(1)[:, None].masked_fill(foreign, -1e4).logsumexp(2)
        return decided

    def forward(self, pixels: Tensor) -> Tensor:
        return self.decide(self.features(pixels)[0])

    def prototype_arrays(self) -> Prototypes:
        """Return the prototypes as a model file holds them."""
        vectors = nn.functional.normalize(self.prototypes.detach(), dim=1)
        return Prototypes(
            vectors.cpu().numpy(), self.offsets.detach().cpu().numpy(), self.classes.cpu().numpy()
        )


def prototype_classes(label_count: int, architecture: Architecture) -> Tensor:
    """Return the class numbers of a new model's prototypes."""
    return torch.arange(FIRST_LABEL + label_count).repeat_interleave(architecture.prototypes_per_class)


class Hybrid(nn.Module):
    """Both stages, with the manifest that the model file will have."""

    def __init__(self, manifest: Manifest, classes: Tensor | None = None, pretrained: bool = False) -> None:
        super().__init__()
        self.manifest = manifest
        architecture = Architecture(**manifest.architecture)
        if classes is None:
            classes = prototype_classes(len(manifest.labels), architecture)
        self.scout = Scout(architecture.scout_backbone, pretrained)
        self.classifier = Classifier(architecture, classes, pretrained)


def save_checkpoint(model: Hybrid, path: Path) -> None:
    """Write the weights and the manifest as one safetensors file."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with replacing(path) as partial:
        safetensors.torch.save_file(
            tensors, partial, {"manifest": json.dumps(dataclasses.asdict(model.manifest))}
        )


def load_checkpoint(path: Path) -> Hybrid:
    """Read what `save_checkpoint` wrote, ready for inference."""
    try:
        with safetensors.safe_open(path, "pt") as stored:
            manifest = Manifest.from_json(json.loads(stored.metadata()["manifest"]))
        tensors = safetensors.torch.load_file(path)
    except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ModelError(
            f"{path} is not a checkpoint ({error}): name one that `leafscout train` wrote"
        ) from error
    model = Hybrid(manifest, tensors["classifier.classes"])
    model.load_state_dict(tensors)
    return model.eval()
