"""The farm's one SQLite file."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from leafscout.core.database import Schema, connect
from leafscout.core.errors import LeafscoutError

Database: TypeAlias = sqlite3.Connection

FILE_NAME = "farm.sqlite3"
DAY_S = 86400

# Times are seconds since 1970. Each index of `findings` holds all that one view reads, so that the view never
# goes to the table for a row that it will not show.
_SCHEMA = Schema(
    version=1,
    write_ahead=True,
    tables="""
    CREATE TABLE IF NOT EXISTS messages (
         id INTEGER PRIMARY KEY, finding INTEGER NOT NULL, message_id TEXT NOT NULL,
        received_s REAL NOT NULL, payload TEXT NOT NULL, UNIQUE (finding, message_id)
    );
    CREATE TABLE IF NOT EXISTS findings (
         id INTEGER PRIMARY KEY, finding_id TEXT NOT NULL, device TEXT NOT NULL, camera TEXT NOT NULL,
        message INTEGER, rank TEXT NOT NULL DEFAULT '', began_s REAL, seen_s REAL, zone TEXT, label TEXT,
        identified INTEGER, confidence REAL, severity REAL, urgency INTEGER, lat REAL, lon REAL,
        open INTEGER, standing TEXT, review TEXT, until_s REAL, treated TEXT NOT NULL DEFAULT '',
        UNIQUE (finding_id, device)
    );
    CREATE INDEX IF NOT EXISTS newest
        ON findings (seen_s, id, standing, open, label, zone, device, lat, treated);
    CREATE INDEX IF NOT EXISTS tasks ON findings (label, zone, seen_s, open, identified, urgency, standing)
        WHERE standing = 'to_do';
    CREATE INDEX IF NOT EXISTS weeks ON findings (zone, label, began_s, standing)
        WHERE standing != 'dismissed';
    CREATE INDEX IF NOT EXISTS snoozes ON findings (until_s) WHERE standing = 'snoozed';
    CREATE TABLE IF NOT EXISTS outbreaks (zone TEXT, label TEXT, PRIMARY KEY (zone, label)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS pictures (
         id INTEGER PRIMARY KEY, finding_id TEXT NOT NULL, device TEXT NOT NULL, jpeg BLOB NOT NULL,
        UNIQUE (finding_id, device)
    );
    CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, total INTEGER NOT NULL);

    CREATE TABLE IF NOT EXISTS streams (
         device TEXT, stream TEXT, highest INTEGER NOT NULL, lost INTEGER NOT NULL,
        PRIMARY KEY (device, stream)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS gaps (
         device TEXT, stream TEXT, first INTEGER, last INTEGER, PRIMARY KEY (device, stream, last)
    ) WITHOUT ROWID;

    CREATE TABLE IF NOT EXISTS decisions (
         id INTEGER PRIMARY KEY, finding INTEGER NOT NULL, device TEXT NOT NULL,
        request_id TEXT NOT NULL UNIQUE, decision TEXT NOT NULL, label TEXT, until TEXT,
        time TEXT NOT NULL, message INTEGER NOT NULL, severity REAL, answered INTEGER NOT NULL DEFAULT 0,
        problem TEXT, tries INTEGER NOT NULL DEFAULT 0, retry_s REAL NOT NULL DEFAULT 0
    );
    CREATE INDEX IF NOT EXISTS decided ON decisions (finding);

    CREATE TABLE IF NOT EXISTS devices (
        name TEXT PRIMARY KEY, health TEXT, heard_s REAL, retired INTEGER NOT NULL
    );
    CREATE TABLE IF NOT EXISTS troubles (
         subject TEXT PRIMARY KEY, kind TEXT NOT NULL, since_s REAL NOT NULL, told TEXT
    );
    CREATE TABLE IF NOT EXISTS canopy (
         zone TEXT, day INTEGER, samples TEXT NOT NULL, cover REAL, yellow REAL, PRIMARY KEY (zone, day)
    );

    CREATE TABLE IF NOT EXISTS news (
         id INTEGER PRIMARY KEY AUTOINCREMENT, finding INTEGER, trouble TEXT, alarm TEXT,
        late INTEGER NOT NULL, made_s REAL NOT NULL
    );
    CREATE INDEX IF NOT EXISTS alarms ON news (alarm, made_s) WHERE alarm IS NOT NULL;
    CREATE TABLE IF NOT EXISTS recipients (key TEXT PRIMARY KEY, told INTEGER NOT NULL, sent_s REAL NOT NULL);
    """,
)


class Store:
    """One thread writes at a time, and any number read meanwhile."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._lock = threading.Lock()
        try:
            self._writer = self.connect()
            self._writer.executescript("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000")
            with self.writing() as db:
                self.session = (
                    f"leafscout{total(db, 'session') or add_to(db, 'session', secrets.randbits(48)):x}"
                )
                """The MQTT client id. It goes with the file, to another folder or computer."""
        except sqlite3.Error as error:
            raise LeafscoutError(
                f"cannot open {self.path} ({error}): free some space, or move the file away if it is damaged"
            ) from error

    def close(self) -> None:
        """Let go of the file."""
        with self._lock:
            self._writer.close()

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Yield the database for one transaction, which is on the disk when the block ends."""
        with self._lock, self._writer:
            yield self._writer

    def reading(self) -> "closing[Database]":
        """Return a connection for one `with` block."""
        return closing(self.connect())

    def connect(self) -> Database:
        """Return a connection that the caller closes."""
        database = connect(self.path, _SCHEMA)
        database.row_factory = sqlite3.Row
        return database


def add_to(db: Database, name: str, amount: int) -> int:
    """Add to one of the totals, and return it."""
    db.execute(
        "INSERT INTO totals VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET total = total + excluded.total",
        (name, amount),
    )
    return total(db, name)


def total(db: Database, name: str) -> int:
    """Return one of the totals."""
    return int(db.execute("SELECT total(total) FROM totals WHERE name = ?", (name,)).fetchone()[0])
