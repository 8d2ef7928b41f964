"""A finding as it is stored and published, and the `[findings]` table."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import PositiveInt

from leafscout.core.boxes import Box
from leafscout.core.diagnosis import Diagnosis
from leafscout.core.settings import Positive, Settings
from leafscout.findings.review import Review
from leafscout.geo.pose import Position

State: TypeAlias = Literal["new", "update", "end"]
EndReason: TypeAlias = Literal["gone", "left_view", "source_ended", "source_changed", "dismissed"]


@dataclass(frozen=True, kw_only=True)
class _Envelope:
    """Which message this is, and where and when it was made."""

    schema: Literal[1] = 1
    message_id: str
    """Unique, and unchanged when the message is sent again."""
    sequence: int | None = None
    """Counts the device's messages from 1, so that a subscriber can notice a gap."""
    stream: str | None = None
    """Names that count. A new state directory begins another."""
    finding_id: str
    """Shared by a finding's `new`, `update` and `end`."""
    state: State
    tracked: bool
    """False for a picture that stands alone. Only a review follows the `new` of such a finding."""
    reason: EndReason | None = None
    """Why an `end` was sent."""
    device: str
    camera: str
    source: str
    """A file's name within its folder, or an address without credentials or query."""
    model: str
    time: str
    """Of capture, in UTC, as RFC 3339."""
    clock_trusted: bool
    boot_id: str
    """With `uptime_s`, dates a message whose clock was wrong."""
    uptime_s: float


@dataclass(frozen=True, kw_only=True)
class Finding(Diagnosis, _Envelope):
    """One message about one diseased region."""

    box: Box
    """x0, y0, x1, y1 in pixels."""
    width: int
    height: int
    position: Position | None = None
    zone: str | None = None
    """The row or zone that the configuration names."""
    advice: dict[str, Any] | None = None
    weather: dict[str, Any] | None = None
    """The risk of disease from the farm's own sensors. It never changes the label."""
    readings: dict[str, Any] | None = None
    """The latest values of the farm's other sensors."""
    review: Review | None = None
    """The last decision of a person."""
    single_sighting: bool = False
    """Its frames did not overlap enough to confirm it, or it is from a picture that stands alone."""
    sent_at: str | None = None
    """When this copy was sent, by the device's clock. Null while it is only stored."""
    age_s: float | None = None
    """From capture to `sent_at`. Null if the device cannot know: take such a message to be old."""
    reduced: bool = False
    """Fields were left out, because the broker takes no larger message."""

    def is_quiet(self, now: datetime | None = None) -> bool:
        """Say whether a person has dealt with it, so that it should raise no alert."""
        return self.review is not None and self.review.is_quiet(now)

    def is_alert(self) -> bool:
        """Say whether this message tells of something that nobody has looked at yet."""
        return self.state != "end" and (self.review is None or self.review.lapsed)


class FindingSettings(Settings):
    """When a region becomes a finding, when it ends, and what is kept of it."""

    confirm_frames: PositiveInt = 3
    """The classifier must find a region diseased in this many frames."""
    end_after_s: Positive = 60.0
    """A finding ends when its place has been in good view for this long, with no disease there."""
    patches_per_frame: PositiveInt | None = None
    """Fixes the classifier's budget on a live camera, which otherwise follows its measured time."""
    crops_mb: Positive = 200.0
    publish_crops: bool = False
