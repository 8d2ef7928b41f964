"""The graphs that TensorRT compiles: a scout for each camera, one that stills share, and the classifier.

Every graph takes uint8 RGB pixels, channels last, and gives float32.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import onnx

from leafscout.core.boxes import Size
from leafscout.core.images import halvings
from leafscout.inference.engine import REACH, Precision, Stage
from leafscout.inference.levels import ALIGN_PX, CELL_PX
from leafscout.inference.model import Model
from leafscout.inference.onnx_graph import Graph
from leafscout.inference.windows import LONGEST_WINDOW_PX

Shape: TypeAlias = tuple[int, ...]

BATCH = 4
"""Patches in one run of the classifier."""

HEAD_PREFIX = "head/"
"""Starts the name of each layer that must stay in FP32."""

LARGEST_CAMERA_PIXELS = 4096 * 3072

_WINDOW_PROFILE = tuple((1, h, w, 3) for w, h in ((ALIGN_PX,) * 2, (768, 576), (LONGEST_WINDOW_PX,) * 2))


@dataclass(frozen=True)
class Blueprint:
    """A graph that is composed only if no engine is cached for it."""

    name: str
    key: str
    """A hash of everything that goes into the graph."""
    compose: Callable[[], onnx.ModelProto]
    profiles: Mapping[str, Sequence[Shape]] = field(default_factory=dict)
    """The least, usual and largest shape of each input whose shape varies."""

    @property
    def stage(self) -> Stage:
        """Which network it holds."""
        return "scout" if self.name.startswith("scan") else "classifier"


def suits_camera(size_wh: Size, patch_px: int) -> bool:
    """Say whether frames of this size can have a scout of their own."""
    return min(size_wh) >= patch_px and size_wh[0] * size_wh[1] <= LARGEST_CAMERA_PIXELS


def camera_blueprints(
    model: Model, precision: Precision, size_wh: Size, levels: Sequence[Size]
) -> tuple[Blueprint, Blueprint]:
    """Return both stages for one frame size. The GPU shrinks the frame."""
    scout = Blueprint(
        f"scan-{size_wh[0]}x{size_wh[1]}-{precision}",
        _scout_key(model, precision, tuple(levels)),
        partial(_scan_frame, model, precision, size_wh, levels),
    )
    return scout, _classifier(model, precision)


def stills_blueprints(model: Model, precision: Precision) -> tuple[Blueprint, Blueprint]:
    """Return both stages for pictures of any size, which the host shrinks."""
    scout = Blueprint(
        f"scan-stills-{precision}",
        _scout_key(model, precision, _WINDOW_PROFILE),
        partial(_scan_window, model, precision),
        {"window": _WINDOW_PROFILE},
    )
    return scout, _classifier(model, precision)


def _classifier(model: Model, precision: Precision) -> Blueprint:
    compose = partial(_classify_patches, model, precision)
    return Blueprint(f"classify-{precision}", _classifier_key(model, precision), compose)


def cells_shape(level_wh: Size) -> Shape:
    """Return the shape of the scout's output for a level."""
    return REACH.stop, level_wh[1] // CELL_PX, level_wh[0] // CELL_PX


