"""The GPU as pycuda and TensorRT present it: one context, one stream, and pinned buffers."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leafscout.core.errors import EngineError

_log = logging.getLogger(__name__)

OLDEST_TENSORRT = (8, 6)


class Gpu:
    """Nothing that lives on the GPU may be made, used or dropped outside `active`."""

    def __init__(self, otherwise: str = "choose --backend cpu") -> None:
        """`otherwise` is what an error tells a user who has no GPU to do."""
        self.trt = _imported("tensorrt", otherwise)
        self.cuda = _imported("pycuda.driver", otherwise)
        if tuple(map(int, self.trt.__version__.split(".")[:2])) < OLDEST_TENSORRT:
            raise EngineError(f"TensorRT {self.trt.__version__} is too old", "install JetPack 6 or newer")
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            # TensorRT works in the primary context. `pycuda.autoinit` would make a second one.
            self._context = device.retain_primary_context()
        except self.cuda.Error as error:
            raise EngineError(
                f"CUDA finds no GPU that it can use ({_first_line(error)})",
                f"check that this user is in the groups video and render, or {otherwise}",
            ) from error
        self.memory_bytes: int = device.total_memory()
        driver = self.cuda.get_driver_version()
        self.cuda_version = f"{driver // 1000}.{driver % 1000 // 10}"
        self.name = "{} (sm_{}{})".format(device.name(), *device.compute_capability())
        self.identity = f"{self.name}, TensorRT {self.trt.__version__}, CUDA {self.cuda_version}"

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make the context current in this thread, whichever thread that is."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.cuda.Error as error:
            raise EngineError(f"the GPU failed ({_first_line(error)}): run `leafscout doctor`") from error

    @cached_property
    def stream(self) -> Any:
        """Carries the copies and the engine runs of the present frame, in order."""
        return self.cuda.Stream()

    @cached_property
    def side_stream(self) -> Any:
        """Carries the next frame up while `stream` works on this one."""
        return self.cuda.Stream()

    @cached_property
    def runtime(self) -> Any:
        """Must outlive the engines that it loads."""
        return self.trt.Runtime(logger_for(self.trt))

    def release(self) -> None:
        """Drop the streams and the runtime, once every runner is closed."""
        for name in ("runtime", "stream", "side_stream"):
            vars(self).pop(name, None)


class Buffer:
    """Device memory with a pinned twin on the host. Smaller arrays use the start of both."""

    def __init__(self, gpu: Gpu, shape: Sequence[int], dtype: DTypeLike) -> None:
        self._gpu = gpu
        self._host: NDArray[Any] = gpu.cuda.pagelocked_empty(math.prod(shape), dtype)
        self._device = gpu.cuda.mem_alloc(self._host.nbytes)
        self.address = int(self._device)

    def upload(self, array: NDArray[Any], stream: Any) -> None:
        """Start copying an array to the device. The caller may change it at once."""
        stream.synchronize()  # An earlier upload may still be reading the pinned memory.
        pinned = self._host[: array.size]
        pinned.reshape(array.shape)[...] = array
        self._gpu.cuda.memcpy_htod_async(self._device, pinned, stream)

    def download(self, shape: Sequence[int]) -> None:
        """Start copying to the host."""
        self._gpu.cuda.memcpy_dtoh_async(self._host[: math.prod(shape)], self._device, self._gpu.stream)

    def read(self, shape: Sequence[int]) -> NDArray[Any]:
        """Return a copy of what was downloaded. The stream must have been synchronised."""
        return self._host[: math.prod(shape)].reshape(shape).copy()

    def free(self) -> None:
        """Give back both memories."""
        self._device.free()
        self._host = np.empty(0)


@cache
def logger_for(trt: ModuleType) -> Any:
    """Return the process's one TensorRT logger. Its `reason()` says why the last call failed."""

    class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._error = ""

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self._error = self._error or message
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                _log.debug("TensorRT: %s", message)

        def reason(self) -> str:
            error, self._error = self._error, ""
            return _first_line(error) or "it gave no reason"

    return Logger()


def _imported(name: str, otherwise: str) -> Any:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise EngineError(
            f"the TensorRT backend needs an NVIDIA GPU and {name} ({_first_line(error)})",
            f"on a Jetson run systemd/install.sh, or {otherwise}",
        ) from error


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]
