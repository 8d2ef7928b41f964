"""Cameras as the service sees them: each captures on a thread, and one loop takes their frames in turn."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2

from leafscout.core.arrays import Image
from leafscout.core.boxes import Size
from leafscout.core.errors import LeafscoutError
from leafscout.core.images import size_of
from leafscout.core.redaction import redact
from leafscout.core.terminal import printable
from leafscout.sources.feed import Feed
from leafscout.sources.frames import Frame
from leafscout.sources.framing import apply_framing
from leafscout.sources.settings import CameraSettings
from leafscout.sources.uris import open_feed

_log = logging.getLogger(__name__)

_CHECK_S = 0.25
_STUCK_TIMEOUTS = 10
"""A thread that is silent for this many timeouts is stuck inside a driver, and another takes its place."""
_MOST_THREADS = 4
_RELEASE_S = 2.0


@dataclass(frozen=True)
class CameraStatus:
    """How a camera is doing."""

    state: Literal["starting", "online", "offline", "finished"] = "starting"
    reason: str | None = None
    """Why it is offline, and what to do."""
    captured: int = 0
    dropped: int = 0
    """Frames of a live camera that a newer one replaced before anybody took them."""
    idle: int = 0
    """Frames of an unchanged scene that were not even converted."""
    unreadable: int = 0
    size_wh: Size | None = None


class Camera:
    """One source, its waiting frame and its health. `changed` guards all three."""

    def __init__(self, settings: CameraSettings, feed: Feed, changed: threading.Condition) -> None:
        self.settings, self.name, self.feed = settings, settings.name, feed
        self.source, self.live, self.finite = feed.source, feed.live, feed.finite
        self.tracked, self.stills = feed.tracked, feed.stills
        self.status = CameraStatus()
        self.idle_until_s = -math.inf
        """Whoever takes the frames may say that it would not look at one from before then."""
        self._changed = changed
        self._in_use = False
        self._frame: Frame | None = None
        self._captures: list[_Capture] = []
        self._ended = False

    @property
    def finished(self) -> bool:
        """Say whether a finite source's last frame has been taken."""
        return self.status.state == "finished"

    def start(self) -> None:
        """Begin to capture. An earlier thread is told to end, and releases its device if it ever wakes."""
        self.stop()
        self._captures = [capture for capture in self._captures if capture.is_alive()] + [_Capture(self)]
        self._captures[-1].start()

    def stop(self) -> None:
        """Tell the capturing thread to end."""
        with self._changed:
            for capture in self._captures:
                capture.ending.set()
            self._changed.notify_all()

    def join(self, deadline_s: float) -> None:
        """Wait until the device is released, or until a monotonic time."""
        for capture in self._captures:
            capture.join(max(0.0, deadline_s - time.monotonic()))

    def take(self) -> Frame | None:
        """Return the next frame, if one waits."""
        with self._changed:
            if frame := self._frame:
                self._frame, self._in_use = None, True
                self._changed.notify_all()
                return frame
            if self._ended:
                self.status = replace(self.status, state="finished", reason=None)
            return None

    def handled(self, frame: Frame) -> None:
        """Learn that the frame that was taken last is done with, and that its findings are safe."""
        self.feed.handled(frame)
        with self._changed:
            self._in_use = False
            self._changed.notify_all()

    def watch(self) -> None:
        """Notice silence from outside the thread, since a driver may block for ever."""
        timeout_s, capture = self.feed.timeout_s, self._captures[-1]
        if timeout_s is None or self._ended:
            return
        silent_s = time.monotonic() - capture.heard_s
        if (
            silent_s > timeout_s * (4 if self.status.state == "starting" else 1)
            and self.status.state != "offline"
        ):
            self._lose(f"{self.source} has sent no frame for {timeout_s:g} s: check the camera")
        if (
            silent_s > _STUCK_TIMEOUTS * timeout_s
            and sum(c.is_alive() for c in self._captures) < _MOST_THREADS
        ):
            self.start()

    def _wants(self, monotonic_s: float, ending: threading.Event) -> bool:
        """At rest, a file's reader does not run ahead: the frame in use will say whether the rest lasts."""
        with self._changed:
            if not self.live and self.idle_until_s > -math.inf:
                self._changed.wait_for(lambda: not self._in_use or ending.is_set())
            if idle := monotonic_s < self.idle_until_s:
                self.status = replace(self.status, idle=self.status.idle + 1)
            return not idle

    def _put(self, frame: Frame, ending: threading.Event) -> None:
        size_wh = size_of(frame.image_rgb)
        with self._changed:
            if ending.is_set():
                return
            self._revive()
            if self.tracked and (before := self.status.size_wh) and before != size_wh:
                _log.warning("camera %s changed size from %dx%d to %dx%d", self.name, *before, *size_wh)
            captured, dropped = self.status.captured + 1, self.status.dropped + bool(self._frame)
            self._frame = frame
            self.status = replace(self.status, captured=captured, dropped=dropped, size_wh=size_wh)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.live or not self._frame or ending.is_set())

    def _revive(self) -> None:
        with self._changed:
            if self.status.state == "offline":
                _log.info("camera %s is online again", self.name)
            if self.status.state != "online":
                self.status = replace(self.status, state="online", reason=None)
                self._changed.notify_all()

    def _lose(self, reason: str) -> None:
        reason = printable(redact(reason))
        with self._changed:
            if reason != self.status.reason:
                _log.warning("camera %s is offline: %s", self.name, reason)
            self.status = replace(self.status, state="offline", reason=reason)
            self._changed.notify_all()

    def pass_over(self, error: LeafscoutError, quietly: bool = False) -> None:
        """Count a file or a frame that cannot be read."""
        _log.log(logging.DEBUG if quietly else logging.WARNING, "%s", error)
        with self._changed:
            self.status = replace(self.status, unreadable=self.status.unreadable + 1)

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()


