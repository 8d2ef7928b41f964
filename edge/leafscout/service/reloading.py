"""Trying a new configuration and model beside the running ones, which go on unless all is well."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from leafscout.core.errors import LeafscoutError, ModelError
from leafscout.core.redaction import redact
from leafscout.inference.detector import Detector
from leafscout.inference.model import load_model
from leafscout.inference.results import Candidate
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.service.checking import check
from leafscout.service.config import Config
from leafscout.sources.camera import Camera

log = logging.getLogger(__name__)

_CONNECT_S = 15.0
_TRIAL_PX = 256


@dataclass(frozen=True)
class Setup:
    """What the service runs with."""

    config: Config
    detector: Detector


class Reloader:
    """A signal handler may set `wanted`. The service's loop calls `poll`."""

    def __init__(
        self, read_config: Callable[[], Config] | None, open_detector: Callable[[Config], Detector]
    ) -> None:
        self._read_config, self._open_detector = read_config, open_detector
        self._trial: threading.Thread | None = None
        self.wanted = False
        self.ready: Setup | None = None
        """It has passed every check, and waits to be run."""
        self.problem: str | None = None

    @property
    def trying(self) -> bool:
        """Whether a trial is under way. One that compiles an engine cannot be interrupted."""
        return self._trial is not None and self._trial.is_alive()

    def poll(self, running: Setup, cameras: Sequence[Camera]) -> None:
        """Begin a trial, if one is wanted."""
        if self.wanted and not (self.trying or self.ready):
            self.wanted = False
            log.info("checking the configuration and the model for a reload")
            self._trial = threading.Thread(
                target=self._try, args=(running, cameras), name="reload", daemon=True
            )
            self._trial.start()

    def refuse(self, error: Exception) -> None:
        """Say why the old configuration and model go on."""
        expected = isinstance(error, (LeafscoutError, OSError))
        self.problem = redact(str(error) if expected else repr(error))
        log.error("not reloaded, and running as before: %s", self.problem)

    def _try(self, running: Setup, cameras: Sequence[Camera]) -> None:
        try:
            self.ready = self._checked(running, cameras)
        except Exception as error:
            log.debug("reloading failed", exc_info=True)
            self.refuse(error)

    def _checked(self, running: Setup, cameras: Sequence[Camera]) -> Setup:
        if self._read_config is None or any(camera.finite for camera in cameras):
            raise LeafscoutError("a video or a plain folder would be read again: let it end, and start anew")
        old, config = running.config, self._read_config()
        for key in ("state_dir", "device_id"):
            if getattr(config, key) != getattr(old, key):
                raise LeafscoutError(f"{key} has changed: that takes a restart")
        check(config)
        if config.broker and config.broker != old.broker:
            _try_broker(config.broker)
        if (
            config.model == old.model
            and load_model(config.model.file).digest == running.detector.model.digest
        ):
            return Setup(config, running.detector)
        with ExitStack() as unless_it_passes:
            detector = unless_it_passes.enter_context(self._open_detector(config))
            leaf_px = {camera.name: camera.leaf_px for camera in config.cameras}
            for camera in cameras:
                if camera.name in leaf_px and camera.status.size_wh and not camera.stills:
                    detector.prepare(camera.status.size_wh, leaf_px[camera.name])
            _try_networks(detector)
            unless_it_passes.pop_all()
        return Setup(config, detector)


def _try_broker(settings: BrokerSettings) -> None:
    """A device that takes a wrong address or password can no longer be heard."""
    deadline_s = time.monotonic() + _CONNECT_S
    with Connection(settings) as connection:
        while not connection.connected.wait(0.05):
            if connection.problem or time.monotonic() > deadline_s:
                raise LeafscoutError(connection.problem or f"{settings.address} does not answer")


def _try_networks(detector: Detector) -> None:
    whole = 0, 0, _TRIAL_PX, _TRIAL_PX
    scan = detector.scan(np.random.default_rng(0).integers(0, 256, (_TRIAL_PX, _TRIAL_PX, 3), np.uint8))
    if not math.isfinite(scan.foliage + detector.examine([Candidate(whole, whole, 0.0)])[0].disease):
        raise ModelError("the model's answer is not a number", "copy or export it again")
