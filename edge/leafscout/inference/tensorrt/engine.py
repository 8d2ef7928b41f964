"""The TensorRT engine: takes its routes from the cache or compiles them, and uses none unchecked."""

import logging
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, Size
from leafscout.core.errors import EngineError
from leafscout.core.images import size_of
from leafscout.inference.engine import (
    PRECISIONS,
    STAGES,
    EngineInfo,
    PatchOutputs,
    Precision,
    Stage,
    StageError,
)
from leafscout.inference.model import Model
from leafscout.inference.selfcheck import SelfCheck, SelfCheckError
from leafscout.inference.tensorrt.device import Gpu
from leafscout.inference.tensorrt.graphs import Blueprint, camera_blueprints, stills_blueprints, suits_camera
from leafscout.inference.tensorrt.plans import Plans
from leafscout.inference.tensorrt.routes import CameraRoute, Route, StillsRoute

_log = logging.getLogger(__name__)

_Camera: TypeAlias = tuple[Size, tuple[Size, ...]] | None
"""A frame size and its levels, or None for stills."""

_MOST_ROUTES = 8


class TensorRtEngine:
    """Implements `Engine`. Any thread may call it, one at a time."""

    def __init__(self, model: Model, precision: Precision, gpu: Gpu) -> None:
        self._model, self._gpu, self._asked = model, gpu, precision
        self._lowest = dict.fromkeys(STAGES, precision)
        self._notes: dict[Stage, str] = {}
        self._routes: dict[_Camera, Route] = {}
        self._loaded: _Camera = None
        self._meanwhile: Callable[[], None] | None = None
        weakref.finalize(self, _release, gpu, self._routes)

    @property
    def info(self) -> EngineInfo:
        if not self._notes:
            return EngineInfo("tensorrt", self._asked)
        lowest, note = max(self._lowest.values(), key=PRECISIONS.index), "; ".join(self._notes.values())
        return EngineInfo("tensorrt", lowest, note, self._lowest["scout"], self._lowest["classifier"])

    def prepare(self, size_wh: Size, levels: Sequence[Size]) -> None:
        with self._gpu.active():
            suits = suits_camera(size_wh, self._model.manifest.patch_px)
            self._route((size_wh, tuple(levels)) if suits else None)
            if self._model.manifest.measured_range_px:
                self._route(None)  # Small leaves are read at a level of their own, as a still is.

    def prepare_stills(self) -> None:
        """Get the shared engines ready now, and not at the first picture that needs them."""
        with self._gpu.active():
            self._route(None)

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        camera = size_of(image_rgb), tuple(levels)
        self._loaded = camera if camera in self._routes else None
        with self._gpu.active():
            route = self._route(self._loaded)
            route.meanwhile = self._meanwhile
            route.load(image_rgb, levels)

    def look_ahead(self, upcoming: Callable[[], Image | None]) -> None:
        self._meanwhile = partial(_stage, self._routes, upcoming)

    def scan(self, level: int, window: Box) -> Floats:
        with self._gpu.active():
            return self._routes[self._loaded].scan(level, window)

    def classify(self, boxes: Sequence[Box]) -> PatchOutputs:
        with self._gpu.active():
            return self._routes[self._loaded].classify(boxes)

    def close(self) -> None:
        _release(self._gpu, self._routes)

    def _route(self, camera: _Camera) -> Route:
        """Return a route, and mark it as the one used last."""
        route = self._routes.pop(camera, None)
        if route is None:
            if len(self._routes) == _MOST_ROUTES:
                self._routes.pop(next(iter(self._routes))).close()
            route = self._open_stepping_down(camera)
        self._routes[camera] = route
        return route

    def _open_stepping_down(self, camera: _Camera) -> Route:
        """Each network starts from the precision that was asked for, and steps down by itself."""
        precisions, plans = dict.fromkeys(STAGES, self._asked), Plans(self._gpu)
        notes: dict[Stage, str] = {}
        while True:
            try:
                route = self._open(camera, precisions, plans)
                break
            except StageError as error:
                stage, failed = error.stage, precisions[error.stage]
                if failed == PRECISIONS[-1]:
                    raise EngineError(
                        str(error), "run `leafscout doctor`, or choose --backend cpu"
                    ) from error
                precisions[stage] = PRECISIONS[PRECISIONS.index(failed) + 1]
                notes[stage] = f"the {stage} stepped down from {failed} to {precisions[stage]}: {error}"
                _log.warning("%s", notes[stage])
        for stage, note in notes.items():
            if PRECISIONS.index(precisions[stage]) > PRECISIONS.index(self._lowest[stage]):
                self._lowest[stage], self._notes[stage] = precisions[stage], note
        return route

    def _open(self, camera: _Camera, precisions: Mapping[Stage, Precision], plans: Plans) -> Route:
        check = SelfCheck(self._model, *precisions.values())
        blueprints = {stage: self._blueprint(camera, stage, precisions[stage]) for stage in STAGES}
        while True:
            engines = [plans.get(blueprints[stage], precisions[stage]) for stage in STAGES]
            try:
                route = self._checked(camera, list(blueprints.values()), engines, check)
                break
            except StageError as error:
                blueprint = blueprints[error.stage]
                if plans.forget_cached(blueprint):
                    _log.warning("compiling afresh, because a cached engine is of no use: %s", error)
                    continue
                if isinstance(error, SelfCheckError):
                    plans.reject(blueprint, error)
                raise
        for blueprint in blueprints.values():
            plans.keep(blueprint)
        return route

    def _blueprint(self, camera: _Camera, stage: Stage, precision: Precision) -> Blueprint:
        model = self._model
        both = camera_blueprints(model, precision, *camera) if camera else stills_blueprints(model, precision)
        return both[STAGES.index(stage)]

    def _checked(
        self, camera: _Camera, blueprints: Sequence[Blueprint], plans: Sequence[bytes], check: SelfCheck
    ) -> Route:
        route = (CameraRoute if camera else StillsRoute)(self._gpu, self._model, blueprints, plans)
        try:
            if camera:
                check.camera(route, *camera)
            else:
                check.stills(route)
        except BaseException:
            route.close()
            raise
        return route


def _stage(routes: Mapping[_Camera, Route], upcoming: Callable[[], Image | None]) -> None:
    """Give the next frame to the route of its size that was used last."""
    if (image_rgb := upcoming()) is not None:
        for camera, route in reversed(list(routes.items())):
            if camera and camera[0] == size_of(image_rgb) and isinstance(route, CameraRoute):
                route.stage(image_rgb)
                return


def _release(gpu: Gpu, routes: dict[_Camera, Route]) -> None:
    with gpu.active():
        while routes:
            routes.popitem()[1].close()
        gpu.release()
