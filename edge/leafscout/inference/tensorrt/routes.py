"""The two ways that a picture takes through the GPU. Every method needs its context to be active."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size
from leafscout.core.images import cut_patch, shrink
from leafscout.inference.engine import PatchOutputs
from leafscout.inference.levels import CELL_PX
from leafscout.inference.model import Model
from leafscout.inference.tensorrt.device import Buffer, Gpu
from leafscout.inference.tensorrt.graphs import BATCH, Blueprint, cells_shape
from leafscout.inference.tensorrt.runner import Runner


class Route(ABC):
    """A scout and a classifier, with the `load`, `scan` and `classify` of `Engine`."""

    _image: Image
    meanwhile: Callable[[], None] | None = None
    """What the host does before it waits for the GPU."""

    def __init__(
        self, gpu: Gpu, model: Model, blueprints: Sequence[Blueprint], plans: Sequence[bytes]
    ) -> None:
        self._gpu, self._patch_px = gpu, model.manifest.patch_px
        self._scout = Runner(gpu, blueprints[0], plans[0])
        try:
            self._classifier = Runner(gpu, blueprints[1], plans[1])
        except BaseException:
            self._scout.close()
            raise
        self._classifier.feed("prototypes", model.prototypes.vectors)
        self._classifier.feed("offsets", model.prototypes.offsets)

    @abstractmethod
    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None: ...

    @abstractmethod
    def scan(self, level: int, window: Box) -> Floats: ...

    def classify(self, boxes: Sequence[Box]) -> PatchOutputs:
        """The host cuts each batch of patches while the GPU classifies the one before."""
        batches = []
        for first in range(0, len(boxes), BATCH):
            patches = [cut_patch(self._image, box, self._patch_px) for box in boxes[first : first + BATCH]]
            if first:
                batches.append(self._classifier.finish())
            self._classifier.feed("patches", np.stack(patches + patches[:1] * (BATCH - len(patches))))
            self._classifier.start()
        batches.append(self._finish(self._classifier))
        return PatchOutputs(**{k: np.concatenate([b[k] for b in batches])[: len(boxes)] for k in batches[0]})

    def close(self) -> None:
        self._classifier.close()
        self._scout.close()

    def _finish(self, runner: Runner) -> dict[str, Floats]:
        if self.meanwhile:
            self.meanwhile()
        return runner.finish()


class CameraRoute(Route):
    """The frame goes up once, and the GPU shrinks it and scans it."""

    _spare: Buffer | None = None
    _staged: Image | None = None

    def stage(self, image_rgb: Image) -> None:
        """Start uploading a frame that will be loaded soon, beside the work on the present one."""
        if image_rgb is not self._staged:
            self._spare = self._spare or Buffer(self._gpu, image_rgb.shape, np.uint8)
            self._spare.upload(image_rgb, self._gpu.side_stream)
            self._staged = image_rgb

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        self._image, self._levels = image_rgb, levels
        self._cells: list[Floats] = []
        if self._spare and image_rgb is self._staged:
            self._gpu.side_stream.synchronize()
            self._spare, self._staged = self._scout.swap("frame", self._spare), None
        else:
            self._scout.feed("frame", image_rgb)
        self._scout.start()

    def scan(self, level: int, window: Box) -> Floats:
        if not self._cells:
            shapes = [cells_shape(level_wh) for level_wh in self._levels]
            parts = np.split(
                self._finish(self._scout)["cells"][0], np.cumsum([math.prod(s) for s in shapes[:-1]])
            )
            self._cells = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        x0, y0, x1, y1 = (edge // CELL_PX for edge in window)
        return self._cells[level][:, y0:y1, x0:x1].copy()

    def close(self) -> None:
        if self._spare:
            self._gpu.side_stream.synchronize()
            self._gpu.stream.synchronize()
            self._spare.free()
        super().close()


class StillsRoute(Route):
    """The host shrinks, as for the CPU, so the GPU's memory does not grow with the picture."""

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        self._image = image_rgb
        self._levels = list(itertools.accumulate(levels, shrink, initial=image_rgb))[1:]

    def scan(self, level: int, window: Box) -> Floats:
        x0, y0, x1, y1 = window
        self._scout.feed("window", self._levels[level][None, y0:y1, x0:x1])
        self._scout.start()
        cells: Floats = self._finish(self._scout)["cells"][0]
        return cells
