"""Timing calls and whole commands, and saying on what."""

import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import onnxruntime

from leafscout.core.board import read_text
from leafscout.core.terminal import progress

Timer: TypeAlias = Callable[[], float]
"""Does some work, and returns the seconds that one piece of it took."""

LEAFSCOUT = (sys.executable, "-m", "leafscout")
_SETTLE_S = 0.2
"""Long enough for the last runtime's threads to stop spinning."""

# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


@dataclass(frozen=True)
class Usage:
    """What one command took, from its start to its exit."""

    seconds: float
    peak_mb: float


def measure(*command: object) -> Usage:
    """Run a command, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return Usage(*map(float, done.stdout.split()))


def seconds_of(work: Callable[[Any], object], items: Iterable[Any]) -> list[float]:
    """Time the work on each item."""
    seconds = []
    for item in items:
        started = time.perf_counter()
        work(item)
        seconds.append(time.perf_counter() - started)
    return seconds


def median_of(
    work: Callable[[Any], object], items: Sequence[Any], record: list[float] | None = None
) -> Timer:
    """Return a timer for the median item. Every single time is added to `record`."""

    def timer() -> float:
        seconds = seconds_of(work, items)
        if record is not None:
            record.extend(seconds)
        return statistics.median(seconds)

    return timer


def interleave(timers: Mapping[str, Timer], rounds: int) -> dict[str, float]:
    """Run every timer once a round, so that a slow minute slows them all. Return each one's median."""
    seconds: dict[str, list[float]] = {name: [] for name in timers}
    for name in progress(list(timers) * rounds, unit="timing"):
        time.sleep(_SETTLE_S)
        seconds[name].append(timers[name]())
    return {name: statistics.median(values) for name, values in seconds.items()}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row is its heading."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def machine() -> str:
    """Name the processor and the runtimes."""
    named = re.search(r"model name\s*: (.+)", read_text("/proc/cpuinfo"))
    return (
        f"{cv2.getNumberOfCPUs()} cores of {named[1] if named else platform.machine()}, "
        f"ONNX Runtime {onnxruntime.__version__}, OpenCV {cv2.__version__}"
    )
