"""The service's life: starting, reloading and stopping."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import AdviceBook, load_advice
from leafscout.findings.georeferencing import Georeferencer
from leafscout.findings.pipeline import Equipment
from leafscout.inference.detector import Detector
from leafscout.service.addons.base import AddOn
from leafscout.service.config import Config
from leafscout.service.device import Device, topics_of
from leafscout.service.host import compact_memory, default_state_dir, holding
from leafscout.service.long_jobs import AbandonedError, LongJobs, exit_now
from leafscout.service.loop import Loop
from leafscout.service.reloading import Reloader, Setup
from leafscout.service.systemd import Supervisor
from leafscout.service.wiring import Guarded, build_addons
from leafscout.sources.camera import Cameras
from leafscout.sources.clock import Clock

log = logging.getLogger(__name__)


def serve(
    config: Config,
    extra_addons: Sequence[AddOn] = (),
    stop: threading.Event | None = None,
    detector: Detector | None = None,
    read_config: Callable[[], Config] | None = None,
) -> int:
    """Run until the sources end, `stop` is set, or SIGTERM or SIGINT comes. Return the exit status.

    At SIGHUP, the service goes on with what `read_config` then returns.
    """
    compact_memory()
    stop, state_dir = stop or threading.Event(), config.state_dir or default_state_dir()
    parts = _Parts.of(config, state_dir, extra_addons)
    service = _Service(state_dir, extra_addons, stop, Reloader(read_config, _open_detector), detector)
    with _heeding_signals(stop, service.reloader if read_config else None), holding(state_dir):
        return service.run(config, parts)


class _Parts(NamedTuple):
    """What a configuration asks for. Making them checks them, and opens nothing."""

    cameras: Cameras
    advice: AdviceBook
    georeferencer: Georeferencer
    addons: AddOn

    @classmethod
    def of(cls, config: Config, state_dir: Path, extra_addons: Sequence[AddOn]) -> "_Parts":
        cameras, advice = Cameras(config.cameras, state_dir), load_advice(config.advice)
        georeferencer = Georeferencer(config.position)
        return cls(cameras, advice, georeferencer, Guarded([*build_addons(config, advice), *extra_addons]))


class _Service:
    """Runs one set-up after another. One that cannot start gives way to the one before."""

    def __init__(
        self,
        state_dir: Path,
        extra_addons: Sequence[AddOn],
        stop: threading.Event,
        reloader: Reloader,
        lent: Detector | None,
    ) -> None:
        self._state_dir, self._extra_addons, self._stop = state_dir, extra_addons, stop
        self.reloader, self._lent, self._supervisor = reloader, lent, Supervisor()
        self._jobs = LongJobs(self._supervisor, stop)
        self._setups: list[Setup] = []
        """The one that runs, after the one that it replaces until it has started."""

    def run(self, config: Config, parts: _Parts) -> int:
        status, reloader = 0, self.reloader
        with ExitStack() as engines:
            engines.callback(self._keep_only, slice(0))
            with suppress(AbandonedError):
                self._setups = [Setup(config, self._lent or self._jobs.run(partial(_open_detector, config)))]
                status = self._run_one(parts)
                while reloader.ready and not self._stop.is_set():
                    self._setups.append(reloader.ready)
                    reloader.ready = reloader.problem = None
                    status = self._run_new()
            if (self._jobs.abandoned or reloader.trying) and self._lent is None:
                exit_now(status)
        return status

    def _run_new(self) -> int:
        try:
            return self._run_one()
        except (LeafscoutError, OSError) as error:
            if len(self._setups) == 1:
                raise
            self.reloader.refuse(error)
            self._keep_only(slice(1))
        return self._run_one()

    def _run_one(self, parts: _Parts | None = None) -> int:
        setup = self._setups[-1]
        config = setup.config
        cameras, advice, georeferencer, addons = parts or _Parts.of(
            config, self._state_dir, self._extra_addons
        )
        with ExitStack() as stack:
            device_id, clock = topics_of(config).device_id, Clock(vouched_for=config.clock == "trusted")
            equipment = Equipment(
                setup.detector, stack.enter_context(georeferencer), advice, config.findings, device_id, clock
            )
            device = stack.enter_context(Device(config, self._state_dir, equipment, addons))
            stack.callback(addons.close)
            addons.start(device)
            with suppress(AbandonedError):
                stack.callback(device.teacher.stop)
                self._jobs.run(device.teacher.start)
                loop = Loop(device, cameras, self._supervisor, self._jobs, self._stop, self.reloader)
                if len(self._setups) > 1:
                    self._keep_only(slice(1, None))
                    compact_memory()
                    log.info("reloaded, with the model %s", device.model.identity)
                return loop.run()
            return 0

    def _keep_only(self, which: slice) -> None:
        """Close the detectors of the other set-ups."""
        kept = self._setups[which]
        for detector in {one.detector for one in self._setups} - {
            self._lent,
            *(one.detector for one in kept),
        }:
            detector.engine.close()
        self._setups = kept


def _open_detector(config: Config) -> Detector:
    model = config.model
    return Detector(model.file, backend=model.backend, precision=model.precision, leaf_px=model.leaf_px)


@contextmanager
def _heeding_signals(stop: threading.Event, reloader: Reloader | None) -> Iterator[None]:
    had_terminal = os.isatty(2)

    def heed(number: int, _: object) -> None:
        """A terminal that is closed sends SIGHUP too, which ends the service unless it runs under nohup."""
        if not reloader or number != signal.SIGHUP:
            stop.set()
        elif os.isatty(2) == had_terminal:
            reloader.wanted = True
        elif before[signal.SIGHUP] != signal.SIG_IGN:
            stop.set()

    numbers = [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if reloader else [])]
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, heed) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
