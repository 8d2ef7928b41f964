"""Regions that left the view before they were confirmed: read late, and reported if they are sure."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from leafscout.core.boxes import Size, same_leaf
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.findings.tracking.track import Tentative, Track, opening_threshold
from leafscout.inference.model import Thresholds
from leafscout.inference.results import Detection, Prediction
from leafscout.inference.verdict import lesions_lie_in

_MOST_BYTES = 32_000_000
_MOST_REGIONS = 128
_REMEMBERED = 32
_SLIVER = 0.5


@dataclass(frozen=True)
class Passed:
    """A diseased leaf that is no longer in view."""

    detection: Detection
    view: KeptPatch
    single_sighting: bool


@dataclass(frozen=True)
class Late:
    """What became of regions that had left the view."""

    passed: Sequence[Passed] = ()
    dropped: Sequence[KeptPatch] = ()
    """They could not be read."""


class Backlog:
    """Oldest first, under a cap on memory."""

    def __init__(
        self,
        thresholds: Thresholds,
        describe: Callable[[Prediction, Size], Detection | None],
        confirm_frames: int,
    ) -> None:
        self._thresholds, self._describe, self._confirm_frames = thresholds, describe, confirm_frames
        self._waiting: deque[tuple[Track, Tentative]] = deque()
        self._reported: deque[KeptPatch] = deque(maxlen=_REMEMBERED)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, tracks: Iterable[Track]) -> None:
        """Take regions that have left. A leaf goes before the close-up that holds it."""
        ordered = sorted(tracks, key=lambda track: (track.everywhere, -track.candidate.relevance))
        self._waiting += [(track, track.tentative) for track in ordered if track.tentative]

    def read(
        self, classify: Callable[[KeptPatch], Prediction], may_read: Callable[[], bool], last_chance: bool
    ) -> Late:
        """Read kept patches for as long as that is allowed, then give up those that do not fit."""
        passed, dropped = [], []
        for _ in range(len(self._waiting)):
            track, tentative = self._waiting.popleft()
            while tentative.unread and may_read():
                self._weigh(track, tentative, view := tentative.unread.pop(), classify(view))
            if tentative.unread:
                self._waiting.append((track, tentative))
            elif leaf := self._conclude(track, tentative):
                passed.append(leaf)
        while self._waiting and (last_chance or len(self) > _MOST_REGIONS or self._bytes() > _MOST_BYTES):
            track, tentative = min(
                self._waiting, key=lambda pair: (pair[0].hits, pair[0].candidate.relevance)
            )
            self._waiting.remove((track, tentative))
            if leaf := self._conclude(track, tentative):
                passed.append(leaf)
            else:
                dropped.append(tentative.unread[-1])
        return Late(passed, dropped)

    def _bytes(self) -> int:
        return sum(view.pixels.nbytes for _, tentative in self._waiting for view in tentative.unread)

    def _weigh(self, track: Track, tentative: Tentative, view: KeptPatch, prediction: Prediction) -> None:
        """The views come best first, so one that is not diseased ends the reading."""
        if prediction.disease >= opening_threshold(self._thresholds, prediction):
            track.diseased = [*track.diseased, prediction] if track.hits else [prediction]
            track.hits += 1
            tentative.note(view, prediction)
            if track.hits < self._confirm_frames:
                return
        elif view.worth[0]:
            track.hits = 0
        tentative.unread.clear()

    def _conclude(self, track: Track, tentative: Tentative) -> Passed | None:
        if not (track.hits and tentative.best):
            return None
        view, prediction = tentative.best
        single = track.hits < self._confirm_frames
        if single and _is_sliver(view):
            return None
        if single and not (tentative.unread or self._could_not_be_confirmed(track, tentative, view.size_wh)):
            return None
        if track.hits == 1 and prediction.disease < (1 + opening_threshold(self._thresholds, prediction)) / 2:
            return None
        boxes = [other.candidate.box for other in self._reported if other.frame == view.frame]
        if same_leaf(view.candidate.box, boxes).any() or lesions_lie_in(prediction, boxes):
            return None
        detection = self._describe(
            replace(prediction, probabilities=track.belief.probabilities), view.size_wh
        )
        self._reported.append(replace(view, pixels=view.pixels[:0].copy()))
        return Passed(detection, view, single) if detection else None

    def _could_not_be_confirmed(self, track: Track, tentative: Tentative, size_wh: Size) -> bool:
        """A region whose place was in view for long enough, and that still did not last, was a flash."""
        most = self._confirm_frames
        before = 0 if tentative.sudden else track.course.frames_before(tentative.first_box, size_wh, most)
        return tentative.overlooked <= 1 and before + track.hits + tentative.overlooked < most


def _is_sliver(view: KeptPatch) -> bool:
    """Say whether the frame's edge has cut off too much of a leaf for one sighting to count."""
    x0, y0, x1, y1 = view.candidate.box
    return not (view.worth[0] or view.candidate.whole) and min(x1 - x0, y1 - y0) < _SLIVER * max(
        x1 - x0, y1 - y0
    )
