"""Takes every device's messages into the store, and sends the devices what the farm owes them."""

import json
import logging
import sqlite3
import threading
import time
from functools import cache
from typing import get_args

from pydantic import TypeAdapter

from leafscout.farm import decisions, gaps, news
from leafscout.farm.cameras import Cameras
from leafscout.farm.fleet import Fleet
from leafscout.farm.ledger import Ledger
from leafscout.farm.messages import SCOUT, Health, History, Message, Weather
from leafscout.farm.settings import FarmConfig
from leafscout.farm.store import Database, Store, add_to
from leafscout.farm.subscriber import Subscriber
from leafscout.findings.advice import AdviceBook
from leafscout.outputs.messages import (
    CameraStatus,
    DeviceStatus,
    FindingCrop,
    HistoryRequest,
    Receipt,
    encode,
)
from leafscout.outputs.mqtt.connection import Delivery
from leafscout.outputs.topics import Topics, checked_name

log = logging.getLogger(__name__)

_POLL_S = 0.2
_CHORES_S = 1.0
_DISK_RETRY_S = 2.0
_LARGEST_BYTES = 3_000_000
_STATUSES = "", *get_args(DeviceStatus), *get_args(CameraStatus)

_adapter = cache(TypeAdapter)


class Hub:
    """Call `turn` again and again, from one thread."""

    def __init__(self, config: FarmConfig, store: Store, book: AdviceBook) -> None:
        self.store, self.book, self._prefix = store, book, config.broker.prefix
        self._group_s = config.notify.group_minutes * 60
        self.ledger = Ledger(book, config.pictures_mb * 1e6, self._group_s)
        self._fleet, everyone = Fleet(self._prefix), Topics(self._prefix, "+")
        kept = [everyone.camera("+", kind) for kind in ("detections", "finding_crop", "receipt")]
        passing = [one for one in self._fleet.filters if one not in kept]
        passing += [everyone.device("stats"), everyone.device("weather")]
        kept.append(everyone.device("history"))
        self.subscriber = Subscriber(config.broker, passing, kept, store.session)
        self.connection = self.subscriber.connection
        with store.reading() as db:
            self.cameras = Cameras(db, self._fleet, config.notify)
        self.disk_problem: str | None = None
        self._fetcher = gaps.Fetcher(self._ask_history)
        self._batch: list[Delivery] = []
        self._chores_s = 0.0

    def turn(self, stop: threading.Event) -> None:
        """Store what has come, and only then acknowledge it. What the disk refuses is tried again."""
        self._batch = self._batch or self.subscriber.take(_POLL_S)
        try:
            with self.store.writing() as db:
                now_s = time.time()
                malformed = [delivery.topic for delivery in self._batch if not self.take(db, delivery, now_s)]
                if malformed:
                    add_to(db, "malformed", len(malformed))
                if time.monotonic() >= self._chores_s:
                    self.chores(db, now_s)
        except sqlite3.Error as error:
            if not self.disk_problem:
                self.disk_problem = f"cannot write {self.store.path} ({error}): free some space"
                log.error("%s; messages wait at the broker and on the devices", self.disk_problem)
            stop.wait(_DISK_RETRY_S)
            return
        if self.disk_problem and self._batch:
            self.disk_problem = None
            log.info("%s can be written again", self.store.path)
        for delivery in self._batch:
            delivery.acknowledge()
        for topic in malformed:
            self.subscriber.pass_over(topic)
        self._batch = []

    def take(self, db: Database, delivery: Delivery, now_s: float) -> bool:
        """Store one message, or say that it is malformed."""
        topic, payload, retained, _ = delivery
        try:
            *names, kind = map(checked_name, topic.removeprefix(f"{self._prefix}/").split("/"))
            if len(payload) > _LARGEST_BYTES or (kind == "status" and payload.decode() not in _STATUSES):
                return False
            if kind in ("status", "summary"):
                self._fleet.take(topic, payload, retained)
                if not payload and (kind, len(names)) == ("status", 1):
                    self.cameras.retire(db, names[0])
            elif kind == "weather":
                self.cameras.take_weather(names[0], Weather.model_validate_json(payload) if payload else None)
            elif kind == "detections":
                self._record(db, names[0], names[1], payload.decode(), now_s)
            elif kind == "stats" and not retained:
                self._take_stats(db, names[0], Health.model_validate_json(payload), now_s)
            elif kind == "history":
                self._take_history(db, names[0], History.model_validate_json(payload), now_s)
            elif kind == "finding_crop":
                crop = _adapter(FindingCrop).validate_json(payload)
                self.ledger.keep_picture(db, names[0], crop.finding_id, crop.content)
            elif kind == "receipt":
                decisions.take_receipt(
                    db, self.ledger, names[0], _adapter(Receipt).validate_json(payload), now_s
                )
                self._chores_s = min(self._chores_s, time.monotonic() + _POLL_S)
        except (ValueError, OverflowError, RecursionError):
            return False
        return True

    def _record(self, db: Database, device: str, camera: str | None, payload: str, now_s: float) -> None:
        message = Message.read(payload)
        camera = checked_name(camera or message.camera or "")
        self.ledger.record(db, device, camera, message, payload, now_s, self.cameras.zone(device, camera))
        if message.sequence:
            gaps.expect(db, device, message.stream or "", message.sequence, came=True)

    def _take_stats(self, db: Database, device: str, health: Health, now_s: float) -> None:
        self.cameras.take_stats(db, device, health, now_s)
        if health.stream:
            gaps.expect(db, device, health.stream, health.sequence, came=False)
        else:
            self._adopt_open_findings(db, device, now_s)

    def _adopt_open_findings(self, db: Database, device: str, now_s: float) -> None:
        """A device that numbers nothing cannot be asked. Its summaries tell what was open before we came."""
        query = "SELECT 1 FROM findings WHERE finding_id = ? AND device = ?"
        for name, camera in self._fleet.devices[device].cameras.items():
            for found in camera.open.values():
                if not db.execute(query, (found.finding_id, device)).fetchone():
                    envelope = {"message_id": "summary", "state": "new", "device": device, "camera": name}
                    self._record(db, device, name, encode(envelope | vars(found) | {"reduced": True}), now_s)

    def _take_history(self, db: Database, device: str, page: History, now_s: float) -> None:
        for message in page.messages:
            try:
                self._record(db, device, None, json.dumps(message, separators=(",", ":")), now_s)
            except ValueError:
                add_to(db, "malformed", 1)
        if lost := gaps.answered(db, device, page):
            log.warning("%d message(s) of %s never came, and it no longer has them", lost, device)
        self._fetcher.heard_from(device)
        self._fetcher.fetch(db, self.cameras.reporting(), time.monotonic())

    def chores(self, db: Database, now_s: float) -> None:
        """Do what the passing of time calls for."""
        self._chores_s = time.monotonic() + _CHORES_S
        cameras = self.cameras
        cameras.look(db, self.connection.connected.is_set(), now_s)
        self.ledger.wake(db, now_s)
        news.forget_told(db, now_s, self._group_s)
        self._fetcher.fetch(db, cameras.reporting(), time.monotonic())
        unwilling = {
            one.device for one in cameras.sights if one.health and "review" not in one.health.commands
        }
        decisions.send(db, self._send_decision, unwilling | {SCOUT}, cameras.online(), now_s)

    def _ask_history(self, device: str, request: HistoryRequest) -> None:
        self.connection.publish(Topics(self._prefix, device).device("history/request"), encode(request), 1)

    def _send_decision(self, device: str, camera: str, request: str) -> object:
        return self.connection.publish(Topics(self._prefix, device).camera(camera, "review"), request, 1)
