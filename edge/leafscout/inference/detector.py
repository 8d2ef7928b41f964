"""The Python interface: a picture in, a `Result` out."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box, Size
from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.images import size_of
from leafscout.inference.backends import open_engine
from leafscout.inference.canopy import measure_canopy
from leafscout.inference.discriminants import Discriminants
from leafscout.inference.engine import (
    BACKENDS,
    PRECISIONS,
    Backend,
    Engine,
    Glancing,
    LookingAhead,
    PatchOutputs,
    Precision,
)
from leafscout.inference.levels import plan_levels
from leafscout.inference.model import Model, load_model
from leafscout.inference.quality import can_judge, is_blurred, measure_exposure
from leafscout.inference.regions import decompose
from leafscout.inference.results import Candidate, Prediction, Result, Scan
from leafscout.inference.verdict import closer_views, conclude, leaves_no_doubt, predictions_of, renamed
from leafscout.sources.pictures import load_picture


class Detector:
    """Finds diseased leaves. `detect` remembers nothing, and threads may share it.

    `scan`, `examine` and `conclude` are its three steps, for a caller on one thread that
    wants to choose which candidates are classified.
    """

    adaptation: Callable[[PatchOutputs], PatchOutputs] | None = None
    """What a site has taught. It corrects the engine's scores, so that no graph changes."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        *,
        backend: Backend | Engine = "auto",
        precision: Precision = "int8",
        leaf_px: float | None = None,
    ) -> None:
        """Open a model file, or the shipped one. `leaf_px` fixes the width of the smallest leaf.

        Without it, each picture is read as finely as its leaves need, down to the model's working range.
        """
        for value, allowed in ((backend, BACKENDS), (precision, PRECISIONS)):
            if isinstance(value, str) and value not in allowed:
                raise LeafscoutError(f"{value!r} is not one of {', '.join(allowed)}")
        if leaf_px is not None and not 0 < leaf_px < math.inf:
            raise LeafscoutError(f"the smallest leaf must be a positive number of pixels, not {leaf_px}")
        self.model = model if isinstance(model, Model) else load_model(model)
        self.leaf_px = leaf_px or self.model.manifest.leaf_px
        """Leaves this wide are looked for in every frame."""
        self._fixed_px, self._discriminants = leaf_px, Discriminants.of(self.model)
        self.engine = open_engine(self.model, backend, precision) if isinstance(backend, str) else backend
        self._lock = threading.Lock()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.close()

    def detect(self, picture: str | os.PathLike[str] | Image, *, source: str | None = None) -> Result:
        """Examine every relevant patch of a file, or of a height x width x 3 uint8 RGB array."""
        if isinstance(picture, (str, os.PathLike)):
            source, picture = source or os.fspath(picture), load_picture(picture)
        with self._lock:
            scan = self.scan(picture)
            return self.conclude(scan, self.examine(scan.candidates), source)

    def range_px(self, leaf_px: float | None = None) -> float:
        """Return the width of the smallest leaf that is judged, for a camera with this setting."""
        return self.model.manifest.range_px(leaf_px or self._fixed_px)

    def prepare(self, size_wh: Size, leaf_px: float | None = None) -> None:
        """Get ready for a camera's frames. On a Jetson this may compile an engine."""
        self.engine.prepare(size_wh, plan_levels(size_wh, leaf_px or self.leaf_px))

    def look_ahead(self, upcoming: Callable[[], Image | None]) -> None:
        """Let a GPU upload the frame that `upcoming` returns, if any, while it works on the one before."""
        if isinstance(self.engine, LookingAhead):
            self.engine.look_ahead(upcoming)

    def scan(self, image_rgb: Image, leaf_px: float | None = None) -> Scan:
        """Run the first stage. The array must stay unchanged until `examine` is done with it."""
        image_rgb = _checked(image_rgb)
        size_wh = size_of(image_rgb)
        exposure = measure_exposure(image_rgb)
        if exposure.fault:
            return Scan(size_wh, (), 0.0, 0.0, exposure.fault)
        scan = decompose(self.engine, image_rgb, self.model.manifest, leaf_px or self._fixed_px)
        visible = tuple(c for c in scan.candidates if c.whole or can_judge(image_rgb, c.box))
        unjudged = len(scan.candidates) - len(visible)
        scan = replace(scan, candidates=visible, unjudged=unjudged, canopy=measure_canopy(image_rgb))
        step_px = size_wh[0] / plan_levels(size_wh, leaf_px or self.leaf_px)[0][0]
        if scan.candidates and scan.candidates[0].whole:
            step_px = max(step_px, min(size_wh) / self.model.manifest.patch_px)
        if is_blurred(image_rgb, step_px):
            scan = replace(scan, reason="blurred")
        if exposure.explains(in_trouble=bool(scan.reason) or scan.leaf_px is None):
            return replace(scan, reason="overexposed", leaf_px=None)
        return scan

    def examine(self, candidates: Sequence[Candidate]) -> list[Prediction]:
        """Classify candidates in the frame that was scanned last."""
        manifest, engine = self.model.manifest, self.engine
        glanced = (
            self._predict(engine.glance, [c for c in candidates if not c.whole])
            if manifest.glance_px and isinstance(engine, Glancing)
            else []
        )
        known = {p.candidate: p for p in glanced if leaves_no_doubt(manifest, p)}
        for prediction in self._predict(engine.classify, [c for c in candidates if c not in known]):
            closer = self._predict(engine.classify, closer_views(manifest, prediction))
            known[prediction.candidate] = renamed(manifest, prediction, closer) if closer else prediction
        return [known[candidate] for candidate in candidates]

    def conclude(self, scan: Scan, predictions: Sequence[Prediction], source: str | None = None) -> Result:
        """Give the verdict. A frame with a candidate that has no prediction is not called healthy."""
        return conclude(self.model.manifest, scan, predictions, source)

    def _predict(
        self, look: Callable[[Sequence[Box]], PatchOutputs | None], candidates: Sequence[Candidate]
    ) -> list[Prediction]:
        if not (outputs := look([c.patch for c in candidates]) if candidates else None):
            return []
        adapt = self.adaptation
        outputs = replace(outputs, scores=self._discriminants.applied(outputs.scores, outputs.embedding))
        return predictions_of(self.model, candidates, adapt(outputs) if adapt else outputs)


def _checked(picture: Image) -> Image:
    image = np.asarray(picture)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise PictureError(
            f"expected a path or a height x width x 3 uint8 RGB array, not {image.dtype} {image.shape}"
        )
    return np.ascontiguousarray(image)
