"""Each view as a file for a spreadsheet. Times are the farm's local ones."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime

from leafscout.core.spreadsheet import csv_lines
from leafscout.farm.cameras import Sight
from leafscout.farm.messages import URGENCIES, seconds
from leafscout.farm.views import Zone, week_starts

_FINDING_COLUMNS = (
    *(
        "first_seen",
        "last_seen",
        "zone",
        "label",
        "identified",
        "confidence",
        "severity",
        "urgency",
        "standing",
    ),
    *("decision", "decided", "treated", "lat", "lon", "device", "camera", "finding_id"),
)


def _local(time_s: float | None) -> str | None:
    return None if time_s is None else datetime.fromtimestamp(max(time_s, 0)).isoformat(" ", "seconds")


def findings(rows: Iterable[sqlite3.Row]) -> Iterator[str]:
    """A row for each finding, with every time that it was treated."""

    def cells(row: sqlite3.Row) -> dict[str, object]:
        review = json.loads(row["review"] or "{}")
        return dict(row) | {
            "first_seen": _local(row["began_s"]),
            "last_seen": _local(row["seen_s"]),
            "identified": bool(row["identified"]),
            "urgency": URGENCIES[row["urgency"]],
            "decision": review.get("decision"),
            "decided": _local(seconds(review["time"])) if review else None,
            "treated": "; ".join(str(_local(seconds(time))) for time in row["treated"].split()),
        }

    return csv_lines(_FINDING_COLUMNS, map(cells, rows))


def tasks(diseases: Iterable[Iterable[sqlite3.Row]]) -> Iterator[str]:
    """A row for each disease in each zone."""
    rows = (
        dict(row)
        | {"urgency": URGENCIES[row["urgency"]], "findings": row["count"], "last_seen": _local(row["seen_s"])}
        for places in diseases
        for row in places
    )
    return csv_lines(("urgency", "label", "zone", "findings", "identified", "last_seen"), rows)


def zones(found: Mapping[str, Zone], now_s: float) -> Iterator[str]:
    """A row for each disease and each measure of the canopy in each zone, and a column for each week."""
    weeks = [date.fromtimestamp(start_s).isoformat() for start_s in week_starts(now_s)]

    def rows() -> Iterator[dict[str, object]]:
        for name, zone in found.items():
            series: list[tuple[str, str, Sequence[object]]] = [
                (o.label, o.trend, o.weeks) for o in zone.outbreaks
            ]
            for n, measure in enumerate(("canopy_cover", "canopy_yellow") if any(zone.canopy) else ()):
                series.append((measure, "", [week and week[n] for week in zone.canopy]))
            for what, trend, values in series:
                yield {"zone": name, "what": what, "trend": trend, **dict(zip(weeks, values, strict=True))}

    return csv_lines(("zone", "what", "trend", *weeks), rows())


def cameras(sights: Iterable[Sight]) -> Iterator[str]:
    """A row for each camera, with the weather's risk in its zone."""
    rows = (
        vars(one)
        | (one.weather or {})
        | {"last_heard": _local(one.heard_s), "version": one.health and one.health.version}
        for one in sights
    )
    columns = "zone", "device", "camera", "condition", "why", "last_heard", "version"
    return csv_lines((*columns, "hutton", "tomcast", "leaf_mold"), rows)
