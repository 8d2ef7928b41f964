"""Which of a device's numbered messages have not come, and asking its history for them."""

import math
from collections.abc import Callable, Mapping

from leafscout.farm.messages import Health, History
from leafscout.farm.store import Database
from leafscout.outputs.messages import HistoryRequest

_AT_ONCE = 3
"""Devices that are asked together. Their answers, with pictures, must fit the broker's queue."""
_PATIENCE_S = 10.0


def expect(db: Database, device: str, stream: str, sequence: int, came: bool) -> None:
    """Note that a device has counted this far, and whether the message of that number `came`."""
    key = device, stream
    known = db.execute("SELECT highest FROM streams WHERE device = ? AND stream = ?", key).fetchone()
    highest = known[0] if known else 0
    if sequence > highest:
        db.execute(
            "INSERT INTO streams VALUES (?, ?, ?, 0) ON CONFLICT (device, stream) DO UPDATE SET highest = ?",
            (*key, sequence, sequence),
        )
        _open(db, key, highest + 1, sequence - came)
    elif came:
        _close(db, key, sequence, sequence)


def answered(db: Database, device: str, page: History) -> int:
    """Give up on what a stored page of history lacked. Return how many messages are lost for good.

    What a device had let go before the farm first heard of it is no loss.
    """
    key = device, page.stream
    lost = sum(
        last - first + 1 for first, last, begins in _close(db, key, page.first, page.last) if not begins
    )
    db.execute("UPDATE streams SET lost = lost + ? WHERE device = ? AND stream = ?", (lost, *key))
    return lost


def _open(db: Database, key: tuple[str, str], first: int, last: int) -> None:
    if first <= last:
        db.execute("INSERT INTO gaps VALUES (?, ?, ?, ?)", (*key, first, last))


def _close(db: Database, key: tuple[str, str], first: int, last: int) -> list[tuple[int, int, bool]]:
    """Return each part of the range that was missing, and whether it is the start of the count."""
    closed = []
    query = "SELECT first, last FROM gaps WHERE device = ? AND stream = ? AND last >= ? ORDER BY last LIMIT 1"
    while first <= last and (gap := db.execute(query, (*key, first)).fetchone()) and gap[0] <= last:
        db.execute("DELETE FROM gaps WHERE device = ? AND stream = ? AND last = ?", (*key, gap[1]))
        _open(db, key, gap[0], first - 1)
        _open(db, key, last + 1, gap[1])
        closed.append((max(gap[0], first), min(gap[1], last), gap[0] == 1))
    return closed


def shortfall(db: Database, device: str, stream: str | None) -> tuple[int, int]:
    """Return how many of a device's messages are still awaited, and how many are lost."""
    mine = "WHERE device = :device AND stream = :stream"
    query = (
        f"SELECT (SELECT total(last - first + 1) FROM gaps {mine}), (SELECT total(lost) FROM streams {mine})"
    )
    missing, lost = db.execute(query, {"device": device, "stream": stream}).fetchone()
    return int(missing), int(lost)


class Fetcher:
    """Asks a few devices at a time, each for its first gap."""

    def __init__(self, ask: Callable[[str, HistoryRequest], object]) -> None:
        self._ask = ask
        self._asked_s: dict[str, float] = {}

    def heard_from(self, device: str) -> None:
        """Make room for the next request."""
        self._asked_s.pop(device, None)

    def fetch(self, db: Database, online: Mapping[str, Health], now_s: float) -> None:
        """Ask for what the devices say that they have sent. The rest is still on its way."""
        awaited = {device for device, asked_s in self._asked_s.items() if now_s - asked_s < _PATIENCE_S}
        query = "SELECT first, last FROM gaps WHERE device = ? AND stream = ? ORDER BY last LIMIT 1"
        for device in sorted(online.keys() - awaited, key=lambda name: self._asked_s.get(name, -math.inf)):
            if len(awaited) >= _AT_ONCE:
                return
            health = online[device]
            sent = health.sequence - health.outbox.depth
            if (gap := db.execute(query, (device, health.stream)).fetchone()) and gap[0] <= sent:
                awaited.add(device)
                self._asked_s[device] = now_s
                self._ask(device, HistoryRequest(gap[0], min(gap[1], sent), pictures=True))
