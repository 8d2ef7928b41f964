"""The peers in TensorRT, given FP16 and INT8 by the same rules as our own networks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.speed.peers import Peer, Peers
from benchmarks.speed.timing import median_of
from leafscout.inference.engine import Precision
from leafscout.inference.onnx_graph import Graph
from leafscout.inference.tensorrt.cache import EngineCache
from leafscout.inference.tensorrt.compiler import compile_graph
from leafscout.inference.tensorrt.device import Gpu
from leafscout.inference.tensorrt.graphs import Blueprint
from leafscout.inference.tensorrt.runner import Runner
from leafscout_calibration.gpu_variants import GpuVariants
from leafscout_calibration.ranges import Histogram
from leafscout_export.layers import find_layers, pack

_ANY_RANGE = Histogram(np.array([-8.0, 8.0]), np.ones(2))
"""An engine's speed does not depend on its ranges."""


def blueprint_of(path: Path, precision: Precision) -> Blueprint:
    """Return a peer's graph at one precision."""
    graph = Graph.parse(path.read_bytes())
    if precision != "fp32":
        pack(graph)
        variants = GpuVariants(graph, {layer.node.input[0]: _ANY_RANGE for layer in find_layers(graph)}, {})
        graph = variants.int8() if precision == "int8" else variants.fp16()
    return Blueprint(f"{path.stem}-{precision}", str(path), graph.folded().model)


@contextmanager
def gpu_peers(folder: Path) -> Iterator[Peers]:
    """Compile the peers once, and time each network with its input already on the GPU."""
    gpu = Gpu()
    cache = EngineCache(gpu.identity)

    def open_peer(name: str, file: str, precision: Precision) -> Peer:
        blueprint = blueprint_of(folder / file, precision)
        if (plan := cache.read("engine", blueprint.name, blueprint.key)) is None:
            plan = compile_graph(gpu.trt, blueprint, precision, b"", gpu.memory_bytes // 4).plan
            cache.write("engine", blueprint.name, blueprint.key, plan)
        runner = Runner(gpu, blueprint, plan)
        stack.callback(runner.close)
        timer = median_of(lambda _: (runner.start(), runner.finish()), range(50))
        return Peer(f"{name}, TensorRT {precision.upper()}", timer)

    with gpu.active(), ExitStack() as stack:
        stack.callback(gpu.release)
        yield Peers(
            open_peer("YOLO26n's network, 640x640", "yolo26n-640.onnx", "fp16"),
            open_peer(f"YOLO26n's network, {folder.name}", "yolo26n-level.onnx", "int8"),
            open_peer("YOLO26n-cls, 224x224", "yolo26n-cls.onnx", "fp16"),
            open_peer("ResNet-50, 224x224", "resnet50.onnx", "fp32"),
            open_peer(f"ResNet-50, {folder.name}", "resnet50-level.onnx", "fp32"),
        )
