"""From the PyTorch modules to float ONNX graphs."""

import copy
import io
import warnings

import numpy as np
import torch
from timm.layers.attention import Attention
from torch import Tensor, nn

from leafscout.core.errors import ModelError
from leafscout.inference.levels import ALIGN_PX
from leafscout.inference.model import Network
from leafscout.inference.onnx_graph import OPSET, Array, Graph
from leafscout_network.features import Features
from leafscout_network.hybrid import Hybrid


def trace(hybrid: Hybrid) -> dict[Network, Graph]:
    """Trace a model that is on the CPU and in evaluation mode. Batch norms are folded in."""
    try:
        return _trace_networks(hybrid)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error).splitlines()[0]
        raise ModelError(f"the model has no ONNX form ({reason}): train with another backbone") from error


def _trace_networks(hybrid: Hybrid) -> dict[Network, Graph]:
    classifier = hybrid.classifier
    prototypes = classifier.prototypes.detach()
    return {
        "scout": _trace(
            hybrid.scout,
            {"pixels": torch.zeros(1, 3, 2 * ALIGN_PX, 3 * ALIGN_PX)},
            {"pixels": {2: "height", 3: "width"}, "cells": {2: "rows", 3: "columns"}},
        ),
        "features": _trace_features(classifier.features),
        "head": _trace(
            classifier.head,
            {"embedding": prototypes[:2], "prototypes": prototypes, "offsets": classifier.offsets.detach()},
            {
                "embedding": {0: "patches"},
                "prototypes": {0: "prototypes"},
                "offsets": {0: "prototypes"},
                "scores": {0: "patches", 1: "prototypes"},
                "placed": {0: "patches"},
            },
        ),
    }


def glance_constants(hybrid: Hybrid, features: Graph, side_px: int) -> dict[str, Array]:
    """Return the constants that must be replaced for a graph, as it was traced, to take another side."""
    other = _trace_features(hybrid.classifier.features.resized(side_px))
    if [node.op_type for node in features.nodes] != [node.op_type for node in other.nodes]:
        raise ModelError(f"the backbone works otherwise at {side_px} px", "train with no `glance_px`")
    return {
        name: other.constants[twin]
        for nodes in zip(features.nodes, other.nodes, strict=True)
        for name, twin in zip(*(node.input for node in nodes), strict=True)
        if name in features.constants and not np.array_equal(features.constants[name], other.constants[twin])
    }


def _trace_features(features: Features) -> Graph:
    return _trace(
        _with_plain_attention(features),
        {"pixels": torch.zeros(2, 3, features.patch_px, features.patch_px)},
        {name: {0: "patches"} for name in ("pixels", "embedding", "maps")},
    )


def _trace(module: nn.Module, examples: dict[str, Tensor], axes: dict[str, dict[int, str]]) -> Graph:
    written = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of each size that it takes as fixed. The parity check is what finds a wrong one.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(examples.values()),
            written,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=[name for name in axes if name not in examples],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,  # The newer exporter starts at opset 18.
        )
    graph = Graph.parse(written.getvalue())
    graph.unshare()
    graph.tidy()
    return graph


class _PlainAttention(nn.Module):
    """timm's attention with a fixed number of tokens, which traces to a quarter of the nodes."""

    def __init__(self, original: Attention) -> None:
        super().__init__()
        self.qkv, self.proj = original.qkv, original.proj
        self.heads, self.head_width = original.num_heads, original.head_dim

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        count = int(tokens.shape[1])
        query, key, value = (
            part.reshape(-1, count, self.heads, self.head_width).transpose(1, 2)
            for part in self.qkv(tokens).split(self.heads * self.head_width, 2)
        )
        mixed = ((query * self.head_width**-0.5) @ key.transpose(2, 3)).softmax(3) @ value
        projected: Tensor = self.proj(mixed.transpose(1, 2).reshape(-1, count, self.heads * self.head_width))
        return projected


def _with_plain_attention(module: nn.Module) -> nn.Module:
    module = copy.deepcopy(module)
    for name, part in list(module.named_modules()):
        if type(part) is Attention and _is_plain(part):
            module.set_submodule(name, _PlainAttention(part).eval())
    return module


def _is_plain(attention: Attention) -> bool:
    extras = {name for name, part in attention.named_children() if next(part.parameters(), None) is not None}
    return extras == {"qkv", "proj"} and isinstance(attention.q_norm, nn.Identity)
