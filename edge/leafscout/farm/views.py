"""What the page asks of the store."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from statistics import median
from typing import Any, Literal

from leafscout.core.errors import LeafscoutError
from leafscout.farm.news import CURRENT_S
from leafscout.farm.store import DAY_S, Database

WEEKS = 8

_CURRENT = "standing = 'to_do' AND (open OR seen_s >= :current_s)"
SHOWN = {
    "to_do": ("To do", _CURRENT),
    "treated": ("Treated", "treated != ''"),
    "snoozed": ("Snoozed", "standing = 'snoozed'"),
    "gone": ("Gone", "standing = 'gone'"),
    "dismissed": ("False alarms", "standing = 'dismissed'"),
    "all": ("All", "1"),
}
_WEEK_S = 7 * DAY_S
_PAGE = 1000


@dataclass(frozen=True)
class Selection:
    """Some of the findings, as a link names them."""

    asked: dict[str, str]
    where: str
    values: dict[str, Any]

    @classmethod
    def of(cls, query: Mapping[str, str], now_s: float, show: str) -> "Selection":
        """Read a query's filters. `show` is the default of that one."""
        keys = "show", "zone", "label", "device", "since", "until", "placed"
        asked = {"show": show} | {key: query[key] for key in keys if query.get(key)}
        if asked["show"] not in SHOWN:
            raise LeafscoutError(f"`show` is one of {', '.join(SHOWN)}")
        values: dict[str, Any] = {**asked, "current_s": now_s - CURRENT_S}
        clauses = [SHOWN[asked["show"]][1], *(f"{key} = :{key}" for key in keys[1:4] if key in asked)]
        for key, comparison, days in (("since", ">=", 0), ("until", "<", 1)):
            if key in asked:
                clauses.append(f"seen_s {comparison} :{key}")
                values[key] = _midnight_s(asked[key], days)
        clauses += ["lat IS NOT NULL"] * ("placed" in asked)
        return cls(asked, " AND ".join(clauses), values)

    def count(self, db: Database) -> int:
        """Count them."""
        query = f"SELECT count(*) FROM findings INDEXED BY newest WHERE {self.where}"
        return int(db.execute(query, self.values).fetchone()[0])

    def page(
        self, db: Database, limit: int, before: str | None = None
    ) -> tuple[list[sqlite3.Row], str | None]:
        """Return the newest, each with its latest message, and the `before` of the next page."""
        where, values = self.where, self.values | {"limit": limit + 1}
        if before:
            where += " AND (seen_s, id) < (:seen_s, :id)"
            try:
                values |= dict(zip(("seen_s", "id"), map(float, before.split("_")), strict=True))
            except ValueError:
                raise LeafscoutError("take `before` from the link to the next page") from None
        numbers = f"""SELECT id FROM findings INDEXED BY newest WHERE {where}
            ORDER BY seen_s DESC, id DESC LIMIT :limit"""
        rows = db.execute(f"{_WHOLE} f.id IN ({numbers}) ORDER BY seen_s DESC, f.id DESC", values).fetchall()
        last = rows[limit - 1] if len(rows) > limit else None
        return rows[:limit], last and f"{last['seen_s']!r}_{last['id']}"

    def every(self, db: Database) -> Iterator[sqlite3.Row]:
        """Yield them all, newest first, without holding them or the file."""
        rows, before = self.page(db, _PAGE)
        yield from rows
        while before:
            rows, before = self.page(db, _PAGE, before)
            yield from rows


_WHOLE = """SELECT f.*, payload,
    (SELECT id FROM pictures p WHERE p.finding_id = f.finding_id AND p.device = f.device) AS picture
    FROM findings f JOIN messages m ON m.id = message WHERE"""


def _midnight_s(day: str, later_days: int) -> float:
    try:
        return datetime.combine(date.fromisoformat(day) + timedelta(later_days), time()).timestamp()
    except (ValueError, OverflowError):
        raise LeafscoutError("write a day as YYYY-MM-DD") from None


def finding(db: Database, number: int) -> sqlite3.Row | None:
    """Return one finding, as `Selection.page` does."""
    row: sqlite3.Row | None = db.execute(f"{_WHOLE} f.id = ?", (number,)).fetchone()
    return row


