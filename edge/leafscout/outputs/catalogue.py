"""An index of each finding's latest message, which SQLite keeps in step with the outbox's history."""

import sqlite3
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from leafscout.findings.finding import Finding

Status: TypeAlias = Literal["open", "ended", "dismissed"]

_LONGEST_PAGE = 1000
_ENTER = """
INSERT INTO findings
SELECT json_extract(json, '$.finding_id'), id, id, camera, json_extract(json, '$.label'),
    CASE WHEN json_extract(json, '$.reason') = 'dismissed' THEN 'dismissed'
        WHEN state = 'end' THEN 'ended' ELSE 'open' END,
    json_extract(json, '$.review.decision')
FROM (SELECT id, camera, state, CASE WHEN json_valid(payload) THEN payload END AS json FROM messages {rows})
WHERE json_extract(json, '$.finding_id') IS NOT NULL ORDER BY id
ON CONFLICT (finding_id) DO UPDATE
SET last = excluded.last, label = excluded.label, status = excluded.status, decision = excluded.decision;
"""
_TABLES = f"""
CREATE TABLE findings (
    finding_id TEXT UNIQUE, first INTEGER PRIMARY KEY, last INTEGER UNIQUE,
    camera TEXT, label TEXT, status TEXT, decision TEXT);
CREATE INDEX dismissed ON findings (camera) WHERE status = 'dismissed';
{_ENTER.format(rows="")}
CREATE TRIGGER entered AFTER INSERT ON messages BEGIN {_ENTER.format(rows="WHERE id = new.id")} END;
CREATE TRIGGER trimmed AFTER DELETE ON messages BEGIN DELETE FROM findings WHERE last = old.id; END;
"""


@dataclass(frozen=True)
class FindingQuery:
    """Which findings are wanted. What is None does not matter."""

    finding_id: str | None = None
    camera: str | None = None
    label: str | None = None
    status: Status | None = None
    """A finding from a plain folder is open until it is dismissed."""
    decision: str | None = None
    reviewed: bool | None = None
    before: int | None = None
    """The `older` of the page before."""
    limit: int = 24


@dataclass(frozen=True)
class FindingPage:
    """The latest message of each finding, with the finding that began last at the front."""

    findings: Sequence[Finding]
    older: int | None
    """Leads to the next page, if there is one."""
    total: int
    """On all pages together."""


def open_catalogue(database: sqlite3.Connection, may_write: bool) -> str:
    """Index a file that lacks the catalogue, and return the name of its count of messages.

    The format stays the same, since a release that knows nothing of these tables keeps them right.
    """
    stream = str(uuid.uuid4())
    try:
        if may_write and not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'stream'").fetchone():
            database.executescript(
                f"BEGIN IMMEDIATE; {_TABLES} CREATE TABLE stream AS SELECT '{stream}' AS name; COMMIT;"
            )
        return str(database.execute("SELECT max(name) FROM stream").fetchone()[0])
    except sqlite3.Error:  # The disk is full, and findings must still go out.
        database.rollback()
        return stream


def look_up(database: sqlite3.Connection, query: FindingQuery) -> tuple[list[Any], int | None, int]:
    """Return a page's rows of `messages`, its `older` and its `total`."""
    names = "finding_id", "camera", "label", "status", "decision"
    wanted = {f"findings.{name}": getattr(query, name) for name in names}
    wanted["(decision IS NOT NULL)"] = query.reviewed
    values = [value for value in wanted.values() if value is not None]
    chosen = " AND ".join(["1", *(f"{name} = ?" for name, value in wanted.items() if value is not None)])
    if query.status == "dismissed":  # SQLite uses the partial index only for a literal.
        chosen += " AND status = 'dismissed'"
    limit, before = min(max(query.limit, 1), _LONGEST_PAGE), min(max(query.before or 2**62, 0), 2**62)
    rows = database.execute(
        "SELECT first, messages.* FROM findings JOIN messages ON id = last "
        f"WHERE {chosen} AND first < ? ORDER BY first DESC LIMIT ?",
        (*values, before, limit + 1),
    ).fetchall()
    (total,) = database.execute(f"SELECT count(*) FROM findings WHERE {chosen}", values).fetchone()
    return [row[1:] for row in rows[:limit]], rows[limit - 1][0] if len(rows) > limit else None, total