class Pixels:
    """Writes `images.shrink` as operators, rounding where uint8 does.

    FP16 holds every pixel and box average exactly, and moves half the bytes.
    """

    def __init__(self, graph: Graph, precision: Precision, name: str, shape: Sequence[int | str]) -> None:
        self._graph = graph
        self._dtype = np.dtype(np.float32 if precision == "fp32" else np.float16)
        self._image = graph.cast(graph.input(name, np.uint8, shape), self._dtype)

    def whole(self) -> str:
        """Return the input as the networks take it."""
        return self._as_float32(self._planes(self._image))

    def levels(self, size_wh: Size, levels: Sequence[Size]) -> list[str]:
        """Shrink each level from the one before. The frame is halved before its channels are parted."""
        image, found = self._image, []
        for _ in range(halvings(size_wh, levels[0])):
            image, size_wh = self._halve_pixels(image, size_wh), (size_wh[0] // 2, size_wh[1] // 2)
        image = self._planes(image)
        for level_wh in levels:
            count = halvings(size_wh, level_wh)
            for _ in range(count):
                image = self._halve_planes(image)
            if (size_wh[0] >> count, size_wh[1] >> count) != level_wh:
                sizes = np.array([1, 3, level_wh[1], level_wh[0]], np.int64)
                image = self._round(self._graph.add("Resize", [image, "", "", sizes], mode="linear"))
            found.append(self._as_float32(image))
            size_wh = level_wh
        return found

    def _planes(self, image: str) -> str:
        return self._graph.add("Transpose", [image], perm=[0, 3, 1, 2])

    def _as_float32(self, image: str) -> str:
        return image if self._dtype == np.float32 else self._graph.cast(image, np.float32)

    def _halve_pixels(self, image: str, size_wh: Size) -> str:
        graph, width, height = self._graph, size_wh[0] // 2, size_wh[1] // 2
        if size_wh != (2 * width, 2 * height):
            starts_ends_axes = np.array([[0, 0], [2 * height, 2 * width], [1, 2]], np.int64)
            image = graph.add("Slice", [image, *starts_ends_axes])
        means = graph.add("ReduceMean", [graph.reshape(image, height, 2, width, 2, 3)], axes=[1, 3])
        return self._round(graph.reshape(means, 1, height, width, 3))

    def _halve_planes(self, image: str) -> str:
        return self._round(self._graph.add("AveragePool", [image], kernel_shape=[2, 2], strides=[2, 2]))

    def _round(self, image: str) -> str:
        # `Round` takes a half to the even number, and OpenCV takes it up.
        return self._graph.add("Floor", [self._graph.add("Add", [image, np.array(0.5, self._dtype)])])


def _scan_frame(model: Model, precision: Precision, size_wh: Size, levels: Sequence[Size]) -> onnx.ModelProto:
    graph, scout = Graph(), Graph.parse(model.graph("scout", precision)).folded()
    pixels = Pixels(graph, precision, "frame", (1, size_wh[1], size_wh[0], 3))
    cells = [
        graph.reshape(graph.include(scout, f"scout{index}/", {"pixels": image})["cells"], 1, -1)
        for index, image in enumerate(pixels.levels(size_wh, levels))
    ]
    count = sum(int(np.prod(cells_shape(level_wh))) for level_wh in levels)
    graph.output("cells", graph.add("Concat", [*cells], axis=1), (1, count))
    return graph.model()


def _scan_window(model: Model, precision: Precision) -> onnx.ModelProto:
    graph, scout = Graph(), Graph.parse(model.graph("scout", precision)).folded()
    pixels = Pixels(graph, precision, "window", (1, "height", "width", 3))
    cells = graph.include(scout, "scout/", {"pixels": pixels.whole()})["cells"]
    graph.output("cells", cells, (1, REACH.stop, "rows", "columns"))
    return graph.model()


def _classify_patches(model: Model, precision: Precision) -> onnx.ModelProto:
    graph, side = Graph(), model.manifest.patch_px
    pixels = Pixels(graph, precision, "patches", (BATCH, side, side, 3))
    patches = pixels.whole()
    stored, (count, width) = model.graph("features", precision), model.prototypes.vectors.shape
    features = graph.include(Graph.parse(stored).folded(), "features/", {"pixels": patches})
    head_inputs = {
        "embedding": features["embedding"],
        "prototypes": graph.input("prototypes", np.float32, (count, width)),
        "offsets": graph.input("offsets", np.float32, (count,)),
    }
    head = graph.include(Graph.parse(model.graph("head", "fp32")).folded(), HEAD_PREFIX, head_inputs)
    maps = next(o for o in onnx.shape_inference.infer_shapes(stored).graph.output if o.name == "maps")
    graph.output("scores", head["scores"], (BATCH, count))
    graph.output("embedding", features["embedding"], (BATCH, width))
    graph.output("placed", head["placed"], (BATCH, width))
    sides = [dimension.dim_value or None for dimension in maps.type.tensor_type.shape.dim[1:]]
    graph.output("maps", features["maps"], (BATCH, *sides))
    return graph.model()


def _scout_key(model: Model, precision: Precision, shapes: object) -> str:
    return hashlib.sha256(model.graph("scout", precision) + repr(shapes).encode()).hexdigest()


def _classifier_key(model: Model, precision: Precision) -> str:
    digest = hashlib.sha256(model.graph("features", precision))
    digest.update(model.graph("head", "fp32") + repr((BATCH, model.prototypes.vectors.shape)).encode())
    return digest.hexdigest()
