"""Surveying the state directory of `leafscout run`: its stored findings, and its log of footprints."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from leafscout.core.terminal import progress
from leafscout.core.times import parse_time
from leafscout.findings.finding import Finding
from leafscout.geo.earth import Plane
from leafscout.geo.pose import LatLon, Position
from leafscout.outputs.crops import Crops
from leafscout.outputs.footprints import Footprint, read_footprints
from leafscout.outputs.outbox import Outbox
from leafscout.outputs.outbox_file import FILE_NAME
from leafscout.survey.glimpses import Glimpses
from leafscout.survey.grid import CANOPY_EVERY_S
from leafscout.survey.sightings import Sighting
from leafscout.survey.tally import Tally

_PASSING_S = 30.0
"""A moving camera is taken to have passed a leaf within this long."""
_CONFIRMING_S = 2.0
_STOOD_UNTIL_THE_END = ("gone", "source_ended")


@dataclass(slots=True)
class _Stored:
    sighting: Sighting
    until_s: float
    """When it was last known to be there."""
    outline: tuple[LatLon, ...] = ()
    off_centre_m: float = math.inf
    dismissed: bool = False
    """A person has called it a false alarm."""
    ended_s: float = 0.0
    """When its `end` was decided. Diseased frames until then are its own."""


def is_state_dir(path: Path) -> bool:
    """Say whether a service has kept its state here."""
    return (path / FILE_NAME).is_file()


def survey_run(state_dir: Path, tally: Tally, since: datetime | None = None) -> None:
    """Add what a service saw. It may still be running."""
    since_s = since.timestamp() if since else -math.inf
    findings = {key: one for key, one in _read_findings(state_dir, tally).items() if one.until_s >= since_s}
    placed: defaultdict[tuple[str, str], list[_Stored]] = defaultdict(list)
    glimpses: defaultdict[str, Glimpses] = defaultdict(Glimpses)
    for stored in sorted(findings.values(), key=_start_s):
        glimpses[stored.sighting.camera].explain(_start_s(stored), max(stored.until_s, stored.ended_s))
        if stored.sighting.position and stored.sighting.position.of == "leaf":
            placed[stored.sighting.camera, stored.sighting.source].append(stored)
    gridded_s: dict[str, float] = {}
    for footprint in progress(read_footprints(state_dir), unit="frame"):
        if (time_s := parse_time(footprint.time).timestamp()) >= since_s:
            if due := abs(time_s - gridded_s.get(footprint.camera, -math.inf)) >= CANOPY_EVERY_S:
                gridded_s[footprint.camera] = time_s
            tally.add_frame(footprint, canopy=due)
            if footprint.verdict == "diseased":
                glimpses[footprint.camera].add(_glimpse(footprint, time_s), footprint.frames)
            near = placed.get((footprint.camera, footprint.source))
            if near and footprint.outline and not footprint.unread:
                first = bisect_left(near, time_s - _PASSING_S, key=_start_s)
                for stored in near[first : bisect_right(near, time_s + 1, key=_start_s)]:
                    if time_s <= stored.sighting.during_s[1]:
                        _offer(stored, footprint)
    tally.glimpses += (one for own in glimpses.values() for one in own.unconfirmed(_CONFIRMING_S))
    crops = Crops(state_dir)
    for finding_id, stored in progress(findings.items(), unit="finding"):
        if not stored.dismissed:
            tally.add_sightings([(replace(stored.sighting, outline=stored.outline), crops.read(finding_id))])


def _glimpse(footprint: Footprint, time_s: float) -> Sighting:
    """The log says that a frame was diseased, but not with what, or where in it."""
    return Sighting(
        "",
        0.0,
        False,
        box=(0, 0, 0, 0),
        cut=False,
        position=Position(*footprint.position, "camera", None) if footprint.position else None,
        source=footprint.source,
        time=footprint.time,
        camera=footprint.camera,
        shot=footprint.camera,
        during_s=(time_s, time_s),
    )


def _read_findings(state_dir: Path, tally: Tally) -> dict[str, _Stored]:
    """Return each finding as its latest message describes it."""
    findings: dict[str, _Stored] = {}
    parser = TypeAdapter(Finding)
    with Outbox(state_dir) as outbox:
        for row in outbox.history():
            message = parser.validate_json(row.payload)
            tally.models.add(message.model)
            time_s, known = parse_time(message.time).timestamp(), findings.get(message.finding_id)
            if known and message.state == "end":
                start_s, last_s = known.sighting.during_s
                known.sighting = replace(known.sighting, during_s=(start_s, min(time_s, last_s)))
                known.until_s = time_s if message.reason in _STOOD_UNTIL_THE_END else min(time_s, last_s)
            else:
                is_open = message.tracked and message.state != "end"
                during_s = _start_s(known) if known else time_s, time_s + _PASSING_S * is_open
                sighting = Sighting.of(message, (message.device, message.camera, message.source), during_s)
                findings[message.finding_id] = _Stored(sighting, math.inf if is_open else time_s)
            stored = findings[message.finding_id]
            stored.dismissed = message.reason == "dismissed"
            decided = message.review.time if stored.dismissed and message.review else message.time
            stored.ended_s = parse_time(decided).timestamp()
    return findings


def _offer(stored: _Stored, footprint: Footprint) -> None:
    """Keep, of the frames that had a leaf in view, the one that had it nearest the middle."""
    if position := stored.sighting.position:
        plane = Plane(position.lat, position.lon)
        east, north = zip(*(plane.east_north(*corner) for corner in footprint.outline), strict=True)
        if (off_centre_m := math.hypot(sum(east), sum(north)) / len(east)) < stored.off_centre_m:
            stored.outline, stored.off_centre_m = footprint.outline, off_centre_m


def _start_s(stored: _Stored) -> float:
    return stored.sighting.during_s[0]
