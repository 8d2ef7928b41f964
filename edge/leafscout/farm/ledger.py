"""Writes each message, and keeps its finding's row in step with the messages and with people's decisions."""

import sqlite3
from typing import Any, Literal, TypeAlias

from leafscout.core.labels import label_for
from leafscout.farm import news
from leafscout.farm.messages import Message, seconds
from leafscout.farm.store import Database, add_to
from leafscout.findings.advice import AdviceBook
from leafscout.findings.review import Review
from leafscout.outputs.messages import encode

Standing: TypeAlias = Literal["to_do", "treated", "snoozed", "gone", "dismissed"]

_STATES = "new", "update", "end"
_GROWTH = 0.15
"""In severity, as a device has it."""
_LARGEST_PICTURE = 2_000_000


def zone_of(zone: str | None, device: str, camera: str) -> str:
    """Return the name of a camera's place."""
    return zone or f"{device} / {camera}"


class Ledger:
    """Each method works in its caller's transaction."""

    def __init__(self, book: AdviceBook, pictures_bytes: float, group_s: float) -> None:
        self._book, self._pictures_bytes, self._group_s = book, pictures_bytes, group_s

    def record(
        self,
        db: Database,
        device: str,
        camera: str,
        message: Message,
        payload: str,
        now_s: float,
        usual_zone: str | None = None,
    ) -> int:
        """Store a message, unless it is a repeat. Return its finding's number."""
        key = message.finding_id, device
        query = "SELECT * FROM findings WHERE finding_id = ? AND device = ?"
        if (row := db.execute(query, key).fetchone()) is None:
            db.execute("INSERT INTO findings (finding_id, device, camera) VALUES (?, ?, ?)", (*key, camera))
            row = db.execute(query, key).fetchone()
        number: int = row["id"]
        stored = db.execute(
            "INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?)",
            (number, message.message_id, now_s, payload),
        )
        if not stored.rowcount:
            return number
        seen_s, rank = message.seen_s(now_s), _rank(message)
        changes: dict[str, Any] = {"began_s": min(seen_s, row["began_s"] or seen_s)}
        if rank < row["rank"]:
            _update(db, number, changes)
            if message.review:
                self.settle(db, number, now_s)
            return number
        if row["message"]:
            _absorb(db, number, message.review)
        changes |= {"message": stored.lastrowid, "rank": rank, "seen_s": seen_s}
        changes["zone"] = message.zone or row["zone"] or zone_of(usual_zone, device, camera)
        if message.position:
            changes |= {"lat": message.position.lat, "lon": message.position.lon}
        self._settle(db, row, message, changes, now_s, message.waited_s(now_s))
        return number

    def settle(self, db: Database, number: int, now_s: float, announce: bool = False) -> None:
        """Work a finding's row out again, since a decision has been made or answered, or time has passed."""
        query = "SELECT f.*, payload FROM findings f JOIN messages m ON m.id = message WHERE f.id = ?"
        row = db.execute(query, (number,)).fetchone()
        self._settle(db, row, Message.read(row["payload"]), {}, now_s, 0.0, announce)

    def wake(self, db: Database, now_s: float) -> None:
        """Put back on the list what was snoozed until now."""
        query = "SELECT id FROM findings WHERE standing = 'snoozed' AND until_s <= ? LIMIT 500"
        for (number,) in db.execute(query, (now_s,)).fetchall():
            self.settle(db, number, now_s, announce=True)

    def keep_picture(self, db: Database, device: str, finding_id: str, jpeg: bytes) -> None:
        """Store a finding's picture in place of any other. The oldest pictures make room."""
        if not jpeg.startswith(b"\xff\xd8\xff") or len(jpeg) > _LARGEST_PICTURE:
            raise ValueError("not a finding's picture")
        query = "SELECT total(length(jpeg)) FROM pictures WHERE finding_id = ? AND device = ?"
        replaced = int(db.execute(query, (finding_id, device)).fetchone()[0])
        db.execute("REPLACE INTO pictures VALUES (NULL, ?, ?, ?)", (finding_id, device, jpeg))
        change = len(jpeg) - replaced
        while add_to(db, "picture_bytes", change) > self._pictures_bytes:
            oldest, size = db.execute("SELECT id, length(jpeg) FROM pictures ORDER BY id LIMIT 1").fetchone()
            db.execute("DELETE FROM pictures WHERE id = ?", (oldest,))
            change = -size

    def _settle(
        self,
        db: Database,
        row: sqlite3.Row,
        message: Message,
        changes: dict[str, Any],
        now_s: float,
        waited_s: float | None,
        announce: bool = True,
    ) -> None:
        severity = row["severity"] if message.severity is None else message.severity
        decisions = []
        if row["message"]:
            decisions = db.execute(
                "SELECT * FROM decisions WHERE finding = ? ORDER BY id", (row["id"],)
            ).fetchall()
        reviews = _reviews(_device_reviews(db, row["id"]) if message.review else [], decisions, severity)
        review = reviews[-1] if reviews else None
        label = review.label if decisions and review and review.label else message.label
        changes |= {
            "label": label,
            "identified": message.identified or bool(review and review.label),
            "confidence": message.confidence,
            "severity": severity,
            "urgency": message.urgency(self._book, label),
            "open": message.tracked and message.state != "end",
            "standing": _standing(
                review, None if decisions and message.reason == "dismissed" else message.reason, now_s
            ),
            "review": review and encode(review),
            "until_s": review and review.until and seconds(review.until),
            "treated": " ".join(sorted({one.time for one in reviews if one.decision == "treated"})),
        }
        _update(db, row["id"], changes)
        if (outbreak := (changes.get("zone", row["zone"]), label)) != (row["zone"], row["label"]):
            db.execute("INSERT OR IGNORE INTO outbreaks VALUES (?, ?)", outbreak)
        worse = row["standing"] != "to_do" or changes["urgency"] < row["urgency"]
        if announce and changes["standing"] == "to_do" and worse:
            alarm = label if changes["urgency"] == 0 else None
            news.of_finding(db, row["id"], alarm, waited_s, now_s, self._group_s)


