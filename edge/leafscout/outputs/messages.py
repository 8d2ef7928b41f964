"""The payloads other than a finding, and how any payload is written."""

import base64
import json
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from leafscout.core.boxes import Box
from leafscout.findings.finding import Finding
from leafscout.findings.review import Decision
from leafscout.findings.weather.rules import Risk
from leafscout.geo.pose import Position
from leafscout.inference.canopy import Canopy

DeviceStatus: TypeAlias = Literal["online", "stopped", "offline"]
CameraStatus: TypeAlias = Literal["online", "blind", "offline"]


Command: TypeAlias = Literal["pause", "resume", "picture"]
Permission: TypeAlias = Literal[Command, "review"]
"""What `commands` may list."""

_Sequence: TypeAlias = Annotated[int, Field(ge=1, lt=2**62)]


@dataclass(frozen=True)
class OpenFinding:
    """The latest message of a finding that has not ended, in short."""

    finding_id: str
    message_id: str
    time: str
    label: str
    confidence: float
    identified: bool
    box: Box
    position: Position | None
    quiet: bool = False
    """It is treated or snoozed, and should raise no alert."""
    relayed: bool = False
    """It is another service's, which has the same device id."""

    @classmethod
    def of(cls, message: Finding) -> "OpenFinding":
        """Shorten a message."""
        shared = {one.name: getattr(message, one.name) for one in fields(cls)[:-2]}
        return cls(**shared, quiet=message.is_quiet())


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What one camera has before it now."""

    schema: Literal[1] = 1
    device: str
    camera: str
    open: tuple[OpenFinding, ...]
    last_judged: str | None
    """When a frame could last be judged. Null if none has been."""
    clock_trusted: bool
    status: CameraStatus = "offline"
    """The camera's."""
    instance: str = ""
    """Tells apart services that have one device id."""
    shared_id: bool = False
    """Another service has this device id."""


@dataclass(frozen=True)
class CameraStats:
    """Counts are since the start. Rates and times are since the last `stats`."""

    status: CameraStatus
    problem: str | None
    """Why the camera is offline or blind."""
    paused: bool
    fps: float
    frames: int
    dropped: int
    """Live frames that a newer one replaced."""
    reused: int
    """Frames of an unchanged scene, which kept the answer of an earlier one."""
    patches: int
    """Runs of the classifier."""
    unreadable: int
    stage_ms: dict[str, float]
    """The mean time that a frame spent in each stage."""
    leaf_px: int | None = None
    """The width of the typical leaf in the latest frame. Null if it showed no foliage."""
    range_px: float | None = None
    """The width under which this camera's leaves are `too_far`."""
    unread: int = 0
    """Suspicious regions that left the view, and that the classifier never had time for."""
    zone: str | None = None
    canopy: Canopy | None = None
    """The median of the latest frames. Null while the light or the colour cannot be trusted."""


@dataclass(frozen=True)
class OutboxStats:
    """The state of the store of findings."""

    depth: int
    """Messages that the broker has not acknowledged."""
    unsaved: int
    """Those of them that are in memory only, because the disk cannot be written."""
    dropped: int
    """Unsent messages that the byte cap has ever forced out."""
    bytes: int
    damaged: int = 0
    """Unsent messages that could not be read, and that this run has set aside."""


@dataclass(frozen=True, kw_only=True)
class Stats:
    """The health of one device."""

    schema: Literal[1] = 1
    device: str
    time: str
    clock_trusted: bool
    boot_id: str
    uptime_s: float
    model: str
    engine: dict[str, str | None]
    """`backend`, `precision`, and a `note` if they are not what was asked for."""
    temperature_c: float | None
    """Of the hottest sensor on the board."""
    fps: float
    dropped: int
    outbox: OutboxStats
    cameras: dict[str, CameraStats]
    instance: str = ""
    """Tells apart services that have one device id."""
    shared_id: bool = False
    """Another service has this device id."""
    version: str | None = None
    """Of the software."""
    stream: str | None = None
    sequence: int = 0
    """Of the device's latest finding message, sent or not."""
    commands: tuple[str, ...] = ()
    """What the configuration allows, such as `review`."""
    publish_crops: bool = False
    lessons: int = 0
    """How many false alarms and cleared patches the site's model has learned from."""
    reload_problem: str | None = None
    """Why the last reload was refused."""


@dataclass(frozen=True)
class ZoneWeather:
    """The risk in a zone that has sensors of its own."""

    risk: Risk
    readings: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class WeatherReport:
    """The risk of disease that the farm's own sensors show."""

    schema: Literal[1] = 1
    device: str
    time: str
    clock_trusted: bool
    risk: Risk
    readings: dict[str, float | None]
    """By sensor. Temperature is in °C, and leaf wetness is 1 or 0. Null when a reading has lapsed."""
    zones: dict[str, ZoneWeather] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """The answer to a decision. Its effect is in the finding's own messages."""

    schema: Literal[1] = 1
    finding_id: str
    decision: Decision
    request_id: str | None = None
    problem: str | None = None
    """Why it was not carried out."""


@dataclass(frozen=True, kw_only=True)
class Latest:
    """The finding that a camera has last called attention to. Home Assistant's buttons act on it."""

    schema: Literal[1] = 1
    finding_id: str
    label: str
    time: str
    summary: str
    """Its name and its last decision, in words."""
    corrected_to: str | None
    """The name that a person has given it, if that is one of the model's."""


@dataclass(frozen=True, kw_only=True)
class FindingCrop:
    """A finding's picture. A later one of the same finding is better."""

    schema: Literal[1] = 1
    finding_id: str
    jpeg: str
    """In Base64."""

    @classmethod
    def of(cls, finding_id: str, content: bytes) -> "FindingCrop":
        """Wrap the bytes of a JPEG file."""
        return cls(finding_id=finding_id, jpeg=base64.b64encode(content).decode())

    @property
    def content(self) -> bytes:
        """The file's bytes. Raises `ValueError` if they are not in Base64."""
        return base64.b64decode(self.jpeg, validate=True)


@dataclass(frozen=True)
class HistoryRequest:
    """Asks for the finding messages whose `sequence` is from `first` to `last`."""

    first: _Sequence
    last: _Sequence
    pictures: bool = False
    """Send their pictures too, if `publish_crops` is on."""


@dataclass(frozen=True, kw_only=True)
class HistoryPage:
    """All that the device still has from `first` to `last`, which may be less than was asked for."""

    schema: Literal[1] = 1
    device: str
    stream: str
    first: int
    last: int
    messages: tuple[dict[str, Any], ...]
    """As on `detections`."""


def encode(message: object) -> str:
    """Return a dataclass or a dictionary as one line of JSON, in ASCII."""
    return json.dumps(message, default=vars, separators=(",", ":"), allow_nan=False)
