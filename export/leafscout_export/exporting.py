"""From a PyTorch model to a model file with FP32 graphs."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence

from leafscout.core.errors import ModelError
from leafscout.datasets.photos import Photo
from leafscout.inference.detector import Detector
from leafscout.inference.model import GLANCE, Model, Network, pack_arrays
from leafscout.inference.onnx_graph import Graph, serialise_constants
from leafscout.inference.selfcheck import with_references
from leafscout_export.equalisation import equalise
from leafscout_export.layers import pack
from leafscout_export.parity import onnx_outputs, pytorch_outputs, require_parity
from leafscout_export.remembering import remember
from leafscout_export.restore import STATE, link_weights, pack_state
from leafscout_export.samples import load_samples, network_inputs, spread
from leafscout_export.tracing import glance_constants, trace
from leafscout_network.hybrid import Hybrid

_EQUALISATION_PHOTOS, _PARITY_PHOTOS = 60, 12
_TRACED_LIMIT, _PACKED_LIMIT = 0.001, 0.2


def export(hybrid: Hybrid, photos: Sequence[Photo]) -> Model:
    """Return the model file's content, or raise `ModelError` if it does not answer as PyTorch does.

    The graphs are compared twice: to rounding while their weights are still float, and more loosely
    once they are stored as INT8. The second errors are kept in the manifest, as `figures["export"]`.
    """
    hybrid = copy.deepcopy(hybrid).cpu().float().eval()
    manifest = hybrid.manifest
    samples = load_samples(spread(photos)[: _EQUALISATION_PHOTOS + _PARITY_PHOTOS], manifest.patch_px)
    inputs = network_inputs(samples[:_EQUALISATION_PHOTOS], manifest)
    checked = network_inputs(samples[-_PARITY_PHOTOS:], manifest)
    expected = pytorch_outputs(hybrid, checked)

    graphs = trace(hybrid)
    remedy = "train again if its weights are not finite, or choose another backbone"
    require_parity(onnx_outputs(_assemble(hybrid, graphs), checked), expected, _TRACED_LIMIT, remedy)

    parts = {}
    if manifest.glance_px:
        parts[f"{GLANCE}.npz"] = pack_arrays(glance_constants(hybrid, graphs["features"], manifest.glance_px))
    links = link_weights(hybrid, graphs["features"])
    factors = {network: equalise(graphs[network], images) for network, images in inputs.items()}
    for network in inputs:
        pack(graphs[network])
    model = _assemble(hybrid, graphs)
    remedy = "its weights do not survive INT8, so choose another backbone"
    errors = require_parity(onnx_outputs(model, checked), expected, _PACKED_LIMIT, remedy)

    figures = {**manifest.figures, "export": {name: round(error, 4) for name, error in errors.items()}}
    parts |= {**model.parts, f"{STATE}.npz": pack_state(hybrid, links, factors["features"])}
    model = Model(dataclasses.replace(manifest, figures=figures), model.prototypes, parts)
    return with_references(remember(Detector(model, backend="cpu", precision="fp32"), photos))


def _assemble(hybrid: Hybrid, graphs: Mapping[Network, Graph]) -> Model:
    parts = {}
    for network, graph in graphs.items():
        parts[f"{network}.fp32.onnx"] = graph.serialise(without=graph.constants)
        parts[f"{network}.weights"] = serialise_constants(graph.constants)
    try:
        return Model(hybrid.manifest, hybrid.classifier.prototype_arrays(), parts)
    except ValueError as error:
        raise ModelError(f"the checkpoint is inconsistent ({error}): train it again") from error
