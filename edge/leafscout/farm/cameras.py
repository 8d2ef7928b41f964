"""Whether each camera could see a diseased leaf now. One that has gone quiet is remembered, and missed."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import Literal, TypeAlias

from leafscout.farm import news
from leafscout.farm.fleet import Camera, Device, Fleet
from leafscout.farm.ledger import zone_of
from leafscout.farm.messages import CameraHealth, Health, Weather, seconds
from leafscout.farm.settings import NotifySettings
from leafscout.farm.store import DAY_S, Database

Condition: TypeAlias = Literal[
    "silent", "blind", "too_far", "no_plant", "paused", "stopped", "unknown", "watching"
]

_UNHEARD_S = 600.0
_SETTLING_S = 15.0
"""After connecting, every device has had this long to be heard."""
_LONGER_THAN_A_NIGHT_S = 20 * 3600.0
_UNJUDGED_S = 26 * 3600.0
"""A camera that takes one picture a day is not missed."""
_SAVE_S = 600.0
_BROKER = ""
_BLINDED_BY = {
    "dark": "It is too dark.",
    "overexposed": "The picture is overexposed.",
    "blurred": "The picture is blurred: clean and focus the lens.",
    "no_colour": "The picture has no colour.",
}


@dataclass(frozen=True)
class Sight:
    """One camera as it is now."""

    device: str
    camera: str
    zone: str
    condition: Condition
    why: str
    heard_s: float | None
    health: Health | None
    weather: dict[str, str] | None
    """Each rule's level, if the device has sensors and is online."""
    shared_id: bool
    online: bool
    """Its device is."""


@dataclass
class _Record:
    health: Health | None = None
    weather: Weather | None = None
    heard_s: float | None = None
    saved_s: float = -math.inf
    retired: bool = False
    live: bool = False
    """Its `health` is from this run."""


