"""Count the operations and bytes of the GPU's graphs, beside those of any other ONNX files.

python -m benchmarks.graph_cost [yolo26n.onnx ...]
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from leafscout.commands.options import frame_size
from leafscout.core.images import FULL_HD_WH
from leafscout.inference.cpu import session_options, start_session
from leafscout.inference.levels import plan_levels
from leafscout.inference.model import load_model
from leafscout.inference.tensorrt.graphs import BATCH, camera_blueprints

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_VIEWS = {"Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
_ELEMENTWISE = {"Add", "Cast", "Clip", "Div", "Erf", "Floor", "Mul", "Relu", "Sigmoid", "Sub", "Tanh"}


@dataclass(frozen=True)
class Cost:
    """The work of one run, at the graph's own types."""

    macs: int
    """Multiply-accumulates in convolutions and matrix products."""
    bytes_moved: int
    """Every operator reads its inputs and weights, and writes its outputs: a ceiling, with nothing fused."""
    bytes_fused: int
    """The same if each elementwise operator is fused into its neighbour, as TensorRT mostly does."""


def graph_cost(model: onnx.ModelProto, prefix: str = "") -> Cost:
    """Count a float graph of fixed shapes, or the nodes whose names begin so. It is run once, on zeros."""
    tensors = _tensors(model)
    constants = {tensor.name for tensor in model.graph.initializer}
    macs = moved = fused = 0
    for node in model.graph.node:
        if constants.issuperset(filter(None, node.input)):
            constants.update(node.output)
        elif node.op_type not in _VIEWS and node.name.startswith(prefix):
            inputs, outputs = (
                [tensors[name] for name in names if name] for names in (node.input, node.output)
            )
            if node.op_type == "Gather":  # It reads only what it picks.
                inputs[0] = outputs[0]
            traffic = sum(math.prod(shape) * item_bytes for shape, item_bytes in inputs + outputs)
            moved += traffic
            fused += traffic * (node.op_type not in _ELEMENTWISE)
            if node.op_type in _PRODUCTS:
                macs += _macs(node, inputs[0][0], inputs[1][0], outputs[0][0])
    return Cost(macs, moved, fused)


def _macs(
    node: onnx.NodeProto, first: tuple[int, ...], second: tuple[int, ...], output: tuple[int, ...]
) -> int:
    if node.op_type == "Conv":
        return math.prod(output) * math.prod(second[1:])
    if node.op_type == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    if node.op_type == "Gemm":
        return math.prod(first) * output[1]
    return math.prod(output) * first[-1]


def _tensors(model: onnx.ModelProto) -> dict[str, tuple[tuple[int, ...], int]]:
    """Return each tensor's shape, and the bytes of one element."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    graph = probe.graph
    known = {
        tensor.name: (tuple(tensor.dims), helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)
        for tensor in graph.initializer
    }
    feed = {
        tensor.name: np.zeros(
            [dimension.dim_value or 1 for dimension in tensor.type.tensor_type.shape.dim],
            helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type),
        )
        for tensor in graph.input
        if tensor.name not in known
    }
    names = [name for node in graph.node for name in node.output if name]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = session_options()
    options.graph_optimization_level = type(options.graph_optimization_level).ORT_DISABLE_ALL
    arrays = feed | dict(
        zip(names, start_session(probe.SerializeToString(), options).run(names, feed), strict=True)
    )
    return known | {name: (array.shape, array.itemsize) for name, array in arrays.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("others", nargs="*", type=Path, metavar="ONNX", help="FP32 graphs to put beside ours")
    parser.add_argument("--size", type=frame_size, default=FULL_HD_WH, metavar="WxH")
    args = parser.parse_args()
    model = load_model()
    scan, classify = camera_blueprints(
        model, "fp32", args.size, plan_levels(args.size, model.manifest.leaf_px)
    )
    costs = {
        scan.name: graph_cost(scan.compose()),
        "of which the scout": graph_cost(scan.compose(), "scout"),
        f"{classify.name}, {BATCH} patches": graph_cost(classify.compose()),
    }
    print("| graph | GMAC | MB moved, unfused | MB moved, fused |\n|---|---|---|---|")
    for name, cost in (costs | {path.name: graph_cost(onnx.load(path)) for path in args.others}).items():
        megabytes = f"{cost.bytes_moved / 1e6:.0f} | {cost.bytes_fused / 1e6:.0f}"
        print(f"| {name} | {cost.macs / 1e9:.2f} | {megabytes} |")


if __name__ == "__main__":
    main()
