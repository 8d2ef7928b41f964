"""Every finding is written here before it is sent, and stays afterwards as history."""

import json
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from leafscout.core.errors import LeafscoutError
from leafscout.core.times import parse_time
from leafscout.findings.finding import Finding
from leafscout.outputs.catalogue import FindingPage, FindingQuery, look_up, open_catalogue
from leafscout.outputs.messages import OutboxStats, encode
from leafscout.outputs.outbox_file import FILE_NAME, explained, open_database
from leafscout.outputs.topics import checked_name

log = logging.getLogger(__name__)

_FIRST_TO_GO = "sent = 1", "sent = 0 AND state = 'update'", "sent = 0"
_SET_ASIDE = 2
"""In the column `sent`, beside 0 and 1."""

_UNSAVED_LIMIT = 20_000
_PAGE = 500
_RETRY_S = 2.0
_WARN_EVERY_S = 600.0


@dataclass(frozen=True)
class Stored:
    """One message. Its id is its sequence number, but negative while it is in memory only."""

    id: int
    camera: str
    state: str
    sent: bool
    payload: str

    @property
    def sequence(self) -> int:
        """Its place among the device's messages."""
        return abs(self.id)

    @property
    def is_whole(self) -> bool:
        """Whether it holds a finding of its own camera."""
        try:
            finding = parse_finding(self.payload)
            parse_time(finding.time)
            encode(json.loads(self.payload))
        except (TypeError, ValueError, OverflowError):
            return False
        return (finding.camera, finding.state) == (self.camera, self.state)


def parse_finding(payload: str) -> Finding:
    """Read a stored message, or raise `ValueError`."""
    return _parser().validate_json(payload)


@cache
def _parser() -> TypeAdapter[Finding]:
    return TypeAdapter(Finding)


def _is_name(name: object) -> bool:
    try:
        return isinstance(name, str) and bool(checked_name(name))
    except ValueError:
        return False


