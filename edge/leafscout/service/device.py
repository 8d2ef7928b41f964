"""What all of a service's cameras share: its name, its stores and its way out."""

import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from leafscout.core.arrays import Image
from leafscout.core.board import client_id, default_device_id, temperature_c
from leafscout.core.boxes import Box
from leafscout.core.errors import LeafscoutError
from leafscout.core.times import timestamp
from leafscout.findings.dismissed import dismissed_as
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Equipment
from leafscout.findings.review import ReviewRequest
from leafscout.inference.results import Detection
from leafscout.learning.lessons import HEALTHY, Lesson, Lessons
from leafscout.learning.suspects import Suspect, Suspects
from leafscout.learning.teacher import Teacher
from leafscout.outputs.catalogue import FindingPage, FindingQuery
from leafscout.outputs.crops import Crops
from leafscout.outputs.link import Link, Printer
from leafscout.outputs.messages import CameraStats, FindingCrop, Stats, encode
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.history import Historian
from leafscout.outputs.mqtt.publisher import Publisher
from leafscout.outputs.outbox import Outbox
from leafscout.outputs.sending import sending_time
from leafscout.outputs.topics import DEFAULT_PREFIX, Topics
from leafscout.service.addons.base import AddOn
from leafscout.service.config import Config
from leafscout.service.desk import Desk
from leafscout.service.remote import Remote
from leafscout.service.shared_id import Twins

_DISMISSALS_RECALLED = 100


def topics_of(config: Config) -> Topics:
    """Return the topics that a configuration publishes on."""
    prefix = config.broker.prefix if config.broker else DEFAULT_PREFIX
    return Topics(prefix, config.device_id or default_device_id())


