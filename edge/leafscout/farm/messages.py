"""What the farm reads in a device's messages. Only what every release and every reduced form has is needed.

Anything may arrive, so each field is bounded, and a message that breaks a bound raises `ValueError`.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timezone
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StringConstraints
from pydantic_core import from_json

from leafscout.core.times import parse_time, timestamp
from leafscout.findings.advice import Advice, AdviceBook
from leafscout.findings.review import Review

URGENCIES = "same_day", "two_days", "days"
SCOUT = "scout/phone"
"""The device of a finding in a scout's photograph. No real one can have this id."""

_LARGEST_BYTES = 64_000
_SESSION_S = 7 * 86400


def _in_utc(text: str) -> str:
    try:
        return timestamp(parse_time(text).astimezone(timezone.utc))
    except (OverflowError, OSError) as error:
        raise ValueError(text) from error


def seconds(time: str) -> float:
    """Return a checked time as seconds since 1970."""
    return parse_time(time).timestamp()


def _dated(review: Review) -> Review:
    return replace(review, time=_in_utc(review.time), until=review.until and _in_utc(review.until))


Name = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Text = Annotated[str, AfterValidator(lambda text: text[:200])]
Time = Annotated[str, AfterValidator(_in_utc)]
Share = Annotated[float, Field(ge=0, le=1)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class Place(BaseModel):
    """A position."""

    lat: Annotated[float, Field(ge=-90, le=90)]
    lon: Annotated[float, Field(ge=-180, le=180)]
    of: Text = "leaf"
    accuracy_m: Number | None = None


class Message(BaseModel):
    """One message about a finding."""

    message_id: Name
    finding_id: Name
    state: Literal["new", "update", "end"]
    time: Time
    label: Name
    confidence: Share
    identified: bool
    tracked: bool = True
    reason: Text | None = None
    camera: Text | None = None
    sequence: Count | None = None
    stream: Text | None = None
    clock_trusted: bool = True
    sent_at: Time | None = None
    age_s: Number | None = None
    severity: Share | None = None
    position: Place | None = None
    zone: Text | None = None
    advice: Any = None
    review: Annotated[Review, AfterValidator(_dated)] | None = None

    @classmethod
    def read(cls, payload: str) -> "Message":
        """Read JSON that can be handed on as it came."""
        if len(payload) > _LARGEST_BYTES:
            raise ValueError("too large for a finding")
        return cls.model_validate(from_json(payload, allow_inf_nan=False))

    def seen_s(self, received_s: float) -> float:
        """Return when the leaf was seen. Where the device's clock is plainly wrong, go by the farm's."""
        stated_s = seconds(self.time)
        sent_s = seconds(self.sent_at) if self.sent_at else stated_s
        if stated_s <= received_s and (self.clock_trusted or received_s - sent_s < _SESSION_S):
            return stated_s
        return received_s - min(max(self.age_s or 0, 0), received_s)

    def waited_s(self, received_s: float) -> float | None:
        """Return how long ago the leaf was seen, or None if nobody knows."""
        if self.age_s is not None:
            return self.age_s
        return received_s - seconds(self.time) if self.clock_trusted else None

    def own_advice(self) -> dict[str, Any] | None:
        """Return the advice that the device gave, if it is whole."""
        if isinstance(self.advice, dict):
            with suppress(ValueError):
                known = {key: value for key, value in self.advice.items() if key in Advice.model_fields}
                return Advice.model_validate(known).model_dump()
        return None

    def urgency(self, book: AdviceBook, label: str) -> int:
        """Return the place of a label's urgency in `URGENCIES`, by the device's advice or else the farm's."""
        said = self.advice.get("urgency") if label == self.label and isinstance(self.advice, dict) else None
        if said not in URGENCIES:
            said = book.labels[label].urgency if label in book.labels else URGENCIES[-1]
        return URGENCIES.index(said)


class Canopy(BaseModel):
    """Shares of a camera's view."""

    cover: Share
    yellow: Share


class CameraHealth(BaseModel):
    """A camera's part of `stats`."""

    status: Text
    problem: Text | None = None
    frames: Count | None = None
    leaf_px: Number | None = None
    range_px: Number | None = None
    zone: Text | None = None
    canopy: Canopy | None = None


class _Outbox(BaseModel):
    depth: Count = 0


class Health(BaseModel):
    """A device's `stats`."""

    cameras: Annotated[dict[Name, CameraHealth], Field(max_length=200)]
    time: Time | None = None
    outbox: _Outbox = _Outbox()
    version: Text | None = None
    model: Text | None = None
    stream: Text | None = None
    sequence: Count = 0
    commands: tuple[Text, ...] = ()
    publish_crops: bool = False
    reload_problem: Text | None = None


class _Rule(BaseModel):
    level: Literal["low", "moderate", "high", "unknown"]


class _Risk(BaseModel):
    hutton: _Rule
    tomcast: _Rule
    leaf_mold: _Rule


class _ZoneWeather(BaseModel):
    risk: _Risk


class Weather(_ZoneWeather):
    """A device's `weather`."""

    zones: dict[Text, _ZoneWeather] = {}

    def levels(self, zone: str) -> dict[str, str]:
        """Return each rule's level in a zone."""
        return {name: rule.level for name, rule in self.zones.get(zone, self).risk}


class History(BaseModel):
    """A page of a device's history."""

    stream: Text
    first: Count
    last: Count
    messages: list[Any]
