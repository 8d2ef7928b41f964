"""Chooses the runtime. Nothing of the GPU's is imported unless it will be tried."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from leafscout.core.arrays import Floats, Image
from leafscout.core.board import is_jetson
from leafscout.core.boxes import Box, Size
from leafscout.core.errors import EngineError
from leafscout.inference.cpu import CpuEngine
from leafscout.inference.engine import Backend, Engine, EngineInfo, LookingAhead, PatchOutputs, Precision
from leafscout.inference.model import Model

_log = logging.getLogger(__name__)


def open_engine(model: Model, backend: Backend, precision: Precision) -> Engine:
    """Open the engine that `backend` names. `auto` is TensorRT on a Jetson, and the CPU elsewhere."""
    if backend == "cpu" or (backend == "auto" and not is_jetson()):
        return CpuEngine(model, precision)
    return _open_gpu(model, precision) if backend == "tensorrt" else _GpuOrElseCpu(model, precision)


def _open_gpu(model: Model, precision: Precision) -> Engine:
    from leafscout.inference.tensorrt.device import Gpu

    gpu = Gpu()

    from leafscout.inference.tensorrt.engine import TensorRtEngine

    return TensorRtEngine(model, precision, gpu)


class _GpuOrElseCpu:
    """Implements `Engine`. Engines are compiled at a camera's first frame, so the GPU may fail that late."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self._cpu = CpuEngine(model, precision)
        self._engine: Engine = self._cpu
        try:
            self._engine = _open_gpu(model, precision)
        except EngineError as error:
            self._fall_back(error)

    @property
    def info(self) -> EngineInfo:
        return self._engine.info

    def prepare(self, size_wh: Size, levels: Sequence[Size]) -> None:
        self._on_either(lambda: self._engine.prepare(size_wh, levels))

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        self._on_either(lambda: self._engine.load(image_rgb, levels))

    def scan(self, level: int, window: Box) -> Floats:
        return self._engine.scan(level, window)

    def classify(self, boxes: Sequence[Box]) -> PatchOutputs:
        return self._engine.classify(boxes)

    def glance(self, boxes: Sequence[Box]) -> PatchOutputs | None:
        return self._cpu.glance(boxes) if self._engine is self._cpu else None

    def look_ahead(self, upcoming: Callable[[], Image | None]) -> None:
        if isinstance(self._engine, LookingAhead):
            self._engine.look_ahead(upcoming)

    def close(self) -> None:
        self._engine.close()

    def _on_either(self, step: Callable[[], None]) -> None:
        try:
            step()
        except EngineError as error:
            with suppress(EngineError):
                self._engine.close()
            self._fall_back(error)
            step()

    def _fall_back(self, error: EngineError) -> None:
        self._engine = self._cpu
        self._cpu.info = dataclasses.replace(
            self._cpu.info, note=f"this Jetson is running on its CPU: {error}"
        )
        _log.warning("%s", self._cpu.info.note)
