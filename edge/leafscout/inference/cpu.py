"""The CPU engine: OpenCV shrinks the uint8 frame, and ONNX Runtime runs the networks."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, TypeAlias

import cv2
import numpy as np
import onnxruntime

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size
from leafscout.core.errors import ModelError
from leafscout.core.images import cut_patch, shrink
from leafscout.inference.engine import EngineInfo, PatchOutputs, Precision
from leafscout.inference.model import GLANCE, Model, Network, Prototypes, Variant

Session: TypeAlias = Any
"""An `onnxruntime.InferenceSession`, which has no type stubs."""

_MOST_THREADS = 8
_RGBA = 4
"""An integer graph takes its bytes as pixels with a fourth channel, or as runs of several pixels."""
_VARIANT_OF: dict[Precision, Variant] = {"int8": "int8-cpu", "fp16": "fp32", "fp32": "fp32"}


def session_options(threads: int | None = None) -> Any:
    """Return options under which several sessions, OpenCV and a decoder can share a few cores."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors arrive as exceptions.
    # OpenCV's count heeds affinity and container quotas. Left to itself, ONNX Runtime heeds
    # neither, and pins a thread to every core of the machine.
    options.intra_op_num_threads = threads or min(cv2.getNumberOfCPUs(), _MOST_THREADS)
    # A spinning worker starts the next layer sooner, but on a busy machine it doubles the time.
    # So it spins only briefly (older runtimes ignore that limit), and never once the run has ended.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def start_session(graph: bytes, options: Any = None) -> Session:
    """Open a serialised ONNX model on the CPU."""
    return onnxruntime.InferenceSession(
        graph, options or session_options(), ["CPUExecutionProvider"], enable_fallback=False
    )


def open_session(model: Model, network: Network, variant: Variant, threads: int | None = None) -> Session:
    """Open one of a model's graphs on the CPU. The GPU's variants run too, slowly, to be checked."""
    graph, options = model.graph(network, variant), session_options(threads)
    if variant == "int8":
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        return start_session(graph, options)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(
            f"ONNX Runtime {onnxruntime.__version__} cannot open the {variant} {network} graph of model "
            f"{model.manifest.name} ({' '.join(str(error).split())}): export it again, or upgrade onnxruntime"
        ) from error


def float_pixels(image_rgb: Image) -> Floats:
    """Return a picture as the networks take it: a batch of one, channels first, from 0 to 255."""
    return image_rgb.transpose(2, 0, 1)[None].astype(np.float32, order="C")


def run_picture(session: Session, image_rgb: Image, sizes: Mapping[str, Any] | None = None) -> list[Floats]:
    """Run any variant of the scout or of the features on one picture. `sizes` fit the graph to a glance."""
    expected = session.get_inputs()[0]
    if expected.type != "tensor(uint8)":
        pixels: Any = float_pixels(image_rgb)
    elif expected.shape[3] == _RGBA:
        pixels = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2RGBA)[None]
    else:
        pixels = image_rgb.reshape(1, len(image_rgb), -1, expected.shape[3])
    outputs: list[Floats] = session.run(None, {"pixels": pixels, **(sizes or {})})
    return outputs


class Head:
    """Phases 5 to 7 in float, for any prototypes."""

    def __init__(self, model: Model) -> None:
        self._session = open_session(model, "head", "fp32", threads=1)

    def __call__(self, embedding: Floats, prototypes: Prototypes) -> tuple[Floats, Floats]:
        """Return `scores` and `placed`, as in `PatchOutputs`."""
        feed = {"embedding": embedding, "prototypes": prototypes.vectors, "offsets": prototypes.offsets}
        scores, placed = self._session.run(None, {k: np.asarray(v, np.float32) for k, v in feed.items()})
        return scores, placed


class CpuEngine:
    """Implements `Engine`. A network is opened, and a level shrunk, when it is first needed."""

    def __init__(self, model: Model, precision: Precision, variant: Variant | None = None) -> None:
        """`variant` names a graph other than the CPU's own for that precision."""
        self.info = EngineInfo("cpu", precision)
        if precision == "fp16" and variant is None:
            self.info = EngineInfo("cpu", "fp32", "fp16 is no faster on a CPU, so fp32 runs in its place")
        self._model = model
        self._variant = variant or _VARIANT_OF[precision]
        self._threads: int = session_options().intra_op_num_threads
        self._sizes: Sequence[Size] = ()
        self._images: list[Image] = []
        """The frame, then its levels so far."""

    @cached_property
    def _scout(self) -> Session:
        return open_session(self._model, "scout", self._variant)

    @cached_property
    def _features(self) -> Session:
        return open_session(self._model, "features", self._variant)

    @cached_property
    def _features_on_one_core(self) -> Session:
        return open_session(self._model, "features", self._variant, threads=1)

    @cached_property
    def _head(self) -> Head:
        return Head(self._model)

    @cached_property
    def _glance_sizes(self) -> dict[str, Any]:
        arrays = self._model.arrays(GLANCE)
        return {size.name: arrays[size.name] for size in self._features.get_overridable_initializers()}

    def prepare(self, size_wh: Size, levels: Sequence[Size]) -> None:
        """Open the networks now, so that the first diseased leaf does not wait for them."""
        _ = self._scout, self._features, self._head

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        self._images, self._sizes = [image_rgb], levels

    def scan(self, level: int, window: Box) -> Floats:
        for size_wh in self._sizes[len(self._images) - 1 : level + 1]:
            self._images.append(shrink(self._images[-1], size_wh))
        x0, y0, x1, y1 = window
        cells: Floats = run_picture(self._scout, self._images[level + 1][y0:y1, x0:x1])[0][0]
        return cells

    def classify(self, boxes: Sequence[Box]) -> PatchOutputs:
        return self._each(boxes, self._model.manifest.patch_px, {})

    def glance(self, boxes: Sequence[Box]) -> PatchOutputs | None:
        """Only INT8 glances, so that FP32 stays the exact answer that all others are measured by."""
        side_px = self._model.manifest.glance_px
        return (
            self._each(boxes, side_px, self._glance_sizes)
            if side_px and self._variant == "int8-cpu"
            else None
        )

    def _each(self, boxes: Sequence[Box], side_px: int, sizes: Mapping[str, Any]) -> PatchOutputs:
        def answer(features: Session, head: Head, box: Box) -> tuple[Floats, ...]:
            embedding, maps = run_picture(features, cut_patch(self._images[0], box, side_px), sizes)
            scores, placed = head(embedding, self._model.prototypes)
            return scores, embedding, placed, maps

        # A batch would make a patch's INT8 ranges depend on the others. A patch to a core is as fast.
        if 1 < self._threads <= len(boxes):
            with ThreadPoolExecutor(self._threads, "classify") as pool:
                rows = list(pool.map(partial(answer, self._features_on_one_core, self._head), boxes))
        else:
            rows = [answer(self._features, self._head, box) for box in boxes]
        return PatchOutputs(*(np.concatenate(column) for column in zip(*rows, strict=True)))

    def close(self) -> None:
        self._images = []
        for network in ("_scout", "_features", "_features_on_one_core", "_head"):
            vars(self).pop(network, None)
