"""Decisions, from their arrival until long after: so that a crash loses none, and each can be undone."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from leafscout.core.database import Schema, SideStore
from leafscout.core.errors import LeafscoutError
from leafscout.findings.finding import Finding
from leafscout.findings.review import ReviewRequest
from leafscout.outputs.messages import encode
from leafscout.outputs.outbox import parse_finding

FORMAT_VERSION = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, request_id TEXT UNIQUE, finding_id TEXT, camera TEXT, request TEXT,
    done INTEGER DEFAULT 0, problem TEXT, before TEXT);
CREATE INDEX IF NOT EXISTS waiting ON decisions (id) WHERE NOT done;
CREATE INDEX IF NOT EXISTS standing ON decisions (finding_id) WHERE before IS NOT NULL;
"""
_KEPT = 20_000


class Journal:
    """`before` holds the finding's message from before a decision, for as long as that decision stands."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "decisions.sqlite3"
        self._store = SideStore(self._path, Schema(FORMAT_VERSION, _TABLES), "decisions")

    def enter(self, request: ReviewRequest, camera: str | None) -> int | None:
        """Keep a request, and return its number. A repeat has the first one's, and a full disk gives None."""

        def write(database: sqlite3.Connection) -> int:
            query = "SELECT id FROM decisions WHERE request_id = ?"
            if known := database.execute(query, (request.request_id,)).fetchone():
                return int(known[0])
            number = database.execute(
                "INSERT INTO decisions (request_id, finding_id, camera, request) VALUES (?, ?, ?, ?)",
                (request.request_id, request.finding_id, camera, request.model_dump_json()),
            ).lastrowid
            database.execute("DELETE FROM decisions WHERE id <= ? - ?", (number, _KEPT))
            return number or 0

        return self._store.transact(write)

    def waiting(self) -> list[tuple[int, str | None, ReviewRequest]]:
        """Return the number, the topic's camera and the request of each that was never carried out."""
        found = []
        for number, camera, text in self._rows("id, camera, request", "NOT done"):
            with suppress(LeafscoutError, TypeError):
                found.append((number, camera, ReviewRequest.parse(text)))
        return found

    def outcome(self, number: int | None) -> tuple[bool, str | None]:
        """Say whether a request has been dealt with, and why it was refused."""
        rows = self._rows("problem", "done AND id = ?", number)
        return bool(rows), rows[0][0] if rows else None

    def earlier(self, finding_id: str) -> list[Finding]:
        """Return a finding as it was before each decision that stands, the oldest first."""
        with suppress(ValueError):
            rows = self._rows("before", "before IS NOT NULL AND finding_id = ?", finding_id)
            return [parse_finding(text) for (text,) in rows]
        return []

    def close(
        self,
        number: int | None,
        *,
        problem: str | None = None,
        before: Finding | None = None,
        undid: str = "",
    ) -> None:
        """Note that a request was refused, changed a finding from `before`, or `undid` its last one."""

        def write(database: sqlite3.Connection) -> None:
            last = "SELECT max(id) FROM decisions WHERE before IS NOT NULL AND finding_id = ?"
            database.execute(f"UPDATE decisions SET before = NULL WHERE id = ({last})", (undid,))
            change = "UPDATE decisions SET done = 1, problem = ?, before = ? WHERE id = ?"
            database.execute(change, (problem, before and encode(before), number))

        self._store.transact(write)

    def _rows(self, columns: str, chosen: str, *values: object) -> Sequence[Any]:
        if not self._path.exists():
            return ()
        query = f"SELECT {columns} FROM decisions WHERE {chosen} ORDER BY id"
        return self._store.transact(lambda database: database.execute(query, values).fetchall()) or ()