class _Capture(threading.Thread):
    """Runs a camera's feed, and is its `Outlet`."""

    def __init__(self, camera: Camera) -> None:
        super().__init__(name=f"camera {camera.name}", daemon=True)
        self.ending = threading.Event()
        self.heard_s = time.monotonic()
        self._camera = camera

    def run(self) -> None:
        camera = self._camera
        while self.rest():
            try:
                camera.feed.run(self)
            except Exception as error:  # The other cameras go on, and so does this one if it can.
                _log.debug("camera %s failed", camera.name, exc_info=True)
                if not camera.finite:
                    self.lost(f"{camera.source} failed ({error!r}): trying again")
                    self.rest(_RELEASE_S)
                    continue
                self.unreadable(
                    LeafscoutError(f"{camera.source} failed ({error!r}), and is not read to its end")
                )
            if self.rest():
                camera._end()
            return

    def wants(self, monotonic_s: float) -> bool:
        return self._camera._wants(monotonic_s, self.ending)

    def deliver(self, frame: Frame) -> None:
        self.heard_s = time.monotonic()
        settings = self._camera.settings
        framed = replace(frame, image_rgb=apply_framing(frame.image_rgb, settings), masks=settings.ignore)
        self._camera._put(framed, self.ending)

    def alive(self) -> None:
        self.heard_s = time.monotonic()
        if self.rest():
            self._camera._revive()

    def lost(self, reason: str) -> None:
        self.heard_s = time.monotonic()
        if self.rest():
            self._camera._lose(reason)

    def unreadable(self, error: LeafscoutError) -> None:
        self._camera.pass_over(error)

    def rest(self, seconds: float = 0.0) -> bool:
        return not self.ending.wait(seconds)


class Cameras:
    """All of a device's cameras. Making this checks them; entering it starts them."""

    def __init__(self, settings: Sequence[CameraSettings], state_dir: Path | None = None) -> None:
        self._changed = threading.Condition()
        # Each of a decoder's threads holds frames, so the cameras share out the cores.
        threads = max(1, cv2.getNumberOfCPUs() // max(1, len(settings)))
        self._cameras = [Camera(one, open_feed(one, state_dir, threads), self._changed) for one in settings]
        self._turns = deque(self._cameras)
        self._in_hand: tuple[Camera, Frame] | None = None
        absences = [absence for camera in self._cameras if (absence := camera.feed.absence())]
        if absences and len(absences) == len(self._cameras):
            raise LeafscoutError(printable(absences[0]))

    def __enter__(self) -> "Cameras":
        for camera in self:
            camera.start()
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        if error is None:
            self._settle()
        for camera in self:
            camera.stop()
        deadline_s = time.monotonic() + _RELEASE_S
        for camera in self:
            camera.join(deadline_s)
            # An error that names its remedy, such as a failed engine, is no picture's fault.
            if error is None or isinstance(error, LeafscoutError):
                camera.feed.close()

    def put_back(self) -> None:
        """Leave the frame that was taken last for the next run."""
        self._in_hand = None

    def __iter__(self) -> Iterator[Camera]:
        return iter(self._cameras)

    @property
    def finished(self) -> bool:
        """Say whether every camera was finite, and has been read to its end."""
        return all(camera.finished for camera in self)

    def poll(self, timeout_s: float) -> tuple[Camera, Frame] | None:
        """Return a frame of the camera whose turn it is, or None when time is up or a state changes.

        Calling again says that the last frame's findings are safe.
        """
        self._settle()
        deadline_s = time.monotonic() + timeout_s
        with self._changed:
            states = [camera.status.state for camera in self]
            while True:
                for camera in self:
                    camera.watch()
                for _ in self._cameras:
                    camera = self._turns[0]
                    self._turns.rotate(-1)
                    if frame := camera.take():
                        self._in_hand = camera, frame
                        return self._in_hand
                left_s = deadline_s - time.monotonic()
                if left_s <= 0 or self.finished or states != [camera.status.state for camera in self]:
                    return None
                self._changed.wait(min(left_s, _CHECK_S))

    def upcoming(self) -> Image | None:
        """Return the pixels that `poll` would give now, if any wait."""
        with self._changed:
            return next((frame.image_rgb for camera in self._turns if (frame := camera._frame)), None)

    def _settle(self) -> None:
        if self._in_hand:
            (camera, frame), self._in_hand = self._in_hand, None
            camera.handled(frame)