def tasks(db: Database, now_s: float) -> list[list[sqlite3.Row]]:
    """Return each disease that needs action, the most urgent first, as its places, the worst first."""
    rows = db.execute(
        f"""SELECT label, zone, count(*) AS count, min(urgency) AS urgency, sum(identified) AS identified,
            max(seen_s) AS seen_s
        FROM findings INDEXED BY tasks WHERE {_CURRENT} GROUP BY label, zone""",
        {"current_s": now_s - CURRENT_S},
    )
    diseases = defaultdict(list)
    for row in sorted(
        rows, key=lambda row: (row["urgency"], not row["identified"], -row["count"], -row["seen_s"])
    ):
        diseases[row["label"]].append(row)
    return list(diseases.values())


def latest_picture(db: Database, label: str, zone: str) -> int | None:
    """Return a picture of one of the latest tasks of a disease in a zone."""
    row = db.execute(
        """SELECT p.id FROM (
            SELECT id FROM findings INDEXED BY tasks WHERE standing = 'to_do' AND label = ? AND zone = ?
            ORDER BY seen_s DESC LIMIT 10) AS latest
        JOIN findings f ON f.id = latest.id JOIN pictures p USING (finding_id, device) LIMIT 1""",
        (label, zone),
    ).fetchone()
    return int(row[0]) if row else None


@dataclass(frozen=True)
class Outbreak:
    """One disease in one zone."""

    label: str
    weeks: tuple[int, ...]
    """The findings that began in each seven days, up to now. False alarms are left out."""

    @property
    def trend(self) -> Literal["new", "spreading", ""]:
        """New: no earlier week had any. Spreading: half as many again as last week, and at least two more."""
        *earlier, this = self.weeks
        if not any(earlier):
            return "new"
        return "spreading" if this >= max(1.5 * earlier[-1], earlier[-1] + 2) else ""


@dataclass
class Zone:
    """One place over the weeks."""

    outbreaks: list[Outbreak] = field(default_factory=list)
    canopy: list[tuple[float, float] | None] = field(default_factory=lambda: [None] * WEEKS)
    """Each week's median of green cover and yellow share."""


def week_starts(now_s: float) -> list[float]:
    """Return when each of the weeks begins. The last ends tonight."""
    return [_midnight_s(date.fromtimestamp(now_s).isoformat(), 1 - 7 * back) for back in range(WEEKS, 0, -1)]


def outbreaks(db: Database, now_s: float) -> dict[tuple[str, str], Outbreak]:
    """Return every disease of the last weeks, by zone and label."""
    count = """(SELECT count(*) FROM findings f INDEXED BY weeks WHERE standing != 'dismissed'
        AND f.zone = o.zone AND f.label = o.label AND began_s >= ? AND began_s < ?)"""
    starts = week_starts(now_s)
    edges = [edge for span in zip(starts, [*starts[1:], now_s + _WEEK_S], strict=True) for edge in span]
    rows = db.execute(f"SELECT zone, label, {', '.join([count] * WEEKS)} FROM outbreaks o", edges)
    return {(zone, label): Outbreak(label, tuple(weeks)) for zone, label, *weeks in rows if any(weeks)}


def zones(db: Database, now_s: float, watched: set[str]) -> dict[str, Zone]:
    """Return every zone that has a camera or a finding. Those with something new or spreading come first."""
    found = defaultdict(Zone, {name: Zone() for name in watched})
    for (name, _), outbreak in outbreaks(db, now_s).items():
        found[name].outbreaks.append(outbreak)
    first_day, days = round(week_starts(now_s)[0] / DAY_S), defaultdict(list)
    for name, day, *shares in db.execute(
        "SELECT zone, day, cover, yellow FROM canopy WHERE day >= ?", (first_day,)
    ):
        days[name, min((day - first_day) // 7, WEEKS - 1)].append(shares)
    for (name, week), shares in days.items():
        found[name].canopy[week] = median(one[0] for one in shares), median(one[1] for one in shares)
    for zone in found.values():
        zone.outbreaks.sort(key=lambda one: (not one.trend, -one.weeks[-1], -sum(one.weeks)))

    def calm(name: str) -> tuple[bool, int, str]:
        here = found[name].outbreaks
        return not any(one.trend for one in here), -sum(one.weeks[-1] for one in here), name

    return {name: found[name] for name in sorted(found, key=calm)}


def choices(db: Database) -> dict[str, list[str]]:
    """Return the zones and the labels that findings have had."""
    query = "SELECT DISTINCT {0} FROM outbreaks ORDER BY {0} LIMIT 1000"
    return {column: [row[0] for row in db.execute(query.format(column))] for column in ("zone", "label")}