class Cameras:
    """One thread feeds it, in the store's transactions. Any may read `sights` and `health`."""

    def __init__(self, db: Database, fleet: Fleet, settings: NotifySettings) -> None:
        self.sights: tuple[Sight, ...] = ()
        self._fleet, self._settings = fleet, settings
        self._connected_s: float | None = None
        self._records = {
            name: _Record(health and Health.model_validate_json(health), None, heard_s, retired=retired)
            for name, health, heard_s, retired in db.execute("SELECT * FROM devices")
        }
        self._sampled_hours: dict[tuple[str, str], int] = {}

    def health(self, device: str) -> Health | None:
        """Return a device's latest `stats`."""
        return record.health if (record := self._records.get(device)) else None

    def zone(self, device: str, camera: str) -> str | None:
        """Return the zone that a camera's configuration names."""
        health = self.health(device)
        return health.cameras[camera].zone if health and camera in health.cameras else None

    def online(self) -> set[str]:
        """Return the devices that are on the broker."""
        return {name for name, device in self._fleet.devices.items() if device.status == "online"}

    def reporting(self) -> dict[str, Health]:
        """Return the `stats` that devices which are online have sent in this run."""
        records = {name: self._records.get(name, _Record()) for name in self.online()}
        return {name: record.health for name, record in records.items() if record.live and record.health}

    def take_stats(self, db: Database, name: str, health: Health, now_s: float) -> None:
        """Note a device's `stats`, which also say all that its statuses do."""
        record, device = self._records.setdefault(name, _Record()), self._fleet.devices[name]
        record.health, record.heard_s, record.live, device.status = health, now_s, True, "online"
        for former in device.cameras.keys() - health.cameras.keys():
            del device.cameras[former]
        for camera, own in health.cameras.items():
            device.cameras[camera].status = own.status
            self._sample_canopy(db, name, camera, own, now_s)
        if abs(now_s - record.saved_s) >= _SAVE_S:
            record.saved_s = now_s
            self._save(db, name)

    def take_weather(self, name: str, weather: Weather | None) -> None:
        """Note a device's `weather`."""
        self._records.setdefault(name, _Record()).weather = weather

    def retire(self, db: Database, name: str) -> None:
        """Stop missing a device, until it is next online."""
        if name in self._records:
            self._records[name].retired = True
            self._save(db, name)
            self.sights = tuple(sight for sight in self.sights if sight.device != name)

    def look(self, db: Database, connected: bool, now_s: float) -> None:
        """Work out every camera's condition, and make news of the troubles that have lasted."""
        self._connected_s = (self._connected_s or now_s) if connected else None
        for name, device in self._fleet.devices.items():
            if name not in self._records or (self._records[name].retired and device.status == "online"):
                self._records.setdefault(name, _Record()).retired = False
                self._save(db, name)
        sights = []
        for name, record in sorted(self._records.items()):
            device, health = self._fleet.devices.get(name, Device()), record.health
            cameras = sorted(device.cameras.keys() | (health.cameras.keys() if health else set())) or ["-"]
            for camera in () if record.retired else cameras:
                condition, why = self._condition(device, camera, record, now_s)
                zone = zone_of(self.zone(name, camera), name, camera)
                current = connected and device.status == "online"
                weather = record.weather.levels(zone) if record.weather and current else None
                sights.append(
                    Sight(
                        name,
                        camera,
                        zone,
                        condition,
                        why,
                        record.heard_s,
                        health,
                        weather,
                        device.shared_id,
                        current,
                    )
                )
        self.sights = tuple(sights)
        self._note_troubles(db, now_s)

    def _condition(self, device: Device, camera: str, record: _Record, now_s: float) -> tuple[Condition, str]:
        if self._connected_s is None:
            return "unknown", "The farm cannot reach the broker."
        if device.status == "stopped":
            return "stopped", "The device was stopped on purpose."
        if device.status == "offline":
            return "silent", "The device is offline: check its power and its network."
        settling = now_s - self._connected_s < _SETTLING_S
        if device.status != "online":
            return (
                ("unknown", "It has not been heard yet.")
                if settling
                else ("silent", "The device is not there.")
            )
        if record.heard_s and now_s - max(record.heard_s, self._connected_s) > _UNHEARD_S:
            return "silent", "The device has stopped reporting: restart it."
        own = record.health.cameras.get(camera) if record.health and record.live else None
        return _sight(
            device.cameras.get(camera, Camera()), own, record.health.time if record.health else None
        )

    def _note_troubles(self, db: Database, now_s: float) -> None:
        now = {_BROKER: ("silent", "The farm cannot reach its broker, so no camera is heard.")}
        now = now if self._connected_s is None else {}
        unknown = set()
        for sight in self.sights:
            subject = f"{sight.device}/{sight.camera}"
            camera = f"Camera {sight.camera} of {sight.device}"
            camera += f" in {sight.zone}" * (sight.zone != zone_of(None, sight.device, sight.camera))
            if sight.condition == "silent":
                now[subject] = "silent", f"{camera} is silent. {sight.why}"
            elif sight.condition in ("blind", "too_far", "no_plant"):
                now[subject] = "unseeing", f"{camera} has judged no leaf for 20 hours. {sight.why}"
            elif sight.condition == "unknown":
                unknown.add(subject)
        before = {row["subject"]: row for row in db.execute("SELECT * FROM troubles").fetchall()}
        db.executemany("DELETE FROM troubles WHERE subject = ?", zip(before.keys() - now.keys() - unknown))
        for subject, (kind, text) in now.items():
            patience_s = self._settings.silent_minutes * 60 if kind == "silent" else _LONGER_THAN_A_NIGHT_S
            if (row := before.get(subject)) is None or row["kind"] != kind:
                db.execute("REPLACE INTO troubles VALUES (?, ?, ?, NULL)", (subject, kind, now_s))
            elif not row["told"] and now_s - row["since_s"] >= patience_s:
                db.execute("UPDATE troubles SET told = ? WHERE subject = ?", (text, subject))
                news.of_trouble(db, subject, kind == "silent", now_s, self._settings.group_minutes * 60)

    def _sample_canopy(self, db: Database, name: str, camera: str, own: CameraHealth, now_s: float) -> None:
        """Keep a sample an hour, and each day's median: the light shifts the colours by the hour."""
        hour = int(now_s // 3600)
        if own.canopy is None or self._sampled_hours.get((name, camera)) == hour:
            return
        self._sampled_hours[name, camera] = hour
        key = zone_of(own.zone, name, camera), int(now_s // DAY_S)
        known = db.execute("SELECT samples FROM canopy WHERE zone = ? AND day = ?", key).fetchone()
        samples = [*(json.loads(known[0]) if known else ()), (own.canopy.cover, own.canopy.yellow)]
        medians = map(median, zip(*samples, strict=True))
        db.execute("REPLACE INTO canopy VALUES (?, ?, ?, ?, ?)", (*key, json.dumps(samples), *medians))

    def _save(self, db: Database, name: str) -> None:
        record = self._records[name]
        health = record.health and record.health.model_dump_json()
        db.execute("REPLACE INTO devices VALUES (?, ?, ?, ?)", (name, health, record.heard_s, record.retired))


def _sight(camera: Camera, own: CameraHealth | None, device_time: str | None) -> tuple[Condition, str]:
    """Return the condition of a camera whose device is online."""
    problem = own.problem if own else None
    if camera.status == "offline":
        if problem == "the source has ended":
            return "stopped", "Its video or folder has ended."
        return "silent", f"No pictures come: {problem or 'check the camera'}."
    if camera.status == "blind":
        if problem == "paused":
            return "paused", "It has been told to pause."
        return "blind", _BLINDED_BY.get(
            problem or "", f"It cannot judge: {problem or 'look at its picture'}."
        )
    if camera.status != "online" or (own and own.frames == 0):
        return "unknown", "No picture has come yet."
    if own and own.range_px and own.leaf_px is None:
        return "no_plant", "It sees no foliage: check its aim."
    if own and own.range_px and own.leaf_px and own.leaf_px < own.range_px:
        widths = f"Leaves are {own.leaf_px:.0f} px wide and need {own.range_px:.0f}"
        return "too_far", f"{widths}: move closer or zoom in."
    with suppress(ValueError, OverflowError):  # A folder stays online when the camera that fills it has died.
        if seconds(device_time or "") - seconds(camera.last_judged or "") > _UNJUDGED_S:
            return "silent", "No picture that it could judge has come for over a day."
    return "watching", ""