class Device:
    """Implements `Station`. Inside its `with` block it is `online`, and the outbox is being sent."""

    def __init__(self, config: Config, state_dir: Path, equipment: Equipment, addons: AddOn) -> None:
        self.config, self.state_dir, self.equipment, self.addons = config, state_dir, equipment, addons
        self.model, self.topics = equipment.detector.model, topics_of(config)
        self.camera_names = [camera.name for camera in config.cameras]
        self.camera_stats: dict[str, Callable[[], CameraStats]] = {}
        self.crops = Crops(state_dir, config.findings.crops_mb * 1e6)
        self._reconnected = threading.Event()
        self.connection = self.publisher = self._historian = None
        self._version = version("leafscout")
        self.finished = self.reloading = False
        """While reloading, another `Device` follows at once, so this one does not say `stopped`."""
        self.reload_problem: str | None = None
        client = client_id(self.topics.device_id, state_dir)
        self.instance = hashlib.sha256(client.encode()).hexdigest()[:8]
        if config.broker:
            will = self.topics.device("status"), "offline"
            self.connection = Connection(config.broker, client, will)
            self.connection.on_connect.append(self._say_online)
        self.link: Link = self.connection or Printer()
        self.remote = Remote(self.connection, self.topics, config.commands, self.camera_names)
        self.twins = Twins(self.link, self.topics, self.instance, self.camera_names)
        self.outbox = Outbox(state_dir, config.outbox_mb * 1e6, create=True)
        self.lessons, self.suspicions = Lessons(state_dir), Suspects()
        self.teacher = Teacher(equipment.detector, self.lessons)
        self.desk = Desk(equipment, self.outbox, self.crops, self.lessons, addons)
        if self.connection:
            parts = self.outbox, self.connection, self.topics, equipment.clock, self._picture_of
            self.publisher, self._historian = Publisher(*parts), Historian(*parts)
            self.desk.listen(self.connection, self.topics, allowed="review" in config.commands)

    def __enter__(self) -> "Device":
        if self.connection and self.publisher and self._historian:
            self.publisher.start()
            self._historian.start()
            self.connection.start()
        else:
            self._say_online()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        farewell = "offline" if error_type else None if self.reloading else "stopped"
        with self.outbox:
            if self.connection and self.publisher and self._historian:
                self._historian.stop()
                self.connection.close(farewell)
                self.publisher.stop()
            elif farewell == "stopped":
                self.link.publish(self.topics.device("status"), farewell)

    @property
    def broker_address(self) -> str | None:
        """Without credentials. None when messages are printed."""
        return self.config.broker.address if self.config.broker else None

    @property
    def broker_problem(self) -> str | None:
        """Why findings are not reaching the broker, if they are not."""
        if self.connection is None or self.publisher is None:
            return None
        return (
            self.publisher.refusal
            if self.connection.connected.is_set()
            else self.connection.problem or "connecting"
        )

    @property
    def connecting(self) -> bool:
        """Whether the broker has neither been reached nor been found to be away."""
        connection = self.connection
        return connection is not None and not (connection.connected.is_set() or connection.problem)

    @property
    def clock_trusted(self) -> bool:
        """Whether the wall clock can be believed now."""
        return self.equipment.clock.trusted

    def wants_retained(self) -> bool:
        """Say once that the broker may lack retained messages: it is new, denied them, or took a twin's."""
        for event in (
            (self.connection.denied_topics.lifted, self.twins.overwritten) if self.connection else ()
        ):
            if event.is_set():
                event.clear()
                self._say_online()
        wanted = self._reconnected.is_set()
        if wanted:
            self._reconnected.clear()
        return wanted

    def record(self, findings: Sequence[Finding], memory: tuple[str, str] | None = None) -> None:
        """Store messages, then send or print them. Printed ones are history at once."""
        if self.publisher is None:
            findings = [replace(one, **sending_time(vars(one), self.equipment.clock)) for one in findings]
        findings = self.outbox.add(findings, memory, sent=self.publisher is None)
        if self.publisher:
            self.publisher.wake()
        for finding in findings:
            if self.publisher is None:
                self.link.publish(self.topics.camera(finding.camera, "detections"), encode(finding))
            self.addons.on_message(finding)
            wanted = self.config.findings.publish_crops and finding.is_alert()
            if wanted and (crop := self.crop(finding.finding_id)):
                self.link.publish(self.topics.camera(finding.camera, "crop"), crop, retain=True)

    def stats(self) -> Stats:
        """Return the health of the device, its outbox and its cameras."""
        cameras = {name: read() for name, read in list(self.camera_stats.items())}
        return Stats(
            device=self.topics.device_id,
            time=timestamp(datetime.now(timezone.utc)),
            clock_trusted=self.clock_trusted,
            boot_id=self.equipment.clock.boot_id,
            uptime_s=round(time.monotonic(), 3),
            model=self.model.identity,
            engine=dict(vars(self.equipment.detector.engine.info)),
            temperature_c=temperature_c(),
            fps=round(sum(camera.fps for camera in cameras.values()), 2),
            dropped=sum(camera.dropped for camera in cameras.values()),
            outbox=self.outbox.stats(),
            cameras=cameras,
            instance=self.instance,
            shared_id=bool(self.twins),
            version=self._version,
            stream=self.outbox.stream,
            sequence=self.outbox.sequence,
            commands=tuple(sorted(self.config.commands)),
            publish_crops=self.config.findings.publish_crops,
            lessons=self.teacher.learned,
            reload_problem=self.reload_problem,
        )

    def crop(self, finding_id: str) -> bytes | None:
        """Return the best JPEG of a finding, if it is still kept."""
        return self.crops.read(finding_id)

    def findings(self, query: FindingQuery) -> FindingPage:
        """Return a page of the findings in the history."""
        return self.outbox.findings(query)

    def finding(self, finding_id: str) -> Finding | None:
        """Return one finding's latest message."""
        return self.outbox.latest(finding_id)

    def review(self, request: ReviewRequest) -> Finding:
        """Carry out a decision, and return the finding as it now is."""
        self.desk.ask(request)
        if (finding := self.finding(request.finding_id)) is None:
            raise LeafscoutError("this finding is no longer in the history: raise outbox_mb")
        return finding

    def forget(self, lesson_id: int) -> None:
        """Take back a lesson, and the dismissal that gave it."""
        lesson = self.lessons.get(lesson_id)
        self.lessons.forget(lesson_id)
        if (
            lesson.finding_id
            and (finding := self.finding(lesson.finding_id))
            and finding.reason == "dismissed"
        ):
            self.review(ReviewRequest(finding_id=lesson.finding_id, decision="undo"))

    def suspects(self, camera: str) -> list[Suspect]:
        """Return the patches that have lately looked most diseased to a camera."""
        return self.suspicions.of(camera)

    def clear(self, suspect_ids: Sequence[str]) -> list[Lesson]:
        """Learn that these patches are healthy."""
        lessons = [
            self.lessons.add(one.camera, HEALTHY, one.jpeg) for one in self.suspicions.take(suspect_ids)
        ]
        if None in lessons:
            raise LeafscoutError(f"cannot write {self.lessons.path}: free some space")
        return list(filter(None, lessons))

    def dismissed_as(self, camera: str, detection: Detection, patch: Box, image_rgb: Image) -> Finding | None:
        """Return the dismissed finding of a camera that a new detection repeats, if there is one."""
        with suppress(LeafscoutError):
            query = FindingQuery(camera=camera, status="dismissed", limit=_DISMISSALS_RECALLED)
            return dismissed_as(detection, patch, image_rgb, self.findings(query).findings, self.crop)
        return None

    def _picture_of(self, finding_id: str) -> str | None:
        jpeg = self.crop(finding_id) if self.config.findings.publish_crops else None
        return encode(FindingCrop.of(finding_id, jpeg)) if jpeg else None

    def _say_online(self) -> None:
        self.link.publish(self.topics.device("status"), "online", 1, retain=True)
        self._reconnected.set()
