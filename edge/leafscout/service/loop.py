"""The service's one loop, from the first check to the last acknowledgement."""

import logging
import math
import threading
import time
from collections.abc import Callable

from leafscout.core.errors import LeafscoutError
from leafscout.findings.pipeline import Pipeline
from leafscout.outputs.messages import encode
from leafscout.service.channel import Channel
from leafscout.service.device import Device
from leafscout.service.long_jobs import AbandonedError, LongJobs
from leafscout.service.reloading import Reloader, Setup
from leafscout.service.reporter import Memory, Reporter
from leafscout.service.systemd import Supervisor
from leafscout.sources.camera import Cameras

log = logging.getLogger(__name__)

_POLL_S = 0.2
_FIRST_CONNECTION_S = 2.0
_PATIENCE_S = 8.0
"""How long a finished run waits on a broker that acknowledges nothing."""

_REMEMBER_S = 60.0


class Loop:
    """Cameras take turns on the one engine, and between frames the chores are done."""

    def __init__(
        self,
        device: Device,
        cameras: Cameras,
        supervisor: Supervisor,
        jobs: LongJobs,
        stop: threading.Event,
        reloader: Reloader,
    ) -> None:
        self._reloader, self._setup = reloader, Setup(device.config, device.equipment.detector)
        self._device, self._cameras, self._supervisor, self._stop = device, cameras, supervisor, stop
        self._await_broker()
        memories = device.outbox.memories()
        self._channels = {
            camera.name: Channel(device, camera, jobs, memories.pop(camera.name, None)) for camera in cameras
        }
        self._reporters = {name: channel.reporter for name, channel in self._channels.items()}
        self._former = {name: self._retire(name, memory) for name, memory in memories.items()}
        """Cameras that are no longer configured. Their findings have just been ended."""
        self._due_s: dict[Callable[[], None], float] = {}

    def run(self) -> int:
        device, cameras = self._device, self._cameras
        device.equipment.detector.look_ahead(cameras.upcoming)
        with cameras:
            self._supervisor.tell("READY=1")
            if not all(camera.finite for camera in cameras):
                sources = ", ".join(f"{camera.name} ({camera.source})" for camera in cameras)
                log.info("running as %s with %s", device.topics.device_id, sources)
            self._chores()
            try:
                self._examine_frames()
            except AbandonedError:
                cameras.put_back()
        if cameras.finished:
            self._linger()
        self._remember()
        if self._reloader.ready and not self._stop.is_set():
            device.reloading = True
            return 0
        self._supervisor.tell("STOPPING=1")
        self._publish_stats()
        return self._last_word()

    def _examine_frames(self) -> None:
        while not (self._stop.is_set() or self._cameras.finished or self._reloader.ready):
            if taken := self._cameras.poll(_POLL_S):
                self._channels[taken[0].name].examine(taken[1])
            self._chores()
        for channel in self._channels.values():
            channel.flush()

    def _linger(self) -> None:
        """Take decisions for as long as an add-on, such as the page, wants to stay."""
        self._device.finished = True
        while self._device.addons.keeps_running and not self._stop.wait(_POLL_S / 2):
            self._chores()
        self._drain()

    def _retire(self, camera: str, memory: str) -> Reporter:
        before = Memory.read(camera, memory)
        return Reporter(
            self._device, Pipeline(self._device.equipment, camera, left_open=before.open), "", before
        )

    def _await_broker(self) -> None:
        """Give the first connection a moment, so that a short run's statuses and frames arrive too."""
        deadline_s = time.monotonic() + _FIRST_CONNECTION_S
        while self._device.connecting and time.monotonic() < deadline_s:
            time.sleep(0.005)

    def _chores(self) -> None:
        device = self._device
        if again := device.wants_retained():
            device.addons.on_connect()
            self._announce()
        for name, command in device.remote.take():
            self._channels[name].obey(command)
        device.desk.work(self._reporters, device.record)
        if device.teacher.revised.is_set():
            device.teacher.revised.clear()
            device.suspicions.start_over()
            for channel in self._channels.values():
                channel.reconsider()
        self._reloader.poll(self._setup, list(self._cameras))
        device.reload_problem = self._reloader.problem
        for channel in self._channels.values():
            if channel.camera.finished and not channel.retired:
                channel.finish()
                channel.retired = device.addons.keeps_running or not self._cameras.finished
            channel.keep_up(again)
        self._every(1.0, self._tick)
        self._every(device.config.stats_s, self._publish_stats, first_s=1.0)
        self._every(_REMEMBER_S, self._remember, first_s=_REMEMBER_S)
        if device.publisher and not device.publisher.alive:
            raise LeafscoutError("the outbox can no longer be read: check the disk, and start again")
        if device.connection and not device.connection.alive:
            raise LeafscoutError("the connection to the broker has failed: start again")
        self._supervisor.feed()

    def _every(self, period_s: float, chore: Callable[[], None], first_s: float = 0.0) -> None:
        now_s = time.monotonic()
        if now_s >= self._due_s.setdefault(chore, now_s + first_s):
            self._due_s[chore] = now_s + period_s
            chore()

    def _announce(self) -> None:
        """Publish the summaries, and take back what former cameras left retained."""
        for channel in self._channels.values():
            channel.reporter.summarise(again=True)
        for name, reporter in self._former.items():
            reporter.summarise(again=True)
            if self._device.link.publish(
                self._device.topics.camera(name, "status"), "offline", 1, retain=True
            ):
                self._device.outbox.add((), (name, ""))
        self._former = {}

    def _tick(self) -> None:
        for channel in self._channels.values():
            channel.tick()
        self._device.outbox.flush()
        self._device.addons.tick()

    def _publish_stats(self) -> None:
        device, stats = self._device, self._device.stats()
        for channel in self._channels.values():
            channel.reporter.summarise()
        device.link.publish(device.topics.device("stats"), encode(stats))
        online = sum(camera.status == "online" for camera in stats.cameras.values())
        self._supervisor.tell(
            f"STATUS={online} of {len(stats.cameras)} cameras online, {stats.outbox.depth} messages waiting"
        )

    def _remember(self) -> None:
        for channel in self._channels.values():
            channel.reporter.remember()

    def _drain(self) -> None:
        """Wait for the outbox to empty, for as long as the broker keeps acknowledging."""
        publisher, delivered, deadline_s = self._device.publisher, -1, math.inf
        while publisher and self._device.outbox.has_waiting() and not self._stop.is_set():
            if publisher.delivered != delivered:
                delivered, deadline_s = publisher.delivered, time.monotonic() + _PATIENCE_S
            if time.monotonic() > deadline_s:
                return
            self._chores()
            time.sleep(0.01)

    def _last_word(self) -> int:
        """Say what is left. Being out of range is no failure, and being refused is."""
        device = self._device
        device.outbox.flush(at_once=True)
        left = device.outbox.stats()
        if saved := left.depth - left.unsaved:
            why = device.broker_problem or ("it was stopped" if device.connection else "no broker was given")
            noun = "message waits" if saved == 1 else "messages wait"
            log.warning("%d %s in %s for the next run (%s)", saved, noun, device.state_dir, why)
        if left.unsaved:
            log.error(
                "%d message(s) could be neither sent nor written to the disk, and are lost", left.unsaved
            )
        refused = (
            device.connection and device.publisher and (device.connection.refused or device.publisher.refusal)
        )
        unreadable = any(camera.finite and camera.status.unreadable for camera in self._cameras)
        return int(bool(left.unsaved or (self._cameras.finished and (unreadable or refused))))
