"""The `int8-cpu` graph, written in ONNX Runtime's own integer operators.

TensorRT's Q/DQ graph is slower on a CPU than FP32, because its layers give float outputs. Here
convolutions hand uint8 to each other, with the ReLU in the range. A matrix product finds its input's
range as it runs, which is no slower than a stored range and is more exact.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper

from leafscout.inference.onnx_graph import RUNTIME_DOMAIN, Array, Graph, attributes
from leafscout_calibration.patterns import Attention, activated, attention_before, pixel_step
from leafscout_calibration.ranges import Grid, Histogram
from leafscout_export.layers import Layer, find_layers

_MOST_BIAS = 2**30
_RUN_PX = 4
"""So many pixels side by side make a multiple of four channels, which the fast convolution wants."""


class _Codes(NamedTuple):
    """A uint8 tensor and its grid's constants, in the order in which operators take them."""

    tensor: str
    scale: str
    zero: str


def ranged_tensors(graph: Graph) -> list[str]:
    """Return the tensors that need a stored range, in this variant or in the GPU's."""
    layers = find_layers(graph)
    names = [layer.node.input[0] for layer in layers]
    images = {activated(graph, layer.node) for layer in layers[1:] if layer.is_convolution}
    for node in graph.nodes:
        if node.op_type in ("Add", "Concat", "Resize", "MaxPool") and images.intersection(node.input):
            images.add(activated(graph, node))
    return list(dict.fromkeys([*names, activated(graph, layers[0].node), *sorted(images)]))


def cpu_variant(graph: Graph, seen: Mapping[str, Histogram], spared: Collection[str] = ()) -> Graph:
    """Return the CPU's INT8 graph. `spared` weights, and whatever has no integer operator, stay float."""
    return _Rewriter(graph.copy(), seen).rewrite(spared)


def open_sizes(graph: Graph, names: Collection[str]) -> None:
    """Let the features take a patch of any side, with other values for the constants that depend on it."""
    graph.tidy()
    graph.inputs = []
    graph.input("pixels", np.float32, ["patches", 3, "side", "side"])
    for name in sorted(graph.constants.keys() & set(names)):
        value = graph.constants[name]
        graph.input(name, value.dtype, [f"{name}.{axis}" for axis in range(value.ndim)])
    graph.outputs = [
        helper.make_tensor_value_info(out.name, TensorProto.FLOAT, None) for out in graph.outputs
    ]


