"""Stores and announces one camera's findings, and remembers the open ones through a restart."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter

from leafscout.core.times import timestamp
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Examined, Leftovers, Open, Pipeline
from leafscout.outputs.crops import cut_crop, encode_crop
from leafscout.outputs.messages import CameraStatus, OpenFinding, Summary, encode
from leafscout.service.device import Device
from leafscout.sources.frames import Frame

log = logging.getLogger(__name__)

_STORED_DIAGNOSIS = "label", "identified", "severity"


@dataclass(frozen=True)
class Memory:
    """What the outbox keeps for a camera. It is written in the transaction of each message."""

    source: str = ""
    last_judged: str | None = None
    open: Sequence[Open] = ()
    paused: bool = False
    last_picture: str | None = None
    """The last file that gave a message. A crash may have kept that from its folder's ledger."""

    @classmethod
    def read(cls, camera: str, text: str | None) -> "Memory":
        """Undo `write`. A finding's diagnosis is that of its latest message."""
        try:
            stored = json.loads(text or "{}")
            for finding, message in stored.get("open", ()):
                finding["diagnosis"] = message
            return TypeAdapter(cls).validate_python(stored)
        except (AttributeError, TypeError, ValueError):
            log.error("the open findings of %s cannot be read, and will be reported anew", camera)
            return cls()

    def write(self) -> str:
        """Return the JSON that the outbox stores, in which a finding's fields are all on one level."""
        pairs = []
        for finding, message in self.open:
            flat = vars(finding) | {name: getattr(finding.diagnosis, name) for name in _STORED_DIAGNOSIS}
            del flat["diagnosis"]
            pairs.append((flat, message))
        optional = {name: value for name in ("paused", "last_picture") if (value := getattr(self, name))}
        return encode({"source": self.source, "last_judged": self.last_judged, "open": pairs} | optional)


class Reporter:
    """Every finding of a camera passes through here: stored first, and only then announced."""

    def __init__(self, device: Device, pipeline: Pipeline, source: str, before: Memory) -> None:
        """End the findings that `pipeline` has taken up, if they were of another source."""
        self._device, self._pipeline, self._source = device, pipeline, source
        self._judged: datetime | None = None
        self._judged_before = before.last_judged if before.source == source else None
        self._summary: Summary | None = None
        self._last_picture = before.last_picture
        self.paused = before.paused and "resume" in device.config.commands
        self.status: CameraStatus = "offline"
        if before.source != source or not pipeline.tracked:
            self.report(pipeline.end_all("source_changed"))

    def take(self, examined: Examined) -> None:
        """Keep what a frame gave: the better pictures first, so that a message never lacks its own."""
        frame, first = examined.frame, self._judged is None
        if examined.step.result.reason in (None, "no_plant"):
            self._judged = frame.captured_at
        for finding_id, box in examined.crops.items():
            self._device.crops.save(finding_id, cut_crop(frame.image_rgb, box))
        if examined.findings and frame.path and frame.offset_s is None:
            self._last_picture = _identity(frame)
        self._store([*self._late(examined.leftovers), *((finding, frame) for finding in examined.findings)])
        if first and self._judged:
            self.summarise()

    def take_late(self, leftovers: Leftovers) -> None:
        """Keep what became of regions that had left the view."""
        self._store(self._late(leftovers))

    def has_reported(self, frame: Frame) -> bool:
        """Say whether an earlier run stored this picture's messages just before it died."""
        return frame.retried and self._last_picture == _identity(frame)

    def remember(self) -> None:
        """Store what a later run should know."""
        self._device.outbox.add((), self.memory())

    def report(self, messages: Sequence[Finding]) -> None:
        """Store and send messages that need no frame."""
        self._store([(finding, None) for finding in messages])

    def followed(self, finding_id: str) -> Finding | None:
        """Return the latest message of a finding that is still being tracked."""
        return self._pipeline.followed.get(finding_id, (None, None))[1]

    def revise(self, message: Finding) -> None:
        """Store and send what a person's decision has made of such a finding."""
        self._pipeline.revise(message)
        self._device.record([message], self.memory())
        self.summarise()

    def memory(self) -> tuple[str, str]:
        """Return the camera's name, and what a later run should know of it."""
        still_open = list(self._pipeline.followed.values())
        memory = Memory(self._source, self._last_judged(), still_open, self.paused, self._last_picture)
        return self._pipeline.camera, memory.write()

    def summarise(self, again: bool = False) -> None:
        """Publish the summary if it has changed, or if it is wanted `again`."""
        device, camera = self._device, self._pipeline.camera
        summary = Summary(
            device=device.topics.device_id,
            camera=camera,
            open=(
                *(OpenFinding.of(one) for _, one in self._pipeline.followed.values() if one.state != "end"),
                *device.twins.open_on(camera),
            ),
            last_judged=self._last_judged(),
            clock_trusted=device.clock_trusted,
            status=self.status,
            instance=device.instance,
            shared_id=bool(device.twins),
        )
        if again or summary != self._summary:
            self._summary = summary
            device.link.publish(device.topics.camera(camera, "summary"), encode(summary), 1, retain=True)

    def summarise_status(self) -> None:
        """Publish the summary if the camera's status is no longer the one in it."""
        if self._summary and self._summary.status != self.status:
            self.summarise()

    def _late(self, leftovers: Leftovers) -> list[tuple[Finding, Frame | None]]:
        for view in leftovers.dropped:
            self._device.addons.on_unread(self._pipeline.camera, view)
        for late in leftovers.findings:
            self._device.crops.save(late.new.finding_id, encode_crop(late.view.pixels))
        return [(message, late.view.frame) for late in leftovers.findings for message in (late.new, late.end)]

    def _store(self, findings: Sequence[tuple[Finding, Frame | None]]) -> None:
        """One transaction, so that the stored open findings are never ahead of their messages."""
        if findings:
            enrich = self._device.addons.enrich
            messages = [enrich(one, None if one.state == "end" else frame) for one, frame in findings]
            self._device.record(messages, self.memory())
            if self._pipeline.tracked:
                self.summarise()

    def _last_judged(self) -> str | None:
        return timestamp(self._judged) if self._judged else self._judged_before


def _identity(frame: Frame) -> str:
    return f"{timestamp(frame.captured_at)} {frame.source}"