class Outbox:
    """A SQLite file under a byte cap. Threads may share it, and other processes may open it too.

    While the disk cannot be written, messages wait in memory and are still sent.
    """

    def __init__(self, state_dir: Path, cap_bytes: float = math.inf, *, create: bool = False) -> None:
        self.path = state_dir / FILE_NAME
        self._cap_bytes = cap_bytes
        self._lock = threading.RLock()
        self.sequence = 0
        """The number of the latest message."""
        self._unsaved: dict[int, Stored] = {}
        self._unmarked: set[int] = set()
        self._memories: dict[str, str] = {}
        self._uncounted_drops = self._newly_set_aside = 0
        self._failing = False
        self._retry_s = self._warn_s = -math.inf
        if not create and not self.path.exists():
            raise LeafscoutError(
                f"{state_dir} holds no findings: give the state directory of `leafscout run`"
            )
        self._damaged: set[int] = set()
        self._db = open_database(self.path, create)
        self._on_disk = bool(self._db.execute("PRAGMA database_list").fetchone()[2])
        self.stream = open_catalogue(self._db, may_write=create)
        self._count_on()
        if create:
            self._set_aside_nameless()

    def __enter__(self) -> "Outbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Save what can be saved."""
        with self._lock:
            self.flush(at_once=True)
            self._db.close()

    def add(
        self, findings: Sequence[Finding], memory: tuple[str, str] | None = None, sent: bool = False
    ) -> list[Finding]:
        """Store messages, and a camera's name and `memory` of its open findings, in one transaction.

        Return them with their numbers.
        """
        with self._lock:
            self._count_on()
            numbered = []
            for finding in findings:
                numbered.append(replace(finding, sequence=self.sequence + 1, stream=self.stream))
                row = Stored(-self.sequence - 1, finding.camera, finding.state, sent, encode(numbered[-1]))
                self._unsaved[row.id], self.sequence = row, row.sequence
            self._memories.update([memory] if memory else [])
            self.flush()
            return numbered

    def mark_sent(self, ids: Sequence[int]) -> None:
        """Turn acknowledged messages into history."""
        with self._lock:
            for number in ids:
                if row := self._unsaved.get(number):
                    self._unsaved[number] = Stored(number, row.camera, row.state, True, row.payload)
                else:  # It may have been saved while it was on its way.
                    self._unmarked.add(abs(number))
            self.flush()

    def waiting(self, camera: str, limit: int) -> list[Stored]:
        """Return a camera's oldest unsent messages."""
        with self._lock:
            query = "SELECT * FROM messages WHERE sent = 0 AND camera = ? AND id > ? ORDER BY id LIMIT ?"
            rows: list[Stored] = []
            last = self._last_unmarked(camera)
            while len(rows) < limit and (
                page := self._db.execute(query, (camera, last, limit - len(rows))).fetchall()
            ):
                rows, last = rows + self._whole(page, set_aside=True), page[-1][0]
            unsaved = (row for row in self._unsaved.values() if row.camera == camera and not row.sent)
            return rows + list(islice(unsaved, limit - len(rows)))

    def waiting_cameras(self) -> set[str]:
        """Return the cameras that have unsent messages."""
        with self._lock:
            names, name = {row.camera for row in self._unsaved.values() if not row.sent}, ""
            query = "SELECT min(camera) FROM messages WHERE sent = 0 AND camera > ?"
            while isinstance(following := self._one(query, name), str) and following > name:
                names.add(name := following)
            return set(filter(_is_name, names))

    def has_waiting(self) -> bool:
        """Say whether any message is unsent, without counting them."""
        return any(self.waiting(camera, 1) for camera in self.waiting_cameras())

    def history(self, newest_first: bool = False) -> Iterator[Stored]:
        """Yield every whole saved message, sent or not, holding neither a lock nor much memory."""
        query = "id < ? ORDER BY id DESC" if newest_first else "id > ? ORDER BY id"
        last = 2**62 if newest_first else 0
        while True:
            with self._lock:
                rows = self._db.execute(
                    f"SELECT * FROM messages WHERE {query} LIMIT {_PAGE}", (last,)
                ).fetchall()
            if not rows:
                return
            yield from self._whole(rows)
            last = rows[-1][0]

    def between(self, first: int, last: int, limit: int) -> list[Stored]:
        """Return the oldest `limit` of the messages with these sequence numbers."""
        query, rows = "SELECT * FROM messages WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?", list[Stored]()
        with self._lock, explained(self.path):
            unsaved = [row for row in self._unsaved.values() if first <= row.sequence <= last]
            while page := self._db.execute(query, (first, last, limit - len(rows))).fetchall():
                rows, first = rows + self._whole(page), page[-1][0] + 1
        return (rows + unsaved)[:limit]

    def findings(self, query: FindingQuery) -> FindingPage:
        """Return the latest saved message of each finding that is asked for."""
        with self._lock, explained(self.path):
            rows, older, total = look_up(self._db, query)
        return FindingPage([parse_finding(row.payload) for row in self._whole(rows)], older, total)

    def latest(self, finding_id: str) -> Finding | None:
        """Return a finding's latest message, saved or not."""
        with self._lock:
            unsaved = (row.payload for row in reversed(self._unsaved.values()) if finding_id in row.payload)
            found = (one for one in map(parse_finding, unsaved) if one.finding_id == finding_id)
            return next(found, None) or next(iter(self.findings(FindingQuery(finding_id)).findings), None)

    def queue_again(self, ids: Sequence[int]) -> None:
        """Have messages of the history sent once more."""
        with self._lock, explained(self.path), self._db:
            self._db.executemany("UPDATE messages SET sent = 0 WHERE id = ?", ((number,) for number in ids))

    def memories(self) -> dict[str, str]:
        """Return each camera's last `memory`, unless that was empty."""
        with self._lock:
            memories = dict(self._db.execute("SELECT name, memory FROM cameras")) | self._memories
            return {name: memory for name, memory in memories.items() if memory and _is_name(name)}

    def stats(self) -> OutboxStats:
        """Count what waits and what was lost."""
        with self._lock:
            unsaved = sum(not row.sent for row in self._unsaved.values())
            depth = self._one("SELECT count(*) FROM messages WHERE sent = 0") - len(self._unmarked) + unsaved
            unsaved = unsaved if self._on_disk else depth
            return OutboxStats(depth, unsaved, self._dropped(), self._bytes(), self._newly_set_aside)

    def flush(self, at_once: bool = False) -> None:
        """Write all that is in memory only. A failure is logged once, and nothing is raised."""
        with self._lock:
            resting = time.monotonic() < self._retry_s and not at_once
            if resting or not (self._unsaved or self._unmarked or self._memories):
                return
            try:
                self._write()
            except sqlite3.Error as error:
                self._survive(error)

    def _count_on(self) -> None:
        """Go on from the highest number that the file has ever held."""
        with suppress(sqlite3.Error):
            self.sequence = max(self.sequence, int(self._one("SELECT total(seq) FROM sqlite_sequence")))

    def _write(self) -> None:
        with self._db:
            self._db.executemany("UPDATE messages SET sent = 1 WHERE id = ?", ((n,) for n in self._unmarked))
            rows = ((r.sequence, r.camera, r.state, r.sent, r.payload) for r in self._unsaved.values())
            self._db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", rows)
            self._db.executemany("REPLACE INTO cameras VALUES (?, ?)", self._memories.items())
            dropped = self._trim()
            if dropped or self._uncounted_drops:
                self._db.execute(
                    "UPDATE losses SET dropped = dropped + ?", (dropped + self._uncounted_drops,)
                )
        if self._failing:
            log.info("%s can be written again", self.path)
        self._unsaved, self._unmarked, self._memories = {}, set(), {}
        self._failing, self._uncounted_drops = False, 0
        self._report_drops(dropped)

    def _trim(self) -> int:
        """Delete the oldest of the least needed until the rest fits. Return how many were unsent."""
        dropped = 0
        for kind in _FIRST_TO_GO:
            query = (
                f"DELETE FROM messages WHERE id = (SELECT id FROM messages WHERE {kind} ORDER BY id LIMIT 1)"
            )
            while self._bytes() > self._cap_bytes and self._db.execute(query).rowcount:
                dropped += kind != _FIRST_TO_GO[0]
        return dropped

    def _survive(self, error: sqlite3.Error) -> None:
        if not self._failing:
            log.error("cannot write %s (%s): free some space; findings wait in memory", self.path, error)
        self._failing, self._retry_s = True, time.monotonic() + _RETRY_S
        if (excess := len(self._unsaved) - _UNSAVED_LIMIT) > 0:
            doomed = sorted(self._unsaved.values(), key=lambda row: (not row.sent, row.state != "update"))
            dropped = sum(not self._unsaved.pop(row.id).sent for row in doomed[:excess])
            self._uncounted_drops += dropped
            self._report_drops(dropped)

    def _report_drops(self, dropped: int) -> None:
        if dropped and time.monotonic() >= self._warn_s:
            self._warn_s = time.monotonic() + _WARN_EVERY_S
            total = self._dropped()
            log.error("the outbox is full and is losing unsent messages (%d so far): raise outbox_mb", total)

    def _dropped(self) -> int:
        return int(self._one("SELECT total(dropped) FROM losses")) + self._uncounted_drops

    def _whole(self, rows: Sequence[Any], set_aside: bool = False) -> list[Stored]:
        """Return the rows that can be read. Each of the others is named once."""
        whole = []
        for row in (Stored(*row) for row in rows):
            if row.is_whole:
                whole.append(row)
            else:
                self._pass_over(row.id, set_aside)
        return whole

    def _pass_over(self, number: int, set_aside: bool) -> None:
        with self._lock:
            if number not in self._damaged:
                self._damaged.add(number)
                log.error(
                    "message %d in %s is damaged: it is set aside there, and the rest go on",
                    number,
                    self.path,
                )
            if set_aside:
                with suppress(sqlite3.Error), self._db:
                    self._db.execute(f"UPDATE messages SET sent = {_SET_ASIDE} WHERE id = ?", (number,))
                    self._newly_set_aside += 1

    def _set_aside_nameless(self) -> None:
        """No camera would ever ask for a message whose camera's name is damaged."""
        name = "CASE typeof(camera) WHEN 'text' THEN CAST(camera AS BLOB) ELSE x'' END"
        for (raw,) in self._db.execute(f"SELECT DISTINCT {name} FROM messages WHERE sent = 0").fetchall():
            if not _is_name(raw.decode(errors="surrogateescape")):
                query = f"SELECT id FROM messages WHERE sent = 0 AND {name} = ?"
                for (number,) in self._db.execute(query, (raw,)).fetchall():
                    self._pass_over(number, set_aside=True)

    def _last_unmarked(self, camera: str) -> int:
        """A camera's messages are acknowledged in order, so all up to this one are done."""
        query = "SELECT camera FROM messages WHERE id = ?"
        return next((n for n in sorted(self._unmarked, reverse=True) if self._one(query, n) == camera), 0)

    def _bytes(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size"))

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row[0] if row else None
