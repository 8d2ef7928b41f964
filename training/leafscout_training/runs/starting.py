"""The model before its first step: new, or an old one with new labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from leafscout.core.arrays import Image
from leafscout.core.boxes import patch_around
from leafscout.core.images import cut_patch, size_of
from leafscout.datasets.photos import Photo
from leafscout.inference.model import FIRST_LABEL, Manifest
from leafscout.sources.pictures import load_picture
from leafscout_network.backbones import fetching
from leafscout_network.hybrid import Architecture, Classifier, Hybrid
from leafscout_training.corpus.entries import Entry

_CENTROID_PHOTOS = 32
_JITTER = 0.1
"""Parts a class's prototypes, which would otherwise all learn the same."""


def new_model(manifest: Manifest, pretrained: bool) -> Hybrid:
    """Start from timm's backbones."""
    architecture = Architecture(**manifest.architecture)
    with fetching(architecture.backbone, architecture.scout_backbone, remedy="use --from shipped"):
        return Hybrid(manifest, pretrained=pretrained)


def relabelled(old: Hybrid, manifest: Manifest, entries: Sequence[Entry]) -> Hybrid:
    """Return `old` with other labels. A known one keeps its prototypes; a new one starts at its centroid."""
    classifier, count = old.classifier, Architecture(**manifest.architecture).prototypes_per_class
    prototypes, offsets = classifier.prototypes.detach(), classifier.offsets.detach()
    photos = [entry.photo for entry in entries if entry.photo.split == "train"]
    by_class = [
        (prototypes[own], offsets[own]) for own in (classifier.classes == k for k in range(FIRST_LABEL))
    ]
    for label in manifest.labels:
        if label in old.manifest.labels:
            own = classifier.classes == FIRST_LABEL + old.manifest.labels.index(label)
            by_class.append((prototypes[own], offsets[own]))
        else:
            jitter = functional.normalize(torch.randn(count, prototypes.shape[1])) * _JITTER
            by_class.append((_centroid(classifier, label, photos) + jitter, offsets.median().repeat(count)))
    vectors, new_offsets = zip(*by_class, strict=True)
    classes = torch.repeat_interleave(torch.tensor([len(rows) for rows in vectors]))
    changed = {"prototypes": torch.cat(vectors), "offsets": torch.cat(new_offsets), "classes": classes}
    model = Hybrid(manifest, classes)
    model.load_state_dict(old.state_dict() | {f"classifier.{name}": value for name, value in changed.items()})
    return model


@torch.no_grad()
def _centroid(classifier: Classifier, label: str, photos: Sequence[Photo]) -> Tensor:
    showing = [photo for photo in photos if label in photo.labels]
    chosen = showing[:: len(showing) // _CENTROID_PHOTOS + 1]
    patches = np.stack([_patch(photo, label, classifier.features.patch_px) for photo in chosen])
    embeddings, _ = classifier.features(torch.from_numpy(patches).permute(0, 3, 1, 2).float())
    _, placed = classifier.head(embeddings, classifier.prototypes, classifier.offsets)
    return functional.normalize(placed.mean(0), dim=0)


def _patch(photo: Photo, label: str, patch_px: int) -> Image:
    image = load_picture(photo.path)
    size_wh = size_of(image)
    leaf = next((leaf for leaf in photo.leaves if leaf.label == label), None)
    box = patch_around(leaf.pixels(size_wh), size_wh) if leaf else (0, 0, *size_wh)
    return cut_patch(image, box, patch_px).copy()
