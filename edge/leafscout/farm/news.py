"""What people should be told, in order. An alert is worded when it is sent, from how things stand then."""

import math
import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from leafscout.core.terminal import printable
from leafscout.farm.messages import SCOUT, URGENCIES
from leafscout.farm.store import DAY_S, Database
from leafscout.findings.advice import AdviceBook

CURRENT_S = 14 * DAY_S
"""A finding that has ended, and is older than this, is no longer a task or news."""
GATHER_S = 3.0
"""An alarm waits this long for what comes with it."""

_FRESH_S = DAY_S
_LINES, _PLACES = 6, 4
_STANDS = """(
    EXISTS (SELECT 1 FROM findings f WHERE f.id = news.finding AND standing = 'to_do')
    OR EXISTS (SELECT 1 FROM troubles WHERE subject = trouble AND told IS NOT NULL AND since_s <= made_s))"""


@dataclass(frozen=True)
class Alert:
    """One message to a person."""

    title: str
    body: str
    urgent: bool


def of_finding(
    db: Database, number: int, alarm: str | None, waited_s: float | None, now_s: float, group_s: float
) -> None:
    """Note a finding that needs action. `alarm` is its disease, if that is urgent."""
    if waited_s is None or waited_s < CURRENT_S:
        late = waited_s is None or waited_s > _FRESH_S
        _add(db, number, None, None if late else alarm, late, now_s, group_s)


def of_trouble(db: Database, subject: str, alarm: bool, now_s: float, group_s: float) -> None:
    """Note one of the `troubles`."""
    _add(db, None, subject, "" if alarm else None, False, now_s, group_s)


def _add(
    db: Database,
    finding: int | None,
    trouble: str | None,
    alarm: str | None,
    late: bool,
    now_s: float,
    group_s: float,
) -> None:
    """While an alarm stands, more of its kind wait for the next group."""
    query = f"SELECT 1 FROM news WHERE alarm = ? AND made_s BETWEEN ? AND ? AND {_STANDS}"
    if alarm is not None and db.execute(query, (alarm, now_s - group_s, now_s + group_s)).fetchone():
        alarm = None
    db.execute("INSERT INTO news VALUES (NULL, ?, ?, ?, ?, ?)", (finding, trouble, alarm, late, now_s))


def latest(db: Database) -> int:
    """Return the number of the last news that there has been."""
    return int(db.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'news'").fetchone()[0])


def is_due(db: Database, told: int, sent_s: float, now_s: float, group_s: float) -> bool:
    """Say whether to alert someone who has been told the news up to `told`, last at `sent_s`."""
    query = "SELECT made_s FROM news INDEXED BY alarms WHERE alarm IS NOT NULL AND id > ? ORDER BY id LIMIT 1"
    if alarm := db.execute(query, (told,)).fetchone():
        return bool(abs(now_s - alarm[0]) >= GATHER_S)
    first = db.execute("SELECT made_s FROM news WHERE id > ? ORDER BY id LIMIT 1", (told,)).fetchone()
    return bool(first) and abs(now_s - first[0]) >= min(60.0, group_s) and abs(now_s - sent_s) >= group_s


def forget_told(db: Database, now_s: float, group_s: float) -> None:
    """Drop what everybody has been told."""
    told = db.execute("SELECT min(told) FROM recipients").fetchone()[0]
    db.execute(
        "DELETE FROM news WHERE id <= ? AND (alarm IS NULL OR made_s < ?)",
        (math.inf if told is None else told, now_s - group_s),
    )


def compose(db: Database, after: int, through: int, book: AdviceBook, link: str) -> Alert | None:
    """Word all the news in a range that still stands, or return None if none does."""
    span = after, through
    rows = db.execute(
        """SELECT label, zone, count(*) AS count, min(urgency) AS urgency, max(identified) AS identified,
            max(seen_s) AS seen_s, f.id, device, camera, lat, lon, min(late) AS late
        FROM (SELECT finding, min(late) AS late FROM news WHERE id > ? AND id <= ? GROUP BY finding)
        JOIN findings f ON f.id = finding WHERE standing = 'to_do'
        GROUP BY label, zone ORDER BY min(urgency), count DESC, zone""",
        span,
    ).fetchall()
    query = "SELECT DISTINCT told FROM news JOIN troubles ON subject = trouble WHERE id > ? AND id <= ?"
    troubles = [told for (told,) in db.execute(f"{query} AND told IS NOT NULL ORDER BY id", span)]
    if not rows and not troubles:
        return None
    diseases: defaultdict[str, list[sqlite3.Row]] = defaultdict(list)
    for row in rows:
        diseases[row["label"]].append(row)
    lines = _some([_line(places, book) for places in diseases.values()], _LINES) + _some(troubles, _LINES)
    count = sum(row["count"] for row in rows)
    if count == 1:
        lines[1:1] = [_particulars(rows[0])]
        link += f"findings/{rows[0]['id']}"
    elif not rows:
        link += "cameras"
    title = (
        _title(rows, count, book) if rows else troubles[0] if len(troubles) == 1 else "Cameras need attention"
    )
    urgent = any(row["urgency"] == 0 and not row["late"] for row in rows)
    return Alert(printable(title)[:120], "\n".join([*map(printable, lines), link]), urgent)


def _name(places: list[sqlite3.Row], book: AdviceBook) -> str:
    name = book.name_of(places[0]["label"])[:60]
    return name if any(place["identified"] for place in places) else f"Possible {name[:1].lower()}{name[1:]}"


def _title(rows: list[sqlite3.Row], count: int, book: AdviceBook) -> str:
    worst = [row for row in rows if row["label"] == rows[0]["label"]]
    where = worst[0]["zone"] if len(worst) == 1 else f"{len(worst)} places"
    others = count - sum(row["count"] for row in worst)
    return f"{_name(worst, book)} in {where}" + f", and {others} more" * bool(others)


def _line(places: list[sqlite3.Row], book: AdviceBook) -> str:
    counts = Counter({place["zone"]: place["count"] for place in places})
    where = _some([zone + f" ({count})" * (count > 1) for zone, count in counts.most_common()], _PLACES)
    urgency = getattr(book.urgencies, URGENCIES[places[0]["urgency"]])
    seen = datetime.fromtimestamp(max(0, *(place["seen_s"] for place in places)))
    late = ", and reported late" * all(place["late"] for place in places)
    return f"{_name(places, book)}: {', '.join(where)}. {urgency}. Seen {seen.day} {seen:%b %H:%M}{late}."


def _particulars(row: sqlite3.Row) -> str:
    if row["device"] == SCOUT:
        return "From a scout's photograph."
    at = "" if row["lat"] is None else f", at {row['lat']:.5f}, {row['lon']:.5f}"
    return f"Camera {row['camera']} of {row['device']}{at}."


def _some(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most + 1 else [*items[:most], f"and {len(items) - most} more"]