def _over_runs(weight: Array, padding: int, stride: int) -> Array:
    """Return a kernel that slides over runs of pixels, with a copy of its outputs for each column."""
    outputs, colours, rows, width = weight.shape
    starts = -padding % _RUN_PX + np.arange(0, _RUN_PX, stride)
    runs = -(-(starts[-1] + width) // _RUN_PX)
    spread = np.zeros((len(starts), outputs, colours, rows, runs * _RUN_PX), weight.dtype)
    for column, start in enumerate(starts):
        spread[column, ..., start : start + width] = weight
    by_run = spread.reshape(-1, colours, rows, runs, _RUN_PX).transpose(0, 4, 1, 2, 3)
    return by_run.reshape(-1, _RUN_PX * colours, rows, runs)


class _Rewriter:
    """Each step replaces the producer of a float tensor, and leaves it to `tidy` to drop what is unused."""

    def __init__(self, graph: Graph, seen: Mapping[str, Histogram]) -> None:
        self._graph, self._seen = graph, seen
        self._codes: dict[str, _Codes] = {}

    def rewrite(self, spared: Collection[str]) -> Graph:
        graph, layers = self._graph, find_layers(self._graph)
        attentions = {found.source: found for layer in layers if (found := attention_before(graph, layer))}
        first, *layers = layers
        if step := pixel_step(graph, first):
            self._read_bytes(first, step)
        # A layer that gives the network's output stays float: logits need more than 256 levels.
        outputs = {output.name for output in graph.outputs}
        by_node = {
            layer.node.name: layer
            for layer in layers
            if layer.node.output[0] not in outputs and layer.weight not in spared
        }
        for node in list(graph.nodes):
            if (layer := by_node.get(node.name)) is None:
                self._between_layers(node)
            elif layer.is_convolution:
                self._convolution(layer)
            else:
                self._product(layer, attentions)
        return graph

    def _read_bytes(self, first: Layer, step: float) -> None:
        """Take the picture as OpenCV holds it, in runs of pixels. A run gives several columns of output."""
        graph, name, settings = self._graph, first.weight, attributes(first.node)
        graph.inputs = []
        graph.input("pixels", np.uint8, [1, "height", "runs", 3 * _RUN_PX])
        planes = graph.add("Transpose", ["pixels"], "planes", perm=[0, 3, 1, 2])  # The runtime cancels these.
        source = _Codes(planes, *self._grid(first.node.input[0], Grid(step, 128)))
        (top, left, bottom, _), (down, across) = settings["pads"], settings["strides"]
        values = _over_runs(graph.constants[f"{name}.int8"], left, across)
        before = -(-left // _RUN_PX)
        pads = [top, before, bottom, values.shape[3] - 1 - before]
        inputs, grid = self._inputs(first, source, graph.constant(f"{name}.runs", values), _RUN_PX // across)
        runs = graph.add("QLinearConv", inputs, f"{name}.by_runs", pads=pads, strides=[down, 1])
        runs = graph.add("Transpose", [runs], f"{name}.rows", perm=[0, 2, 3, 1])
        shape = np.array([0, 0, -1, len(values) * across // _RUN_PX], np.int64)
        columns = graph.add("Reshape", [runs, shape], f"{name}.columns")
        output = activated(graph, first.node)
        self._give(output, graph.add("Transpose", [columns], f"{output}.codes", perm=[0, 3, 1, 2]), grid)

    def _convolution(self, layer: Layer) -> None:
        graph, output = self._graph, activated(self._graph, layer.node)
        inputs, grid = self._inputs(layer, self._quantised(layer.node.input[0]), f"{layer.weight}.int8")
        self._give(
            output, graph.add("QLinearConv", inputs, f"{output}.codes", **attributes(layer.node)), grid
        )

    def _inputs(
        self, layer: Layer, source: _Codes, values: str, copies: int = 1
    ) -> tuple[list[str | Array], tuple[str, str]]:
        """Return an integer convolution's inputs, and its output's grid."""
        graph, output = self._graph, activated(self._graph, layer.node)
        scales = np.tile(graph.constants[f"{layer.weight}.scale"].ravel(), copies)
        steps = scales.astype(np.float64) * graph.constants[source.scale]
        bias = np.rint(np.tile(self._bias(layer), copies) / steps)
        # A channel with next to no weights gives its bias, which must still fit in 32 bits.
        widened = np.maximum(np.abs(bias) / _MOST_BIAS, 1)
        weight = values, (scales * widened).astype(np.float32), graph.constant("zero", np.int8(0))
        grid = self._grid(output, self._seen[output].unsigned())
        return [*source, *weight, *grid, (bias / widened).astype(np.int32)], grid

    def _between_layers(self, node: NodeProto) -> None:
        graph, known = self._graph, [self._codes[name] for name in node.input if name in self._codes]
        settings, output = attributes(node), node.output[0]
        if node.op_type in ("Add", "Concat") and len(known) == len(node.input):
            output = activated(graph, node)
            grid, sources = self._grid(output, self._seen[output].unsigned()), [n for k in known for n in k]
            inputs = [*sources, *grid] if node.op_type == "Add" else [*grid, *sources]
            operator, settings = f"QLinear{node.op_type}", settings | {"domain": RUNTIME_DOMAIN}
            self._give(output, graph.add(operator, inputs, f"{output}.codes", **settings), grid)
        elif known and (
            node.op_type == "MaxPool" or (node.op_type, settings.get("mode")) == ("Resize", b"nearest")
        ):
            codes = graph.add(node.op_type, [known[0].tensor, *node.input[1:]], f"{output}.codes", **settings)
            self._give(output, codes, known[0][1:])

    def _product(self, layer: Layer, attentions: Mapping[str, Attention]) -> None:
        graph, last, bias = self._graph, layer.node, self._bias(layer)
        source, values, scales = last.input[0], f"{layer.weight}.int8", f"{layer.weight}.scale"
        if layer.bias(graph):
            last = graph.consumers(last.output[0])[0]
        if attention := attentions.get(last.output[0]):
            self._attention(layer, attention)
            return
        inputs: list[str | Array] = [source, values, scales, "", layer.bias(graph) or bias]
        gain = graph.operand(scaling := graph.follower(last, "Mul"))
        if scaling and gain is not None and gain.shape == bias.shape:  # A transformer's layer scale.
            last, inputs[2], inputs[4] = scaling, graph.constants[scales] * gain, bias * gain
        graph.replace("DynamicQuantizeMatMul", inputs, last.output[0], domain=RUNTIME_DOMAIN)

    def _attention(self, layer: Layer, attention: Attention) -> None:
        graph, source, output = self._graph, layer.node.input[0], attention.output
        scales, bias = graph.constants[f"{layer.weight}.scale"], self._bias(layer)
        # The output is a weighted mean of the values, so they can take its equalisation factors.
        equalisation = next((node for node in graph.consumers(output) if node.op_type == "Mul"), None)
        if equalisation and (factors := graph.operand(equalisation)) is not None:
            gain = np.pad(factors, (2 * len(factors), 0), constant_values=1)
            scales, bias, output = scales * gain, bias * gain, equalisation.output[0]
        codes = [f"{source}.{part}" for part in _Codes._fields]
        graph.nodes.append(helper.make_node("DynamicQuantizeLinear", [source], codes, codes[0]))
        inputs: list[str | Array] = [codes[0], f"{layer.weight}.int8", bias, codes[1], scales, "", codes[2]]
        graph.replace("QAttention", inputs, output, domain=RUNTIME_DOMAIN, num_heads=attention.heads)

    def _bias(self, layer: Layer) -> Array:
        name, outputs = layer.bias(self._graph), self._graph.constants[f"{layer.weight}.scale"].size
        return self._graph.constants[name] if name else np.zeros(outputs, np.float32)

    def _grid(self, tensor: str, grid: Grid) -> tuple[str, str]:
        scale = self._graph.constant(f"{tensor}.step", np.float32(grid.scale))
        return scale, self._graph.constant(f"{tensor}.zero", np.uint8(grid.zero))

    def _quantised(self, tensor: str) -> _Codes:
        if tensor not in self._codes:
            grid = self._grid(tensor, self._seen[tensor].unsigned())
            self._codes[tensor] = _Codes(
                self._graph.add("QuantizeLinear", [tensor, *grid], f"{tensor}.codes"), *grid
            )
        return self._codes[tensor]

    def _give(self, tensor: str, codes: str, grid: tuple[str, str]) -> None:
        self._codes[tensor] = _Codes(codes, *grid)
        self._graph.replace("DequantizeLinear", self._codes[tensor], tensor)
