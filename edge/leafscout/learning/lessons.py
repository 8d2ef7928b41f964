"""The patches that a site has labelled. They are kept as pictures, so that any later model can learn them."""

import io
import re
import sqlite3
import threading
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.database import Schema, SideStore
from leafscout.core.errors import LeafscoutError
from leafscout.core.times import timestamp

Effect: TypeAlias = Literal["pending", "learned", "refused", "guards"]

FILE_NAME = "lessons.sqlite3"
FORMAT_VERSION = 1
HEALTHY = "healthy"
_TABLES = """
CREATE TABLE IF NOT EXISTS lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT, camera TEXT, finding_id TEXT UNIQUE, label TEXT,
    taken_for TEXT, effect TEXT);
CREATE TABLE IF NOT EXISTS pictures (id INTEGER PRIMARY KEY, jpeg BLOB);
CREATE TABLE IF NOT EXISTS embeddings (id INTEGER PRIMARY KEY, network TEXT, views BLOB);
CREATE TRIGGER IF NOT EXISTS forgotten AFTER DELETE ON lessons BEGIN
    DELETE FROM pictures WHERE id = old.id; DELETE FROM embeddings WHERE id = old.id; END;
"""
_KEPT = 500
"""Of healthy patches, and as many again of diseased ones. The oldest go first."""


@dataclass(frozen=True)
class Lesson:
    """One patch, and what a person said of it."""

    lesson_id: int
    time: str
    camera: str
    finding_id: str | None
    """None for a patch that was cleared while a camera was set up."""
    label: str
    """`healthy`, or a disease that was confirmed."""
    taken_for: str | None
    """What the finding was called until then."""
    effect: Effect
    """A healthy patch is `refused` if it is too like a disease. A diseased one `guards` its look-alikes."""


class Lessons:
    """A file in the state directory. Threads and processes may share it."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._store = SideStore(self.path, Schema(FORMAT_VERSION, _TABLES), "lessons")
        self.changed = threading.Event()

    def all(self) -> list[Lesson]:
        """Return every lesson, the newest first."""
        return [Lesson(*row) for row in self._rows("SELECT * FROM lessons ORDER BY id DESC")]

    def picture(self, lesson_id: int) -> bytes | None:
        """Return a lesson's JPEG."""
        rows = self._rows("SELECT jpeg FROM pictures WHERE id = ?", str(lesson_id))
        return rows[0][0] if rows else None

    def add(
        self,
        camera: str,
        label: str,
        jpeg: bytes,
        finding_id: str | None = None,
        taken_for: str | None = None,
    ) -> Lesson | None:
        """Keep a patch, in place of the finding's last. Return None if the file cannot be written."""
        effect: Effect = "pending" if label == HEALTHY else "guards"
        row = timestamp(datetime.now(timezone.utc)), camera, finding_id, label, taken_for, effect

        def write(database: sqlite3.Connection) -> Lesson:
            database.execute("DELETE FROM lessons WHERE finding_id = ?", (finding_id,))
            number = database.execute("INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            database.execute("INSERT INTO pictures VALUES (?, ?)", (number, jpeg))
            oldest = "SELECT id FROM lessons WHERE (label = ?) = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            database.execute(
                f"DELETE FROM lessons WHERE id IN ({oldest})", (HEALTHY, label == HEALTHY, _KEPT)
            )
            return Lesson(number or 0, *row)

        lesson = self._store.transact(write)
        self.changed.set()
        return lesson

    def of_finding(
        self, finding_id: str, camera: str, label: str | None, taken_for: str, jpeg: bytes | None
    ) -> None:
        """Have a finding teach `label` from now on, or nothing."""
        known = self._rows("SELECT id, label FROM lessons WHERE finding_id = ?", finding_id)
        if known and known[0][1] == label:
            return
        jpeg = jpeg or (self.picture(known[0][0]) if known else None)
        if label and jpeg:
            self.add(camera, label, jpeg, finding_id, taken_for)
        elif known:
            self._delete(known[0][0])

    def get(self, lesson_id: int) -> Lesson:
        """Return one lesson, or raise `LeafscoutError`."""
        if not (rows := self._rows("SELECT * FROM lessons WHERE id = ?", str(lesson_id))):
            raise LeafscoutError(f"there is no lesson {lesson_id}: it may have been forgotten already")
        return Lesson(*rows[0])

    def forget(self, lesson_id: int) -> None:
        """Remove a lesson, or raise `LeafscoutError`."""
        if not self._delete(self.get(lesson_id).lesson_id):
            raise LeafscoutError(f"cannot write {self.path}: check the disk, and who owns the folder")

    def files(self) -> dict[str, bytes]:
        """Return each picture by its path in a folder that `learn` and `train` take."""
        return {
            f"{_plain(one.label)}/{one.lesson_id:05}-{_plain(one.camera)}.jpg": jpeg
            for one in reversed(self.all())
            if (jpeg := self.picture(one.lesson_id))
        }

    def export(self) -> bytes:
        """Return `files` as a zip archive."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, jpeg in self.files().items():
                archive.writestr(name, jpeg)
        return buffer.getvalue()

    def embeddings(self, network: str) -> dict[int, Floats]:
        """Return each lesson's views, end to end, as this network saw them."""
        rows = self._rows("SELECT id, views FROM embeddings WHERE network = ?", network)
        return {number: np.frombuffer(views, np.float32) for number, views in rows}

    def note(self, network: str, embeddings: Mapping[int, Floats], effects: Mapping[int, Effect]) -> None:
        """Keep what was worked out, so that it can be shown and need not be worked out again."""

        def write(database: sqlite3.Connection) -> None:
            rows = [(network, views.astype(np.float32).tobytes(), n) for n, views in embeddings.items()]
            database.executemany("REPLACE INTO embeddings SELECT id, ?, ? FROM lessons WHERE id = ?", rows)
            database.executemany(
                "UPDATE lessons SET effect = ? WHERE id = ?", [(e, n) for n, e in effects.items()]
            )

        if embeddings or effects:
            self._store.transact(write)

    def _delete(self, lesson_id: int) -> bool:
        deleted = self._store.transact(
            lambda db: db.execute("DELETE FROM lessons WHERE id = ?", (lesson_id,))
        )
        self.changed.set()
        return deleted is not None

    def _rows(self, query: str, *values: object) -> Sequence[Any]:
        if not self.path.exists():
            return ()
        return self._store.transact(lambda database: database.execute(query, values).fetchall()) or ()


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
