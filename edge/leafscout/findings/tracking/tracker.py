"""From regions in single frames to findings that begin, change and end."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from leafscout.core.boxes import Box, Size, area
from leafscout.core.diagnosis import Diagnosis
from leafscout.findings.finding import EndReason, FindingSettings, State
from leafscout.findings.georeferencing import GroundView
from leafscout.findings.tracking.association import coincide, is_return_of, within_a_gust
from leafscout.findings.tracking.course import is_cut
from leafscout.findings.tracking.motion import Thumbnail
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.findings.tracking.propagation import FORGET_S, Propagator
from leafscout.findings.tracking.track import REUSE_S, Tentative, Track, TrackedFinding, opening_threshold
from leafscout.inference.model import NO_LEAF, Thresholds
from leafscout.inference.results import BLIND_REASONS, Candidate, Detection, Prediction, Scan
from leafscout.inference.verdict import lesions_lie_in
from leafscout.sources.frames import Frame
from leafscout.sources.framing import is_masked

_REMEMBERED_PREDICTIONS = 8
_LEAST_MISSES = 3
_PASSING_S = 2.0
"""How long a region that has moved out of sight is waited for."""

_HIDDEN_LIMIT_S = 48 * 3600.0
"""Poor light or a cover hides lesions, so it keeps a finding open: through a night, but not for ever."""

_STILL_S = 20.0
"""The least time that an uploaded picture counts for. Those held up by an outage arrive together."""

_UPDATE_S = 60.0, 3600.0
_WORSE = 0.15
_BETTER_VIEW = 1.15


@dataclass(frozen=True)
class Sight:
    """One frame, as the tracker takes it."""

    frame: Frame
    ground: GroundView
    thumbnail: Thumbnail
    scan: Scan


@dataclass(frozen=True)
class Change:
    """Something to report about one finding."""

    finding: TrackedFinding
    state: State | None
    """None if there is only a better picture."""
    detection: Detection | None = None
    """None with `end`."""
    reason: EndReason | None = None
    crop: Box | None = None
    """The part of this frame that shows the finding better than any before."""
    after_absence: bool = False
    """An `update` that says that the finding is still there, now that its camera is back."""


class Tracker:
    """One camera's regions. For each frame that can be judged, call `plan` and then `settle`.

    A region opens at the model's own threshold for a detection, and stays open down to its threshold
    for a healthy leaf. Times are the source's own.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        describe: Callable[[Prediction, Size], Detection | None],
        settings: FindingSettings,
        stills: bool = False,
        findings: Sequence[TrackedFinding] = (),
    ) -> None:
        """`describe` names a prediction, and `findings` are those that an earlier run left open."""
        self._thresholds, self._describe = thresholds, describe
        self._settings, self._stills = settings, stills
        self._propagator = Propagator(findings, stills)
        self._now_s = self._step_s = self._followed_s = 0.0
        self.quiet_until_s = -math.inf
        """Until then, another look at the same scene would decide nothing."""

    @property
    def findings(self) -> list[TrackedFinding]:
        """The open findings."""
        return [track.finding for track in self._tracks if track.finding]

    @property
    def predictions(self) -> list[Prediction]:
        """The latest prediction of each of this frame's candidates that has a recent one."""
        return [
            replace(track.prediction, candidate=track.candidate)
            for track in self._propagator.sighted
            if track.prediction
            and self._now_s - track.classified_s <= REUSE_S
            and (track.hits or not track.tentative)
        ]

    @property
    def confirming(self) -> bool:
        """Whether a region in view has looked diseased, and needs more sightings."""
        return any(self._is_confirming(track) and not track.unseen_frames for track in self._tracks)

    def crossing_s(self, size_wh: Size) -> float:
        """Return the time in which the fastest region would cross the frame."""
        shares = [max(abs(track.course.step) / size_wh) for track in self._propagator.sighted]
        return self._step_s / float(max(shares)) if any(shares) else math.inf

    def plan(self, sight: Sight) -> dict[Track, Candidate]:
        """Follow the regions into this frame, and return those that are due, the most pressing first."""
        now_s, size_wh = sight.frame.monotonic_s, sight.scan.size_wh
        self._step_s = max(now_s - self._now_s, _STILL_S if self._stills else 0.0)
        self._now_s = self._followed_s = now_s
        self._propagator.propagate(sight.scan, sight.frame.image_rgb, sight.thumbnail, now_s)
        self.quiet_until_s = now_s + REUSE_S
        due = {}
        for track in self._tracks:
            if track.finding and (track.misses or track.target(size_wh) is None):
                self._propagator.send_home(track)
            if (track.finding or not track.unseen_frames) and (target := track.target(size_wh)):
                urgent = self._stills or self._is_urgent(track)
                if (next_s := now_s if urgent else track.next_prediction_s(sight.thumbnail)) <= now_s:
                    due[track] = target
                    track.waiting_since_s = now_s if track.waiting_since_s is None else track.waiting_since_s
                else:
                    self.quiet_until_s = min(self.quiet_until_s, next_s)
        return {track: due[track] for track in sorted(due, key=lambda track: self._rank(track, size_wh))}

    def settle(self, sight: Sight, due: Sequence[Track], predictions: Sequence[Prediction]) -> list[Change]:
        """Take fresh predictions for the first of the regions that `plan` gave. Only these can confirm one.

        A frame that cannot be judged may show a disease, but not that one has gone.
        """
        read = due[: len(predictions)]
        for track, prediction in zip(read, predictions, strict=True):
            track.take(prediction, sight.thumbnail, self._now_s)
            self._weigh(track, prediction, sight)
        for track in due[len(predictions) :]:
            self._keep_for_later(track, sight)
        self._propagator.remember_looks(sight.scan.size_wh)
        changes = []
        for track in sorted(read, key=lambda track: track.everywhere):
            changes += self._review(track, sight.thumbnail)
        judged = sight.scan.reason not in BLIND_REASONS and sight.scan.reason != "too_far"
        for track in self._tracks:
            if track.tentative and (track.finding or (not track.unseen_frames and self._is_shadowed(track))):
                track.tentative = None
            if judged and track.finding and (reason := self._why_ended(track, sight.thumbnail)):
                changes.append(self._end(track, reason))
        undecided = any((track.misses and not track.covered) or track.tentative for track in self._tracks)
        if len(read) < len(due) or undecided or self.confirming:
            self.quiet_until_s = self._now_s
        return changes

    def pass_over(self, now_s: float) -> None:
        """Let the time of a frame that shows nothing go by without counting against any finding."""
        self._now_s, self.quiet_until_s = now_s, now_s + REUSE_S
        if now_s - self._followed_s >= FORGET_S:
            self.release()
        elif any(track.tentative for track in self._tracks):
            self.quiet_until_s = now_s

    def release(self, always: bool = False) -> None:
        """Stop waiting for the unconfirmed regions of a moving camera, or `always`."""
        self._propagator.release(always)

    def take_departed(self) -> list[Track]:
        """Hand over the regions that have left before they were cleared or confirmed."""
        departed, self._propagator.departed = self._propagator.departed, []
        return departed

    def interrupt(self) -> None:
        """Classify every region afresh, and report each finding that still holds."""
        for track in self._tracks:
            track.prediction, track.owes_news = None, True

    def reconsider(self) -> None:
        """Classify every region afresh, since the model has learned."""
        self.quiet_until_s = -math.inf
        for track in self._tracks:
            track.prediction = None

    def end_all(self, reason: EndReason) -> list[Change]:
        """End every open finding."""
        return [self._end(track, reason) for track in self._tracks if track.finding]

    @property
    def _tracks(self) -> list[Track]:
        return self._propagator.tracks

    def _rank(self, track: Track, size_wh: Size) -> tuple[float, bool, float | None, float]:
        """First what is about to leave the view, then the half confirmed, then the longest waiting."""
        frames_left = math.inf if track.finding else track.course.frames_left(size_wh)
        soon = min(frames_left, 2 * self._settings.confirm_frames)
        return soon, not self._is_confirming(track), track.waiting_since_s, -track.candidate.relevance

    def _is_confirming(self, track: Track) -> bool:
        return 0 < track.hits < self._settings.confirm_frames

    def _is_urgent(self, track: Track) -> bool:
        """A finding that the scout has lost is looked for at once, if a new region beside it may be it."""
        if track.finding and track.unseen_frames and not track.misses:
            return any(
                self._is_confirming(new) and within_a_gust(track, new) for new in self._propagator.sighted
            )
        if track.hits and not (track.finding or self._is_confirming(track)):
            return not self._is_shadowed(track)
        return self._is_confirming(track)

    def _is_shadowed(self, track: Track) -> bool:
        """Say whether a region is one more view of a leaf that has a finding."""
        return any(
            (coincide(track, other) and (track.everywhere or not _is_adrift(other)))
            or (track.hits and not _is_adrift(other) and _sees_fringe_of(track, other))
            for other in self._tracks
            if other.finding and other is not track
        )

    def _tentative(self, track: Track) -> Tentative:
        track.tentative = track.tentative or Tentative(track.candidate.box, self._propagator.move.cut)
        return track.tentative

    def _keep_for_later(self, track: Track, sight: Sight) -> None:
        """Keep the best few patches of an undecided region that the budget did not reach."""
        if not track.finding and (track.hits or track.shows_more(sight.scan.size_wh)):
            tentative = self._tentative(track)
            views = [*tentative.unread, KeptPatch.of(track.candidate, sight.frame, sight.ground)]
            tentative.unread = sorted(views, key=lambda view: view.worth)[-self._settings.confirm_frames :]

    def _weigh(self, track: Track, prediction: Prediction, sight: Sight) -> None:
        opening = opening_threshold(self._thresholds, prediction)
        closing = min(self._thresholds.clear, opening)
        returned = track.misses > 0 or track.hits > 0
        if prediction.disease >= closing:
            track.misses, track.missed_s, track.covered = 0, 0.0, False
        elif track.finding:
            covered = sight.scan.foliage < self._thresholds.plant or _is_covered(prediction, sight)
            uncovered = track.covered and not (covered or track.course.travelling)
            track.misses, track.covered = 1 if uncovered else track.misses + 1, covered
        if prediction.disease < opening:
            # The frame's edge may have cut the lesion off a leaf that is on its way out.
            if not (
                track.tentative and track.course.moving and is_cut(track.candidate.box, sight.scan.size_wh)
            ):
                doubtful = prediction.disease >= closing and not track.finding
                track.hits = max(0, track.hits - 1) if doubtful else 0
                track.tentative = track.tentative if track.hits else None
            return
        if track.finding:
            track.hits = track.hits + 1 if returned and self._is_stranger(track.finding, prediction) else 0
        else:
            track.hits = min(track.hits + 1, self._settings.confirm_frames)
            self._tentative(track).note(
                KeptPatch.of(prediction.candidate, sight.frame, sight.ground), prediction
            )
        kept = [] if track.hits == 1 else track.diseased
        track.diseased = [*kept, prediction][-_REMEMBERED_PREDICTIONS:]

    def _is_stranger(self, finding: TrackedFinding, prediction: Prediction) -> bool:
        """Say whether what has come into a finding's empty place is surely another disease."""
        detection = self._describe(prediction, finding.size_wh)
        return detection is not None and is_other_disease(finding.diagnosis, detection)

    def _review(self, track: Track, thumbnail: Thumbnail) -> list[Change]:
        confirmed = track.hits >= self._settings.confirm_frames
        if not track.diseased or track.diseased[-1] is not track.prediction:
            return []
        if not (confirmed or (track.finding and not track.hits)):
            return []
        detection = self._describe(track.belief, thumbnail.size_wh)
        if detection is None:
            return []
        if not confirmed:
            return self._update(track, detection)
        replaced = [self._end(track, "gone")] if track.finding else []
        return replaced + self._open(track, detection, thumbnail)

    def _open(self, track: Track, detection: Detection, thumbnail: Thumbnail) -> list[Change]:
        """Open a finding, unless this is one more view of a leaf that has one."""
        for other in self._tracks:
            if (finding := other.finding) and _takes_over(track, other, finding.diagnosis, detection):
                track.finding, track.hits = finding, 0
                track.told_s, track.owes_news = other.told_s, other.owes_news
                other.finding, other.misses, other.missed_s, other.look = None, 0, 0.0, None
                finding.box, finding.everywhere = track.candidate.box, False
                return []
        if self._is_shadowed(track):
            return []
        track.hits, track.told_s, track.owes_news = 0, self._now_s, False
        track.finding = TrackedFinding(
            str(uuid.uuid4()),
            detection,
            track.candidate.box,
            thumbnail.size_wh,
            track.everywhere,
            thumbnail.light,
        )
        return [Change(track.finding, "new", detection, crop=_better_view(track.finding, track.diseased[-1]))]

    def _update(self, track: Track, detection: Detection) -> list[Change]:
        """Report a new name or a worse leaf. Each report doubles the wait for the next."""
        finding = track.finding
        if finding is None:
            return []
        crop, told = _better_view(finding, track.diseased[-1]), finding.diagnosis
        named = detection.identified and not told.identified
        renamed = detection.label != told.label and (detection.identified or not told.identified)
        wait_s = 0.0 if named else min(_UPDATE_S[0] * 2 ** min(finding.updates, 10), _UPDATE_S[1])
        if track.owes_news or (
            (named or renamed or has_grown(told, detection))
            and len(track.diseased) >= self._settings.confirm_frames
            and self._now_s - track.told_s >= wait_s
        ):
            finding.diagnosis, owed = detection, track.owes_news
            finding.updates, track.told_s, track.owes_news = finding.updates + 1, self._now_s, False
            return [Change(finding, "update", detection, crop=crop, after_absence=owed)]
        return [Change(finding, None, detection, crop=crop)] if crop else []

    def _why_ended(self, track: Track, thumbnail: Thumbnail) -> EndReason | None:
        outside = track.target(thumbnail.size_wh) is None
        track.misses += outside
        if track.finding is None or not track.misses:
            return None
        end_after_s = self._settings.end_after_s
        passed = outside or track.course.travelling
        if track.misses > 1 or track.classified_s < self._now_s:
            hidden = not outside and thumbnail.is_dimmer_than(track.finding.light)
            hidden = hidden or (track.covered and not passed)
            track.missed_s += self._step_s * (end_after_s / _HIDDEN_LIMIT_S if hidden else 1)
        if track.misses < _LEAST_MISSES or track.missed_s < min(
            _PASSING_S if passed else math.inf, end_after_s
        ):
            return None
        return "left_view" if passed or track.covered or track.strayed else "gone"

    def _end(self, track: Track, reason: EndReason) -> Change:
        finding, track.finding, track.misses, track.missed_s = track.finding, None, 0, 0.0
        track.covered = track.strayed = False
        assert finding is not None
        return Change(finding, "end", reason=reason)


