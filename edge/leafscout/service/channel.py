"""One camera's way through the service: its frames in, and its findings, status and figures out."""

import logging
import math
import time
from collections import deque
from datetime import datetime
from functools import partial
from statistics import median

from leafscout.core.errors import PictureError
from leafscout.core.images import encode_jpeg
from leafscout.core.times import timestamp
from leafscout.findings.pipeline import Pipeline
from leafscout.inference.canopy import Canopy
from leafscout.inference.results import BLIND_REASONS, Result
from leafscout.outputs.messages import CameraStats, CameraStatus, encode
from leafscout.service.device import Device
from leafscout.service.examining import GuardedPipeline
from leafscout.service.long_jobs import LongJobs
from leafscout.service.reporter import Memory, Reporter
from leafscout.sources.camera import Camera
from leafscout.sources.frames import Frame

log = logging.getLogger(__name__)

_FRAME_EVERY_S = 1.0
_STEADY_S = 1.0
"""A video camera turns blind, or sees again, when it has been so for this long."""

_STARTING_S = 3.0
"""A camera has this long to start before it is called offline, so that a restart raises no alarm."""

_RATE_TICKS = 10
_CANOPY_FRAMES = 15


class Channel:
    """All but `stats` runs on the thread that examines frames."""

    def __init__(self, device: Device, camera: Camera, jobs: LongJobs, memory: str | None) -> None:
        self.camera, self._device = camera, device
        before = Memory.read(camera.name, memory)
        mount = next(one.mount for one in device.config.cameras if one.name == camera.name)
        self._zone = mount.zone or device.config.position.zone
        self._pipeline = Pipeline(
            device.equipment,
            camera.name,
            mount,
            camera.settings.leaf_px or device.config.model.leaf_px,
            tracked=camera.tracked,
            live=camera.live,
            stills=camera.stills,
            left_open=before.open,
            recall=partial(device.dismissed_as, camera.name),
        )
        self._examiner = self._pipeline.examiner
        self.reporter = Reporter(device, self._pipeline, camera.source, before)
        self._video = camera.tracked and not camera.stills
        self._guarded = GuardedPipeline(self._pipeline, device.equipment.detector, jobs, self._video)
        self._recorded = camera.finite and not camera.live
        self.reporter.paused &= not self._recorded
        if self.reporter.paused:
            log.warning("camera %s is still paused: send `resume`", camera.name)
        camera.feed.resume(device.state_dir, camera.name, device.model.identity)
        self.retired = False
        """The source has ended, and the service goes on with others."""
        self._latest: Frame | None = None
        """Without its pixels, unless a command may ask for them."""
        self._blind: str | None = None
        self._steady_s: float | None = None
        self._status: CameraStatus | None = None
        self._unpublished: tuple[Result, datetime] | None = None
        self._published_s, self._began_s = -math.inf, time.monotonic()
        self._frames = self._reused = 0
        self._leaf_px: int | None = None
        self._canopies: deque[Canopy] = deque(maxlen=_CANOPY_FRAMES)
        self._warned_of_range = self._warned_of_pace = False
        self._marks = deque([self._mark()], _RATE_TICKS)
        device.camera_stats[camera.name] = self.stats

    def examine(self, frame: Frame) -> None:
        """Take the camera's next frame."""
        self._latest = frame if "picture" in self._device.config.commands else frame.without_pixels()
        if self.reporter.paused or self.reporter.has_reported(frame):
            return
        try:
            examined = self._guarded.examine(frame)
        except PictureError as error:
            self.camera.pass_over(error, quietly=self._video and self._guarded.failures > 1)
            self._note_sight(frame, "its frames cannot be examined")
            return
        step = examined.step
        self.camera.idle_until_s = self._examiner.idle_until_s
        self._frames, self._reused = self._frames + 1, self._reused + step.reused
        self._note_sight(frame, step.result.reason if step.result.reason in BLIND_REASONS else None)
        self._note_limits(step.result)
        self._publish_status()
        self.reporter.take(examined)
        if not step.reused:
            self._device.suspicions.offer(
                self.camera.name, frame.image_rgb, step.predictions, frame.monotonic_s
            )
            if step.result.canopy:
                self._canopies.append(step.result.canopy)
            else:
                self._canopies.clear()
        self._unpublished = step.result, frame.captured_at
        self._publish_frame()
        self._device.addons.on_frame(examined)
        self._examiner.effort.spent_on("report")

    def obey(self, command: str) -> None:
        """Carry out `pause`, `resume` or `picture`."""
        name = self.camera.name
        if command == "picture":
            if self._latest is None or self.camera.status.state == "offline":
                log.warning("camera %s has no picture to give", name)
            else:
                picture = encode_jpeg(self._latest.image_rgb)
                self._device.link.publish(self._device.topics.camera(name, "picture"), picture)
        elif self._recorded:
            log.warning("ignoring %s for %s: a recording would lose the frames", command, name)
        else:
            self.reporter.paused = command == "pause"
            self.reporter.remember()
            log.info("camera %s is %s", name, "paused" if self.reporter.paused else "running")
            if self.reporter.paused:
                self.flush()

    def flush(self) -> None:
        """Report what is still undecided, since no more frames come for now."""
        self.reporter.take_late(self._pipeline.flush())

    def finish(self) -> None:
        """End the findings of a source that has no more frames."""
        self.reporter.take_late(self._pipeline.flush(source_ended=True))
        self.reporter.report(self._pipeline.end_all("source_ended", self._latest))

    def tick(self) -> None:
        """Move the window over which rates are taken, and report the snoozes that have run out."""
        self._marks.append(self._mark())
        self.reporter.report(self._pipeline.end_snoozes(self._latest))

    def reconsider(self) -> None:
        """Look at the next frame afresh, since the model has learned."""
        self._examiner.reconsider()
        self.camera.idle_until_s = -math.inf

    def keep_up(self, again: bool) -> None:
        """Do the chores between frames. Retained messages may be wanted `again`."""
        self._publish_status(again)
        if self._status == "offline":
            self.flush()
        self.reporter.summarise_status()
        self._publish_frame()

    def _publish_status(self, again: bool = False) -> None:
        """Publish the status if it has changed, or if it is wanted `again`."""
        starting = self.camera.status.state == "starting" or (self._latest is None and not self.camera.stills)
        if (
            starting
            and self.camera.status.state != "offline"
            and time.monotonic() - self._began_s < _STARTING_S
        ):
            return
        status = self._condition()[0]
        if status == "offline" != self._status:
            self._examiner.interrupt()
        if again or status != self._status:
            self._status = self.reporter.status = status
            self._device.link.publish(self._device.topics.camera(self.camera.name, "status"), status, 1, True)

    def _publish_frame(self) -> None:
        """Publish the latest result, unless one went out within the last second."""
        if self._unpublished and time.monotonic() - self._published_s >= _FRAME_EVERY_S:
            topic = self._device.topics.camera(self.camera.name, "frame")
            result, captured_at = self._unpublished
            self._device.link.publish(topic, encode(result.as_json() | {"time": timestamp(captured_at)}))
            self._unpublished, self._published_s = None, time.monotonic()

    def stats(self) -> CameraStats:
        """Return counts since the start, and rates over the last ten seconds."""
        (then_s, then_frames, then_stages), (now_s, frames, stages) = self._marks[0], self._mark()
        lately = frames - then_frames
        return CameraStats(
            *self._condition(),
            paused=self.reporter.paused,
            fps=round(lately / max(now_s - then_s, 1e-3), 2),
            frames=frames,
            dropped=self.camera.status.dropped,
            reused=self._reused + self.camera.status.idle,
            patches=self._examiner.effort.patches,
            unreadable=self.camera.status.unreadable,
            unread=self._examiner.effort.unread,
            leaf_px=self._leaf_px,
            range_px=self._pipeline.range_px,
            zone=self._zone,
            canopy=self._canopy(),
            stage_ms={
                stage: round(1000 * (total_s - then_stages.get(stage, 0.0)) / max(lately, 1), 3)
                for stage, total_s in stages.items()
            },
        )

    def _canopy(self) -> Canopy | None:
        if not (seen := list(self._canopies)) or self._condition()[0] != "online":
            return None
        return Canopy(
            round(median(one.cover for one in seen), 3), round(median(one.yellow for one in seen), 3)
        )

    def _note_sight(self, frame: Frame, blind: str | None) -> None:
        agrees = (blind is None) == (self._blind is None)
        if (
            agrees
            or not self._video
            or self._steady_s is None
            or frame.monotonic_s - self._steady_s >= _STEADY_S
        ):
            self._blind, self._steady_s = blind, frame.monotonic_s

    def _note_limits(self, result: Result) -> None:
        self._leaf_px = result.leaf_px
        if self._examiner.effort.unread and not self._warned_of_pace:
            self._warned_of_pace = True
            log.warning(
                "camera %s passes more suspicious leaves than can be read: slow down", self.camera.name
            )
        if result.reason == "too_far" and not self._warned_of_range:
            self._warned_of_range = True
            log.warning(
                "camera %s is too far from the leaves to judge them: they must be %g px wide",
                self.camera.name,
                self._pipeline.range_px,
            )

    def _condition(self) -> tuple[CameraStatus, str | None]:
        status = self.camera.status
        if status.state in ("starting", "offline"):
            return "offline", status.reason or "starting"
        if self.retired:
            return "offline", "the source has ended"
        problem = "paused" if self.reporter.paused else self._blind
        return "blind" if problem else "online", problem

    def _mark(self) -> tuple[float, int, dict[str, float]]:
        return time.monotonic(), self._frames + self.camera.status.idle, dict(self._examiner.effort.stage_s)
