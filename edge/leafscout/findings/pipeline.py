"""From a camera's frames to findings. The service, the survey and `findings_from` all go through here."""

import logging
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, TypeAlias, TypeVar

from leafscout.core.arrays import Image
from leafscout.core.board import default_device_id
from leafscout.core.boxes import Box, Size, patch_around
from leafscout.core.diagnosis import Diagnosis
from leafscout.core.times import timestamp
from leafscout.findings.advice import AdviceBook
from leafscout.findings.deciding import as_named
from leafscout.findings.dismissed import has_changed
from leafscout.findings.examiner import FrameExaminer, Step
from leafscout.findings.finding import EndReason, Finding, FindingSettings, State
from leafscout.findings.georeferencing import Georeferencer, GroundView
from leafscout.findings.late import Late, Passed
from leafscout.findings.review import Review
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.findings.tracking.track import TrackedFinding
from leafscout.findings.tracking.tracker import Change, has_grown
from leafscout.geo.settings import Mount
from leafscout.inference.detector import Detector
from leafscout.inference.results import Detection
from leafscout.sources.clock import Clock
from leafscout.sources.frames import Frame

log = logging.getLogger(__name__)

T = TypeVar("T")
Open: TypeAlias = tuple[TrackedFinding, Finding]
"""A finding that is being tracked, with its latest message. That is an `end` if it has been dismissed."""
Recall: TypeAlias = Callable[[Detection, Box, Image], Finding | None]
"""From a new detection, its patch and its frame, to the dismissed finding that it repeats."""


@dataclass(frozen=True)
class Equipment:
    """What the pipelines of one device share."""

    detector: Detector
    georeferencer: Georeferencer
    advice: AdviceBook
    settings: FindingSettings = field(default_factory=FindingSettings)
    device_id: str = field(default_factory=default_device_id)
    clock: Clock = field(default_factory=Clock)


@dataclass(frozen=True)
class LateFinding:
    """A leaf that was out of view by the time that it was decided, so it begins and ends at once."""

    new: Finding
    end: Finding
    view: KeptPatch


@dataclass(frozen=True)
class Leftovers:
    """What became of regions of earlier frames."""

    findings: Sequence[LateFinding] = ()
    dropped: Sequence[KeptPatch] = ()
    """Patches that could not be read. Their ground is not healthy."""

    @property
    def messages(self) -> list[Finding]:
        """The findings' messages, in order."""
        return [message for late in self.findings for message in (late.new, late.end)]


@dataclass(frozen=True)
class Examined:
    """One frame, and all that was made of it."""

    camera: str
    frame: Frame
    ground: GroundView
    step: Step
    findings: Sequence[Finding] = ()
    crops: Mapping[str, Box] = field(default_factory=dict)
    """By finding id: the part of this frame that shows the finding better than any before."""
    leftovers: Leftovers = field(default_factory=Leftovers)