def _is_covered(prediction: Prediction, sight: Sight) -> bool:
    """Say whether a place shows something other than foliage: a crate, a person or a mask."""
    box = prediction.candidate.box
    return (
        prediction.probabilities[NO_LEAF] > 0.5
        or sight.thumbnail.is_flat(box)
        or (not prediction.candidate.whole and is_masked(box, sight.scan.size_wh, sight.frame.masks))
    )


def _takes_over(track: Track, other: Track, told: Diagnosis, detection: Detection) -> bool:
    """Say whether a newly confirmed region is the leaf of another track's finding."""
    if track.everywhere:
        return False
    if not _is_adrift(other):
        return other.unseen_frames > 0 and coincide(track, other)
    return is_return_of(track, other) and not (other.misses and is_other_disease(told, detection))


def _sees_fringe_of(track: Track, other: Track) -> bool:
    """Say whether a patch looks diseased only because it takes in a neighbouring finding's lesions."""
    x0, y0, x1, y1 = other.box.astype(int).tolist()
    return not track.everywhere and lesions_lie_in(track.diseased[-1], [(x0, y0, x1, y1)])


def _is_adrift(track: Track) -> bool:
    """Say whether a finding has no leaf of its own just now."""
    return track.everywhere or track.misses > 0


def has_grown(told: Diagnosis, now: Diagnosis) -> bool:
    """Say whether a leaf is enough worse than was reported to be news."""
    return now.severity >= told.severity + _WORSE


def is_other_disease(one: Diagnosis, other: Diagnosis) -> bool:
    """Say whether two names are both sure, and differ."""
    return one.identified and other.identified and one.label != other.label


def _better_view(finding: TrackedFinding, prediction: Prediction) -> Box | None:
    """Prefer a large, sure and uncut view."""
    box = prediction.candidate.box
    worth = prediction.disease * math.sqrt(area(box)) * (0.5 if is_cut(box, finding.size_wh) else 1.0)
    if worth <= finding.best_view * _BETTER_VIEW:
        return None
    finding.best_view = worth
    return prediction.candidate.patch
