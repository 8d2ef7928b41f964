"""Examining one camera's frames with no more work than they need."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from leafscout.core.boxes import Size, patch_around
from leafscout.findings.budget import Budget
from leafscout.findings.finding import EndReason, FindingSettings
from leafscout.findings.georeferencing import GroundView
from leafscout.findings.late import Backlog, Late
from leafscout.findings.pacing import Pacer
from leafscout.findings.tracking.motion import ChangeDetector, Thumbnail
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.findings.tracking.track import TrackedFinding
from leafscout.findings.tracking.tracker import Change, Sight, Tracker
from leafscout.inference.detector import Detector
from leafscout.inference.levels import plan_levels
from leafscout.inference.results import BLIND_REASONS, Detection, Prediction, Result, Scan
from leafscout.sources.frames import Frame

_FLUSH_S = 5.0
_NOWHERE = GroundView()


@dataclass(frozen=True)
class Step:
    """What one frame gave."""

    scan: Scan
    predictions: Sequence[Prediction]
    result: Result
    changes: Sequence[Change] = ()
    reused: bool = False
    late: Late = field(default_factory=Late)


@dataclass
class Effort:
    """Running totals of the work done."""

    patches: int = 0
    unread: int = 0
    stage_s: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    _mark_s: float = 0.0

    def begin(self) -> None:
        """Start timing a frame."""
        self._mark_s = time.perf_counter()

    def spent_on(self, stage: str) -> float:
        """Give a stage the time since the last one, and return that time."""
        before_s, self._mark_s = self._mark_s, time.perf_counter()
        self.stage_s[stage] += self._mark_s - before_s
        return self._mark_s - before_s


class FrameExaminer:
    """Turns a camera's frames, in order, into changes of findings."""

    def __init__(
        self,
        detector: Detector,
        settings: FindingSettings,
        *,
        tracked: bool = True,
        live: bool = False,
        stills: bool = False,
        findings: Sequence[TrackedFinding] = (),
    ) -> None:
        """Only `live` video has a patch budget. `stills` and untracked pictures reuse no answer."""
        self._detector, self._tracked, self._stills = detector, tracked, stills
        self._budget = Budget(settings.patches_per_frame) if live and not stills else None
        thresholds = detector.model.manifest.thresholds
        self._new_tracker = partial(Tracker, thresholds, self._describe, settings, stills)
        self._tracker = self._new_tracker(findings)
        self._backlog = Backlog(thresholds, self._describe, settings.confirm_frames)
        self._leaf_px = detector.leaf_px
        self._last: Step | None = None
        self._change_detector = ChangeDetector()
        self._pacer, self._next_look_s = None if live or stills else Pacer(), -math.inf
        self.effort = Effort()

    @property
    def findings(self) -> list[TrackedFinding]:
        """The open findings."""
        return self._tracker.findings

    @property
    def idle_until_s(self) -> float:
        """A frame from before then would get the last answer without being looked at."""
        resting_until_s = min(self._tracker.quiet_until_s, self._change_detector.resting_until_s)
        return max(resting_until_s, self._next_look_s) if self._last else -math.inf

    def step(self, frame: Frame, leaf_px: float | None = None, ground: GroundView = _NOWHERE) -> Step:
        """Examine the next frame. `ground` may know more, such as that it is too far."""
        self.effort.begin()
        if not self._tracked:
            return self._alone(frame, self._scan(frame, leaf_px, ground))
        now_s, tracker = frame.monotonic_s, self._tracker
        self._leaf_px = leaf_px or self._detector.leaf_px
        thumbnail = Thumbnail(frame.image_rgb, self._leaf_px)
        may_reuse = now_s < tracker.quiet_until_s and not self._stills
        unchanged = now_s < self._next_look_s or (may_reuse and self._change_detector.holds(thumbnail, now_s))
        self.effort.spent_on("track")
        if unchanged and self._last:
            return self._last
        scan = self._scan(frame, leaf_px, ground)
        if scan.reason in BLIND_REASONS and not scan.candidates:
            tracker.pass_over(now_s)
            late = self._catch_up(self._budget.patches(math.inf) if self._budget else None)
            step = Step(scan, (), self._detector.conclude(scan, (), frame.source), late=late)
        else:
            step = self._track(Sight(frame, ground, thumbnail, scan))
        if self._backlog:
            tracker.quiet_until_s = now_s
        if self._pacer:
            small = not scan.reason and scan.leaf_px and scan.leaf_px < self._leaf_px
            next_s = self._pacer.next_look_s(thumbnail, now_s, scan.leaf_px if small else None)
            self._next_look_s = -math.inf if tracker.confirming else next_s
        self._last = Step(scan, step.predictions, step.result, reused=True)
        self._change_detector.scanned(thumbnail, now_s)
        return step

    def interrupt(self) -> None:
        """Learn that the camera was away. Each open finding gets an `update` when it is seen again."""
        self._last = None
        self._tracker.interrupt()

    def reconsider(self) -> None:
        """Use no earlier answer again, since the model has learned."""
        self._last = None
        self._tracker.reconsider()

    def start_over(self, findings: Sequence[TrackedFinding]) -> None:
        """Forget all but these findings, as a restart does."""
        self._tracker, self._last = self._new_tracker(findings), None

    def flush(self, source_ended: bool = False) -> Late:
        """Decide, within a few seconds, the regions that no later frame will show."""
        self.effort.begin()
        self._tracker.release(source_ended)
        deadline_s = time.monotonic() + _FLUSH_S
        return self._read_late(lambda: time.monotonic() < deadline_s, last_chance=True)

    def end_all(self, reason: EndReason) -> list[Change]:
        """End every open finding."""
        return self._tracker.end_all(reason)

    def _scan(self, frame: Frame, leaf_px: float | None, ground: GroundView) -> Scan:
        scan = ground.judged(self._detector.scan(frame.image_rgb, leaf_px))
        self.effort.spent_on("scan")
        return scan

    def _track(self, sight: Sight) -> Step:
        due, scan = self._tracker.plan(sight), sight.scan
        allowed = self._budget.patches(self._tracker.crossing_s(scan.size_wh)) if self._budget else None
        self.effort.spent_on("track")
        fresh = self._detector.examine(list(due.values())[:allowed])
        self.effort.patches += len(fresh)
        took_s = self.effort.spent_on("classify")
        if self._budget:
            self._budget.spent(len(fresh), took_s)
        changes = self._tracker.settle(sight, list(due), fresh)
        predictions = self._tracker.predictions
        result = self._detector.conclude(scan, predictions, sight.frame.source)
        self.effort.spent_on("track")
        late = self._catch_up(allowed and max(allowed - len(fresh), 1))
        return Step(scan, predictions, result, changes, late=late)

    def _catch_up(self, patches: int | None) -> Late:
        reads = count()
        return self._read_late(lambda: patches is None or next(reads) < patches)

    def _read_late(self, may_read: Callable[[], bool], last_chance: bool = False) -> Late:
        self._backlog.add(self._tracker.take_departed())
        if not self._backlog:
            return Late()
        late = self._backlog.read(self._classify, may_read, last_chance)
        self.effort.unread += len(late.dropped)
        self.effort.spent_on("classify")
        return late

    def _classify(self, view: KeptPatch) -> Prediction:
        self._detector.engine.load(view.as_frame(), plan_levels(view.size_wh, self._leaf_px))
        self.effort.patches += 1
        return self._detector.examine([view.candidate])[0]

    def _alone(self, frame: Frame, scan: Scan) -> Step:
        predictions = self._detector.examine(scan.candidates)
        result = self._detector.conclude(scan, predictions, frame.source)
        self.effort.patches += len(predictions)
        self.effort.spent_on("classify")
        changes = []
        for found in result.detections:
            finding = TrackedFinding(str(uuid.uuid4()), found, found.box, scan.size_wh, False, ())
            changes.append(Change(finding, "new", found, crop=patch_around(found.box, scan.size_wh)))
        return Step(scan, predictions, result, changes)

    def _describe(self, prediction: Prediction, size_wh: Size) -> Detection | None:
        result = self._detector.conclude(Scan(size_wh, (prediction.candidate,), 1.0, 1.0), [prediction])
        return result.detections[0] if result.detections else None
