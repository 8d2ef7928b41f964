"""Small untrained models and drawn photographs, for the tests of export and calibration."""

from dataclasses import replace
from functools import cache

import numpy as np

from leafscout.inference.model import Manifest, Thresholds
from leafscout.sources.drawn import draw_leaf
from testkit.media import write_picture
from testkit.needs import need_module

torch = need_module("torch")

LABELS = ("late_blight", "healthy", "early_blight")
"""Not in the order of their names."""
PATCH_PX = 64
TRANSFORMER = "vit_tiny_patch16_224"


@cache
def leaves():
    diseases = [None if label == "healthy" else label for label in LABELS]
    return [draw_leaf(disease, 120, seed).image_rgb for seed in range(3) for disease in diseases]


def write_leaves(folder):
    """Write class folders, and return their photographs."""
    from leafscout.datasets.sets import read_set

    for number, leaf in enumerate(leaves()):
        write_picture(folder / "train" / LABELS[number % len(LABELS)] / f"{number}.jpg", leaf)
    return read_set(folder)


def patches():
    return np.stack([leaf[20 : 20 + PATCH_PX, 20 : 20 + PATCH_PX] for leaf in leaves()])


def pixels():
    return torch.from_numpy(patches()).permute(0, 3, 1, 2).float()


def small_hybrid(backbone=TRANSFORMER, glance_px=None):
    """Return a model with the batch norms of a trained one, and loud channels in its layer norms."""
    from leafscout_network.hybrid import Hybrid

    torch.manual_seed(0)
    architecture = {"backbone": backbone, "patch_px": PATCH_PX, "scout_backbone": "test_resnet"}
    architecture |= {"blocks": 2} if backbone == TRANSFORMER else {}
    problems = ("late_blight", "early_blight")
    manifest = Manifest("small", LABELS, problems, PATCH_PX, 480, Thresholds(), architecture=architecture)
    hybrid = Hybrid(replace(manifest, glance_px=glance_px))
    with torch.no_grad():
        for module in hybrid.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.2, 1)
                module.bias.uniform_(0.5, 1.5)
            elif isinstance(module, torch.nn.LayerNorm):
                module.weight[:2] = 8
                module.bias.normal_(0, 0.3)
        hybrid.train().scout(pixels())
        hybrid.classifier(pixels())
    return hybrid.eval()
