"""A finding as the page shows it: on its card, and on the map."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from statistics import median
from typing import Any
from urllib.parse import urlencode

from leafscout.core.times import timestamp
from leafscout.farm.hub import Hub
from leafscout.farm.messages import SCOUT, Message
from leafscout.farm.store import Database
from leafscout.findings.advice import AdviceBook
from leafscout.geo.pose import LatLon
from leafscout.outputs.maps import Mark

URGENCY_COLOURS = "#c62828", "#b35c00", "#0067b1"
SETTLED_COLOUR = "#5f6368"

_NAMED_ZONES, _ZONE_COLOUR = 12, "#1f7a4d"
_CLEAR_DEGREES = 5e-5
_ENDINGS = {"gone": "No longer there", "left_view": "Out of view", "source_ended": "Out of view"}


def iso(time_s: float) -> str:
    """Return a stored time as the page's `moment` takes it."""
    return timestamp(datetime.fromtimestamp(max(time_s, 0), timezone.utc))


def card(db: Database, hub: Hub, row: sqlite3.Row) -> dict[str, Any]:
    """Return what `finding.html` shows of a row of `views`."""
    message, book, label = Message.read(row["payload"]), hub.book, row["label"]
    same = (label, bool(row["identified"])) == (message.label, message.identified)
    advice = (same and message.own_advice()) or book.for_finding(label, bool(row["identified"]))
    review = json.loads(row["review"] or "null")
    status = _ENDINGS.get(message.reason or "")
    if review and row["standing"] == "to_do" and review["decision"] != "confirmed":
        status = "Snooze is over" if review["decision"] == "snoozed" else "Grown since it was treated"
    source = "A scout's photograph" if row["device"] == SCOUT else f"{row['device']} / {row['camera']}"
    return {
        "row": dict(row),
        "name": advice["name"] if advice else book.name_of(label),
        "advice": advice,
        "review": review,
        "status": status,
        "facts": dict.fromkeys(
            [row["zone"], source, row["severity"] and f"{row['severity']:.0%} of the leaf"]
        ),
        "position": message.position,
        "note": _note(db, hub, row),
    }


def _note(db: Database, hub: Hub, row: sqlite3.Row) -> str | None:
    """Say what has become of the last decision that was made here."""
    query = "SELECT answered, problem FROM decisions WHERE finding = ? ORDER BY id DESC LIMIT 1"
    last, device = db.execute(query, (row["id"],)).fetchone(), row["device"]
    if last is None or device == SCOUT:
        return None
    if last["answered"]:
        return last["problem"] and f"Saved here, but {device} did not take it: {last['problem']}"
    if (health := hub.cameras.health(device)) and "review" not in health.commands:
        upgrade = "" if health.stream else "upgrade it and "
        return f'Saved here. To tell {device} too, {upgrade}put commands = ["review"] in its configuration.'
    away = not any(one.online for one in hub.cameras.sights if one.device == device)
    return f"Saved. {device} is told when it is back." if away else f"Saved, and on its way to {device}."


def initials(labels: Iterable[str], book: AdviceBook) -> dict[str, str]:
    """Return the letters that stand for each label on the map. Leaf mold and leaf miner get one more."""
    words = {label: [*book.name_of(label).split(), "", ""] for label in sorted(set(labels))}
    short = {label: (one[0][:1] + one[1][:1]).upper() or "?" for label, one in words.items()}
    shared = Counter(short.values())
    return {label: text + words[label][1][1:2] * (shared[text] > 1) for label, text in short.items()}


def marks(rows: Sequence[sqlite3.Row], book: AdviceBook, asked: dict[str, str]) -> list[Mark]:
    """Return a mark for each disease at each position, the most urgent first. A few zones are named too."""
    spots, zones, letters = defaultdict(list), defaultdict(list), initials((r["label"] for r in rows), book)
    for row in sorted(rows, key=lambda row: (row["standing"] != "to_do", row["urgency"])):
        spots[round(row["lat"], 5), round(row["lon"], 5), row["label"], row["zone"]].append(row)
        zones[row["zone"]].append((row["lat"], row["lon"]))
    found = []
    for (_, _, label, zone), (first, *more) in spots.items():
        several = f"findings?{urlencode(asked | {'zone': zone, 'label': label})}"
        found.append(
            Mark(
                first["lat"],
                first["lon"],
                text=letters[label] + f" {len(more) + 1}" * bool(more),
                colour=URGENCY_COLOURS[first["urgency"]] if first["standing"] == "to_do" else SETTLED_COLOUR,
                title=f"{book.name_of(label)} in {zone}",
                href=several if more else f"findings/{first['id']}",
                classes="" if first["identified"] else "hollow",
            )
        )
    return [*_zone_names(zones, asked), *found]


def _zone_names(zones: dict[str, list[LatLon]], asked: dict[str, str]) -> Iterator[Mark]:
    """Yield each name a little north of its findings, where it hides none of them."""
    for zone, places in zones.items() if len(zones) <= _NAMED_ZONES else ():
        lats, lons = zip(*places, strict=True)
        lat = min(max(lats) + max((max(lats) - min(lats)) / 8, _CLEAR_DEGREES), 90)
        link = f"findings?{urlencode(asked | {'zone': zone})}"
        yield Mark(lat, median(lons), f" {zone[:14]} ", _ZONE_COLOUR, zone, link, classes="square hollow")
