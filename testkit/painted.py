"""A toy model whose classes are colours, for tests of the real detector that must know the answer."""

import cv2
import numpy as np
import onnx.parser

from leafscout import Detector
from leafscout.core.images import shrink
from leafscout.inference.cpu import Head
from leafscout.inference.engine import LEAF_SIZE, LESION, PLANT, REACH, EngineInfo, PatchOutputs
from leafscout.inference.levels import CELL_PX
from leafscout.inference.model import Manifest, Model, Prototypes, Thresholds
from leafscout.learning.memory import with_memory

GREEN, BROWN, BLUE, BLACK = (50, 200, 50), (200, 90, 50), (50, 70, 200), (60, 50, 45)
VIOLET, OCHRE = (215, 50, 185), (210, 175, 50)
"""No class has these two. The toy takes both for blight."""

_KNOWN = (BLUE, BLACK, BROWN, GREEN)
_HEAD = """
<ir_version: 8, opset_import: ["": 17]>
head (float[N, 3] embedding, float[P, 3] prototypes, float[P] offsets)
=> (float[N, P] scores, float[N, 3] placed) {
    placed = LpNormalization <axis = 1> (embedding)
    scores = Gemm <alpha = 16.0, transB = 1> (placed, prototypes, offsets)
}"""

_FEATURES = """
<ir_version: 8, opset_import: ["": 17]>
features (float[1, 3, 32, 32] pixels) => (float[1, 3] embedding, float[1, 3, 32, 32] maps)
<int64[2] starts = {14, 14}, int64[2] ends = {18, 18}, int64[2] axes = {2, 3}, float grey = {128}> {
    middle = Slice (pixels, starts, ends, axes)
    colour = ReduceMean <axes = [2, 3], keepdims = 0> (middle)
    embedding = Sub (colour, grey)
    maps = Identity (pixels)
}"""
"""What `PaintedEngine.classify` does, for whoever opens the model's own graph."""


def painted_model(labels=("blight", "healthy"), range_px=None):
    colours = np.float32(_KNOWN) - 128
    vectors = colours / np.linalg.norm(colours, axis=1, keepdims=True)
    figures = {"working_range": {"leaf_px": range_px}} if range_px else {}
    manifest = Manifest("toy", labels, labels[:1], 32, 120, Thresholds(), figures=figures)
    graphs = {"head.fp32.onnx": _HEAD, "features.fp32.onnx": _FEATURES}
    parts = {name: onnx.parser.parse_model(text).SerializeToString() for name, text in graphs.items()}
    model = Model(manifest, Prototypes(vectors, np.zeros(4, np.float32), np.arange(4)), parts)
    return with_memory(model, colours.repeat(20, axis=0) + np.random.default_rng(0).normal(0, 8, (80, 3)))


class PaintedEngine:
    """The scout flags whatever is redder than it is green. A patch's embedding is its middle's colour."""

    info = EngineInfo("cpu", "fp32")

    def __init__(self, model):
        self._prototypes, self._head = model.prototypes, Head(model)

    def prepare(self, size_wh, levels):
        pass

    def load(self, image_rgb, levels):
        self._image, self._levels = image_rgb, levels

    def scan(self, level, window):
        width, height = (side // CELL_PX for side in self._levels[level])
        colours = shrink(self._image, (width, height)).astype(np.float32)
        cells = np.zeros((REACH.stop, height, width), np.float32)
        cells[PLANT], cells[LESION] = 8, np.where(colours[..., 0] > colours[..., 1], 8, -8)
        leaf_cells = 160 * width / self._image.shape[1]
        cells[LEAF_SIZE], cells[REACH] = np.log(leaf_cells), np.log(leaf_cells / 2)
        x0, y0, x1, y1 = (edge // CELL_PX for edge in window)
        return cells[:, y0:y1, x0:x1]

    def classify(self, boxes):
        middles = [((x0 + x1) // 2, (y0 + y1) // 2) for x0, y0, x1, y1 in boxes]
        embedding = (
            np.float32([cv2.getRectSubPix(self._image, (9, 9), xy).mean((0, 1)) for xy in middles]) - 128
        )
        scores, placed = self._head(embedding, self._prototypes)
        return PatchOutputs(scores, embedding, placed, np.ones((len(boxes), 3, 2, 2), np.float32))

    def close(self):
        pass


def painted_detector(model=None):
    model = model or painted_model()
    return Detector(model, backend=PaintedEngine(model))


def paint(colour, seed=0, size_wh=(96, 96)):
    """Return a grainy picture of about that colour."""
    chance = np.random.default_rng(seed)
    grain = chance.integers(-30, 31, (size_wh[1] // 3, size_wh[0] // 3, 1)).repeat(3, 0).repeat(3, 1)
    return (colour + chance.normal(0, 4, 3) + grain).clip(0, 255).astype(np.uint8)


def paint_frame(colour, seed=0):
    """Return a green canopy with one leaf of that colour."""
    frame = paint(GREEN, seed, (960, 720))
    frame[288:432, 480:624] = paint(colour, seed, (144, 144))
    return frame


def write_painted(folder, colour, count, draw=paint, first_seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first_seed, first_seed + count):
        (folder / f"{seed:03}.png").write_bytes(
            cv2.imencode(".png", draw(colour, seed)[..., ::-1])[1].tobytes()
        )
