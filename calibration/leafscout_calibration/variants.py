"""One network's FP16 and INT8 graphs, as members of a model file."""

from collections.abc import Sequence

import numpy as np

from leafscout.core.arrays import Image
from leafscout.inference.model import GLANCE, Model, Network, Variant
from leafscout.inference.onnx_graph import Graph
from leafscout_calibration.cpu_variant import cpu_variant, open_sizes, ranged_tensors
from leafscout_calibration.gpu_variants import GpuVariants
from leafscout_calibration.half import backbone_nodes, float_tensors
from leafscout_calibration.ranges import measure
from leafscout_export.observing import observe

_PEAK_PICTURES = 6


class Variants:
    """Measures a network once, on pictures like those that it will meet, and then writes any variant."""

    def __init__(self, model: Model, network: Network, images: Sequence[Image]) -> None:
        self._network, self._graph = network, Graph.parse(model.graph(network, "fp32"))
        glances = network == "features" and model.manifest.glance_px
        self._sizes = model.arrays(GLANCE) if glances else None
        self._seen = measure(self._graph, ranged_tensors(self._graph), images)
        self._gpu = GpuVariants(self._graph, self._seen, _peaks(self._graph, images[:_PEAK_PICTURES]))

    def part(self, variant: Variant, spared_share: float = 0.0) -> dict[str, bytes]:
        """Return one graph under its name. In INT8, that share of the layers, the noisiest, stays float."""
        ranked = self._gpu.noisiest_first
        spared = ranked[: round(spared_share * len(ranked))]
        if variant == "int8-cpu":
            graph = cpu_variant(self._graph, self._seen, spared)
            if self._sizes is not None:
                open_sizes(graph, self._sizes)
        else:
            graph = self._gpu.int8(spared) if variant == "int8" else self._gpu.fp16()
        return {f"{self._network}.{variant}.onnx": graph.serialise(without=self._graph.constants)}


def _peaks(graph: Graph, images: Sequence[Image]) -> dict[str, float]:
    """Return the largest value seen in each tensor that FP16 might hold."""
    names, floats = backbone_nodes(graph), float_tensors(graph)
    tensors = [name for node in graph.nodes if node.name in names for name in node.output if name in floats]
    peaks = dict.fromkeys(tensors, 0.0)
    for found in observe(graph, tensors, images):
        peaks = {name: max(peak, float(np.abs(found[name]).max())) for name, peak in peaks.items()}
    return peaks