class Pipeline:
    """Examines one camera's frames in order, and tracks, places and advises on what they show."""

    def __init__(
        self,
        equipment: Equipment,
        camera: str,
        mount: Mount | None = None,
        leaf_px: float | None = None,
        *,
        tracked: bool = True,
        live: bool = False,
        stills: bool = False,
        left_open: Sequence[Open] = (),
        recall: Recall = lambda *_: None,
    ) -> None:
        """`leaf_px` is the camera's own setting. `left_open` is what an earlier run did not end."""
        self.camera, self.tracked = camera, tracked
        self.followed = {finding.finding_id: (finding, message) for finding, message in left_open}
        self.examiner = FrameExaminer(
            equipment.detector,
            equipment.settings,
            tracked=tracked,
            live=live,
            stills=stills,
            findings=[finding for finding, _ in left_open],
        )
        self._equipment, self._mount, self._leaf_px = equipment, mount or Mount(), leaf_px
        self._recall, self._unplaced = recall, False
        self.range_px = equipment.detector.range_px(leaf_px)

    def prepare(self, size_wh: Size) -> None:
        """Get ready for a video's frames. On a Jetson this may compile an engine."""
        self._equipment.detector.prepare(size_wh, self._leaf_px)

    def examine(self, frame: Frame) -> Examined:
        """Take the next frame."""
        view = self._equipment.georeferencer.view
        ground = self._placing(lambda: view(frame, self._mount, self.range_px)) or GroundView()
        step, findings, crops = self.examiner.step(frame, self._leaf_px, ground), [], {}
        for change in filter(None, (self._unless_dismissed(one, frame) for one in step.changes)):
            if change.state == "end":
                findings.append(self._ending(change, frame))
            elif change.state and change.detection and self._is_news(change, change.detection):
                findings.append(self._sighting(change.finding, change.state, change.detection, frame, ground))
            if change.crop:
                crops[change.finding.finding_id] = change.crop
        return Examined(self.camera, frame, ground, step, findings, crops, self._leftovers(step.late))

    def flush(self, source_ended: bool = False) -> Leftovers:
        """Decide what is still undecided, since the camera has stopped or is away."""
        return self._leftovers(self.examiner.flush(source_ended))

    def recover(self, again: bool) -> None:
        """Go on after an exception, which may have left the tracker knowing what was never reported."""
        if again or {finding.finding_id for finding in self.examiner.findings} != self.followed.keys():
            self.examiner.start_over([finding for finding, _ in self.followed.values()])

    def end_all(self, reason: EndReason, last_frame: Frame | None = None) -> list[Finding]:
        """End every open finding."""
        changes = (self._unless_dismissed(change, None) for change in self.examiner.end_all(reason))
        return [self._ending(change, last_frame) for change in changes if change]

    def revise(self, message: Finding) -> None:
        """Take what a person's decision has made of a finding that is being followed."""
        self.followed[message.finding_id] = self.followed[message.finding_id][0], message

    def end_snoozes(self, last_frame: Frame | None) -> list[Finding]:
        """Return an `update` for each open finding whose snooze has run out."""
        updates = []
        for finding, last in self.followed.values():
            if (review := last.review) and review.until and not (review.lapsed or review.is_quiet()):
                woken = replace(last, **self._common(finding, last, last_frame), state="update")
                updates.append(
                    replace(woken, review=replace(review, lapsed=True), uptime_s=round(time.monotonic(), 3))
                )
        for update in updates:
            self.revise(update)
        return updates

    def _unless_dismissed(self, change: Change, frame: Frame | None) -> Change | None:
        """A dismissed leaf is still tracked, in silence, and becomes a new finding if it changes."""
        finding, found = change.finding, change.detection
        if change.state == "new" and found and change.crop and frame and self.tracked:
            old = self._recall(found, change.crop, frame.image_rgb)
            if old is None or old.finding_id in self.followed:
                return change
            finding.finding_id = old.finding_id
            self.followed[old.finding_id] = finding, old
        _, last = self.followed.get(finding.finding_id, (None, None))
        if last is None or last.reason != "dismissed":
            return change
        if change.state == "end":
            del self.followed[finding.finding_id]
        elif change.state == "update" and found and has_changed(last, found):
            del self.followed[finding.finding_id]
            finding.finding_id, finding.updates, finding.best_view = str(uuid.uuid4()), 0, 0.0
            return Change(finding, "new", found, crop=patch_around(found.box, finding.size_wh))
        else:
            _measure_growth_from(last, finding)
        return None

    def _is_news(self, change: Change, found: Detection) -> bool:
        """Once a person has named or dealt with a finding, the model's second thoughts are not."""
        _, last = self.followed.get(change.finding.finding_id, (None, None))
        if last is None or last.review is None or has_grown(last, found):
            return True
        if not last.is_quiet() and (change.after_absence or not last.review.label):
            return True
        _measure_growth_from(last, change.finding)
        return False

    def _review_of(self, finding: TrackedFinding) -> Review | None:
        """A finding that is treated or snoozed is reported only when that no longer holds."""
        _, last = self.followed.get(finding.finding_id, (None, None))
        review = last.review if last else None
        return review and replace(review, lapsed=review.decision != "confirmed")

    def _leftovers(self, late: Late) -> Leftovers:
        return Leftovers([self._passing(leaf) for leaf in late.passed], late.dropped)

    def _passing(self, leaf: Passed) -> LateFinding:
        view, found = leaf.view, leaf.detection
        finding = TrackedFinding(str(uuid.uuid4()), found, found.box, view.size_wh, False, ())
        new = self._sighting(finding, "new", found, view.frame, view.ground, leaf.single_sighting)
        del self.followed[finding.finding_id]
        return LateFinding(
            new, replace(new, message_id=str(uuid.uuid4()), state="end", reason="left_view"), view
        )

    def _sighting(
        self,
        finding: TrackedFinding,
        state: State,
        detection: Detection,
        frame: Frame,
        ground: GroundView,
        single_sighting: bool = False,
    ) -> Finding:
        message = Finding(
            **detection.diagnosis_fields(),
            **self._common(finding, detection, frame),
            finding_id=finding.finding_id,
            state=state,
            tracked=self.tracked,
            camera=self.camera,
            source=frame.source,
            model=self._equipment.detector.model.identity,
            uptime_s=round(frame.monotonic_s if frame.time_from == "clock" else time.monotonic(), 3),
            box=detection.box,
            position=self._placing(lambda: ground.place(detection.box)),
            zone=ground.zone,
            review=self._review_of(finding),
            single_sighting=single_sighting or not self.tracked,
        )
        message = as_named(message, self._equipment.advice)
        if self.tracked:
            self.followed[finding.finding_id] = finding, message
        return message

    def _ending(self, change: Change, frame: Frame | None) -> Finding:
        """An `end` keeps the diagnosis and the place of the message before."""
        _, last = self.followed.pop(change.finding.finding_id)
        return replace(
            last,
            **self._common(change.finding, last, frame),
            state="end",
            reason=change.reason,
            uptime_s=round(time.monotonic(), 3),
            box=change.finding.box,
            weather=None,
            readings=None,
        )

    def _common(self, finding: TrackedFinding, diagnosis: Diagnosis, frame: Frame | None) -> dict[str, Any]:
        equipment, clock = self._equipment, self._equipment.clock
        return {
            "message_id": str(uuid.uuid4()),
            "device": equipment.device_id,
            "time": timestamp(frame.captured_at if frame else datetime.now(timezone.utc)),
            "clock_trusted": clock.trusts(frame) if frame else clock.trusted,
            "boot_id": clock.boot_id,
            "width": finding.size_wh[0],
            "height": finding.size_wh[1],
            "advice": equipment.advice.for_finding(diagnosis.label, diagnosis.identified),
        }

    def _placing(self, work: Callable[[], T]) -> T | None:
        """A pose comes from other people's files and receivers, and a bad one must not hide a disease."""
        try:
            return work()
        except Exception:
            if not self._unplaced:
                log.exception("a frame could not be placed, and detection goes on without its position")
            self._unplaced = True
            return None


def _measure_growth_from(told: Finding, finding: TrackedFinding) -> None:
    """An update was held back, so subscribers still know the severity of the one before."""
    finding.diagnosis = replace(finding.diagnosis, severity=told.severity)
