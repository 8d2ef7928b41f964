"""A stored finding as it leaves the device: with its age, and in smaller forms for a broker's size limit."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import Any

from leafscout.core.times import parse_time, timestamp
from leafscout.outputs.messages import encode
from leafscout.sources.clock import Clock

_LEFT_OUT: tuple[dict[str, Any], ...] = (
    {"advice": None},
    {"advice": None, "weather": None, "readings": None, "alternatives": []},
)
_BARE = (
    *("schema", "message_id", "finding_id", "state", "tracked", "reason", "time", "age_s"),
    *("sequence", "stream", "review"),
    *("label", "confidence", "identified", "box", "position"),
)


def sending_time(finding: Mapping[str, Any], clock: Clock) -> dict[str, Any]:
    """Return `sent_at` and `age_s` for a message that goes now."""
    now, age_s = datetime.now(timezone.utc), None
    if finding["clock_trusted"] and clock.trusted:
        age_s = (now - parse_time(finding["time"])).total_seconds()
    elif finding["boot_id"] == clock.boot_id:
        age_s = time.monotonic() - finding["uptime_s"]
    return {"sent_at": timestamp(now), "age_s": None if age_s is None else round(max(age_s, 0.0), 1)}


def forms_of(finding: Mapping[str, Any]) -> Iterator[str]:
    """Yield the whole message, then ever smaller ones."""
    yield encode(finding)
    for left_out in _LEFT_OUT:
        yield encode({**finding, **left_out, "reduced": True})
    yield encode({name: finding.get(name) for name in _BARE} | {"reduced": True})
