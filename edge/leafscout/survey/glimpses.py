"""Frames of a video or a run that showed disease which never became a finding."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from leafscout.survey.sightings import Sighting

_GAP_S, _LONGEST_S = 1.0, 5.0
_MOST_PICTURES = 200


@dataclass
class Glimpse:
    """A few frames in a row, and the surest of what they showed."""

    best: Sighting
    start_s: float
    end_s: float
    frames: int
    jpeg: bytes | None


class Glimpses:
    """One camera's diseased frames, and the times at which a finding explains them."""

    def __init__(self) -> None:
        self._runs: list[Glimpse] = []
        self._explained: list[tuple[float, float]] = []

    def add(self, sighting: Sighting, frames: int = 1, jpeg: bytes | None = None) -> None:
        """Note diseased frames, in the order of their times."""
        (start_s, end_s), jpeg = sighting.during_s, jpeg if len(self._runs) < _MOST_PICTURES else None
        last = self._runs[-1] if self._runs else None
        if last and 0 <= start_s - last.end_s <= _GAP_S and start_s - last.start_s <= _LONGEST_S:
            last.end_s, last.frames = end_s, last.frames + frames
            if sighting.confidence > last.best.confidence:
                last.best, last.jpeg = sighting, jpeg
        else:
            self._runs.append(Glimpse(sighting, start_s, end_s, frames, jpeg))

    def explain(self, start_s: float, end_s: float) -> None:
        """Note that a finding was in view."""
        self._explained.append((start_s, end_s))

    def unconfirmed(self, slack_s: float) -> Iterator[Glimpse]:
        """Yield the runs that no finding came within `slack_s` of."""
        spans = sorted(self._explained)
        starts, ends = [start for start, _ in spans], list(accumulate((end for _, end in spans), max))
        for run in self._runs:
            begun = bisect_right(starts, run.end_s + slack_s)
            if not begun or ends[begun - 1] < run.start_s - slack_s:
                yield run
