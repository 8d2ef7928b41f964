"""One loaded engine with its buffers, all allocated once."""

from typing import Any

from numpy.typing import NDArray

from leafscout.inference.engine import StageError
from leafscout.inference.tensorrt.device import Buffer, Gpu, logger_for
from leafscout.inference.tensorrt.graphs import Blueprint, Shape


class Runner:
    """Every method needs the GPU's context to be active. An input keeps its value until it is fed again."""

    def __init__(self, gpu: Gpu, blueprint: Blueprint, plan: bytes) -> None:
        self._gpu, self._blueprint = gpu, blueprint
        self.buffers: dict[str, Buffer] = {}
        self._outputs: dict[str, Shape] = {}
        self._engine: Any = None
        self._context: Any = None
        try:
            self._open(plan)
        except BaseException:
            self.close()
            raise

    def _open(self, plan: bytes) -> None:
        trt = self._gpu.trt
        self._engine = self._gpu.runtime.deserialize_cuda_engine(plan)
        self._require(self._engine is not None, "load")
        self._context = self._engine.create_execution_context()
        self._require(self._context is not None, "find memory for")
        for name, shapes in self._blueprint.profiles.items():
            self._require(self._context.set_input_shape(name, shapes[-1]), "size")
        for index in range(self._engine.num_io_tensors):
            name = self._engine.get_tensor_name(index)
            shape = tuple(self._context.get_tensor_shape(name))
            buffer = self.buffers[name] = Buffer(self._gpu, shape, self._dtype(name))
            self._require(self._context.set_tensor_address(name, buffer.address), "bind")
            if self._engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT:
                self._outputs[name] = shape

    def feed(self, name: str, array: NDArray[Any]) -> None:
        """Start uploading an input."""
        self.buffers[name].upload(array, self._gpu.stream)
        if name in self._blueprint.profiles:
            self._require(self._context.set_input_shape(name, array.shape), "size")
            self._outputs = {out: tuple(self._context.get_tensor_shape(out)) for out in self._outputs}

    def swap(self, name: str, filled: Buffer) -> Buffer:
        """Take an input from a buffer that holds it already, and return the one that this replaces."""
        self._gpu.stream.synchronize()
        self._require(self._context.set_tensor_address(name, filled.address), "bind")
        self.buffers[name], replaced = filled, self.buffers[name]
        return replaced

    def start(self) -> None:
        """Queue the engine and the download of its outputs, and return at once."""
        self._require(self._context.execute_async_v3(self._gpu.stream.handle), "run")
        for name, shape in self._outputs.items():
            self.buffers[name].download(shape)

    def finish(self) -> dict[str, NDArray[Any]]:
        """Wait for the outputs, and return copies. Other threads run meanwhile."""
        self._gpu.stream.synchronize()
        return {name: self.buffers[name].read(shape) for name, shape in self._outputs.items()}

    def close(self) -> None:
        """Free everything, the execution context before its engine."""
        self._gpu.stream.synchronize()
        self._context = None
        self._engine = None
        while self.buffers:
            self.buffers.popitem()[1].free()

    def _dtype(self, name: str) -> str:
        trt = self._gpu.trt
        names = {trt.float32: "float32", trt.uint8: "uint8"}
        return names[self._engine.get_tensor_dtype(name)]

    def _require(self, succeeded: bool, verb: str) -> None:
        if not succeeded:
            reason = logger_for(self._gpu.trt).reason()
            raise StageError(
                self._blueprint.stage, f"TensorRT cannot {verb} {self._blueprint.name} ({reason})"
            )