def _update(db: Database, number: int, changes: dict[str, Any]) -> None:
    columns = ", ".join(f"{column} = ?" for column in changes)
    db.execute(f"UPDATE findings SET {columns} WHERE id = ?", (*changes.values(), number))


def _rank(message: Message) -> str:
    """Return text that sorts a finding's messages in the order in which they were made."""
    return f"{message.sequence or 0:016} {_STATES.index(message.state)} {message.time}"


def _absorb(db: Database, number: int, review: Review | None) -> None:
    """Drop the farm's decisions that the device's messages now carry, and refused ones that are outdated."""
    db.execute(
        "DELETE FROM decisions WHERE finding = ? AND answered AND (problem IS NULL OR time < ?)",
        (number, review.time if review else ""),
    )


def messages_of(db: Database, number: int) -> list[tuple[Message, float]]:
    """Return a finding's latest messages, each with when it came, in the order in which they were made."""
    query = "SELECT payload, received_s FROM messages WHERE finding = ? ORDER BY id DESC LIMIT 200"
    rows = reversed(db.execute(query, (number,)).fetchall())
    return sorted(((Message.read(row[0]), row[1]) for row in rows), key=lambda pair: _rank(pair[0]))


def _device_reviews(db: Database, number: int) -> list[Review]:
    """Return the decisions that stand on the device, in order. A return to an earlier one was an undo."""
    reviews: list[Review] = []
    for message, _ in messages_of(db, number):
        if (review := message.review) is None:
            reviews = []
            continue
        made = [(one.decision, one.time) for one in reviews]
        this = review.decision, review.time
        reviews = [*reviews[: made.index(this) if this in made else None], review]
    return reviews


def _reviews(reviews: list[Review], decisions: list[sqlite3.Row], severity: float | None) -> list[Review]:
    """Return the decisions that will stand once the device has carried out those that are on their way."""
    reviews = list(reviews)
    for one in decisions:
        if one["decision"] == "undo":
            del reviews[-1:]
            continue
        label = label_for(one["label"]) if one["label"] else reviews[-1].label if reviews else None
        grown = (
            one["decision"] in ("treated", "snoozed") and (severity or 0) >= (one["severity"] or 0) + _GROWTH
        )
        reviews.append(Review(one["decision"], one["time"], label, one["until"], grown))
    return reviews


def _standing(review: Review | None, reason: str | None, now_s: float) -> Standing:
    if reason == "dismissed" or (review and review.decision == "false_alarm"):
        return "dismissed"
    if review and review.decision == "treated" and not review.lapsed:
        return "treated"
    if reason == "gone":
        return "gone"
    if review and review.decision == "snoozed" and not review.lapsed and review.until:
        return "snoozed" if now_s < seconds(review.until) else "to_do"
    return "to_do"
