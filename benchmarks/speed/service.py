"""Times `leafscout run` against a real Mosquitto, and the parts that it is made of."""

import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks.speed.scenes import FPS, loop_video
from benchmarks.speed.timing import LEAFSCOUT, Timer, Usage, measure, seconds_of
from leafscout.sources.frames import Frame
from leafscout.sources.video import Video
from testkit.broker import Broker

_START_FRAMES = 10


class Service:
    """Runs the command as a user does, each time with a new state directory."""

    def __init__(self, broker: Broker, model: Path | None) -> None:
        self._broker, self._options = broker, ["--model", model] if model else []

    def run(self, *sources: Path) -> Usage:
        """Run until the sources end and every finding is acknowledged."""
        with tempfile.TemporaryDirectory() as state:
            cameras = [word for source in sources for word in ("--source", source)]
            where = "--broker", self._broker.url, "--device-id", "bench", "--state-dir", state
            return measure(*LEAFSCOUT, "run", *cameras, *where, *self._options)

    def per_frame(self, video: Path) -> Timer:
        """Return a timer for one frame. Starting and stopping are taken off, by a run on the first few."""
        start = loop_video(video.with_stem(f"{video.stem}-start"), video, _START_FRAMES)
        count = Video(video).frame_count - _START_FRAMES
        return lambda: (self.run(video).seconds - self.run(start).seconds) / count


def decoding(video: Path, to_rgb: bool = True) -> Timer:
    """Return a timer for decoding one frame."""

    def timer() -> float:
        opened, started = Video(video), time.perf_counter()
        deque(opened.frames(wanted=lambda _: to_rgb), 0)
        return (time.perf_counter() - started) / opened.frame_count

    return timer


def without_decoding(video: Path, work: Callable[[Frame], object]) -> float:
    """Return the mean seconds of some work on each frame, while the decoder rests."""
    return statistics.mean(seconds_of(work, _decoded_ahead(video)))


def _decoded_ahead(video: Path) -> Iterator[Frame]:
    frames = Video(video).frames()
    while chunk := list(islice(frames, FPS)):
        time.sleep(0.02)
        yield from chunk
