"""The files for spreadsheets."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from leafscout.core.spreadsheet import cell
from leafscout.geo.pose import Position
from leafscout.survey.changes import Changes
from leafscout.survey.glimpses import Glimpse
from leafscout.survey.spots import Spot
from leafscout.survey.tally import picture_name

_PLACE = ("lat", "lon", "of", "accuracy_m")
FINDING_COLUMNS = (
    *("id", "label", "identified", "confidence", "severity", *_PLACE, "zone", "seen"),
    *("source", "camera", "time", "offset_s", "x0", "y0", "x1", "y1", "picture", "change"),
)
GLIMPSE_COLUMNS = ("id", "label", "frames", *_PLACE, "source", "camera", "time", "offset_s")
PICTURE_COLUMNS = (
    *("time", "source", "camera", "frames", "verdict", "reason", "lat", "lon", "error"),
    *("cover", "yellow"),
)


def finding_row(spot: Spot, changes: Changes | None) -> dict[str, Any]:
    """Return a finding's fields. Those of the picture are from its best sighting."""
    best = spot.best
    return {
        "id": spot.number,
        "label": spot.label,
        "identified": spot.identified,
        "confidence": best.confidence,
        "severity": best.severity,
        **_place(spot.position),
        "zone": best.zone,
        "seen": spot.seen,
        "source": best.source,
        "camera": best.camera or None,
        "time": best.time,
        "offset_s": best.offset_s,
        **dict(zip(("x0", "y0", "x1", "y1"), best.box, strict=True)),
        "picture": picture_name(spot) if spot.has_picture else None,
        "change": changes.spots.get(spot.number) if changes else None,
    }


def glimpse_rows(glimpses: Sequence[Glimpse]) -> Iterator[dict[str, Any]]:
    """Yield the fields of each unconfirmed sighting."""
    for number, glimpse in enumerate(glimpses, 1):
        yield (
            vars(glimpse.best)
            | _place(glimpse.best.position)
            | {"id": f"U{number}", "frames": glimpse.frames}
        )


def change_rows(findings: Sequence[Mapping[str, Any]], changes: Changes) -> Iterator[dict[str, Any]]:
    """Yield the findings of this survey, and then those that only the earlier one has."""
    for row in findings:
        yield {name: row[name] for name in ("label", "change", *_PLACE)} | {"id": str(row["id"])}
    for former, change in changes.missing:
        yield {"label": former.label, "change": change, **_place(former.position), "id": f"E{former.number}"}


def _place(position: Position | None) -> dict[str, Any]:
    return {name: getattr(position, name, None) for name in _PLACE}


@contextmanager
def table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that writes a row. The file starts with the mark by which Excel knows UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda row: writer.writerow(cell(row.get(column)) for column in columns)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows that are all at hand."""
    with table(path, columns) as write_row:
        for row in rows:
            write_row(row)
