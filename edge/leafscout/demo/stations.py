"""A few drawn stations with weeks of made-up findings, so that the farm page has a farm to show."""

import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache

from leafscout.core.errors import LeafscoutError
from leafscout.core.images import encode_jpeg
from leafscout.core.times import timestamp
from leafscout.findings.advice import load_advice
from leafscout.findings.finding import Finding
from leafscout.findings.review import Review, ReviewRequest
from leafscout.findings.weather.rules import Hutton, LeafMold, Risk, Tomcast
from leafscout.geo.earth import Plane
from leafscout.geo.pose import Position
from leafscout.outputs.messages import (
    CameraStats,
    FindingCrop,
    OutboxStats,
    Receipt,
    Stats,
    WeatherReport,
    encode,
)
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.outputs.topics import Topics
from leafscout.sources.drawn.leaf import draw_leaf

_CAMERA, _MODEL = "cam0", "drawn"
_GROUND = Plane(52.0116, 4.2571)
_STATS_S = 10.0
_RANGE_PX = 60
_LEAVES = 4
"""Drawn for each disease."""


@dataclass(frozen=True, eq=False)
class _Station:
    device: str
    zone: str
    east_m: float
    weeks: dict[str, tuple[int, ...]]
    """Each disease's findings in each week, up to this one."""
    humid: bool = False
    leaf_px: int = 140
    problem: str | None = None


_STATIONS = (
    _Station("drawn-1", "House 1", 0, {"late_blight": (1, 2, 5), "early_blight": (2, 3, 1, 1, 0, 0)}, True),
    _Station("drawn-2", "House 2", 35, {"early_blight": (1, 1, 2, 4, 3, 2, 2), "late_blight": (1,)}, True),
    _Station("drawn-3", "North field", 90, {"septoria_leaf_spot": (1, 0, 2, 3, 3)}, leaf_px=41),
    _Station("drawn-4", "Nursery", 0, {}, problem="blurred"),
)


def run_stations(broker: BrokerSettings, stop: threading.Event) -> None:
    """Publish as the stations would, and take decisions about their findings, until `stop` is set."""
    connection = Connection(broker)

    def answer(topic: str, payload: bytes, _: bool) -> None:
        with suppress(LeafscoutError):
            asked = ReviewRequest.parse(payload)
            receipt = Receipt(
                finding_id=asked.finding_id, decision=asked.decision, request_id=asked.request_id
            )
            connection.publish(topic.removesuffix("review") + "receipt", encode(receipt), 1)

    stations = {station: Topics(broker.prefix, station.device) for station in _STATIONS}
    for topics in stations.values():
        connection.subscribe(topics.camera(_CAMERA, "review"), answer)
    with connection:
        connection.connected.wait(_STATS_S)
        for station, topics in stations.items():
            connection.publish(topics.device("status"), "online", 1, retain=True)
            connection.publish(topics.device("stats"), encode(_stats(station)))
            connection.publish(topics.device("weather"), encode(_weather(station)), 1, retain=True)
            for number, finding in enumerate(_findings(station), round(station.east_m)):
                if stop.is_set():
                    return
                crop = FindingCrop.of(finding.finding_id, _picture(finding.label, number % _LEAVES))
                connection.publish(topics.camera(_CAMERA, "finding_crop"), encode(crop), 1)
                connection.publish(topics.camera(_CAMERA, "detections"), encode(finding), 1)
        while not stop.wait(_STATS_S):
            for station, topics in stations.items():
                connection.publish(topics.device("stats"), encode(_stats(station)))


@cache
def _picture(label: str, seed: int) -> bytes:
    return encode_jpeg(draw_leaf(label, seed=seed).image_rgb)


def _findings(station: _Station) -> Iterator[Finding]:
    """Those of earlier weeks have been treated."""
    chance, book, now = random.Random(station.device), load_advice(), datetime.now(timezone.utc)
    for label, weeks in station.weeks.items():
        for back in (back for back, count in enumerate(reversed(weeks)) for _ in range(count)):
            seen = now - timedelta(days=7 * back + (chance.uniform(1, 5) if back else chance.uniform(0, 1.5)))
            place = _GROUND.lat_lon(station.east_m + chance.uniform(0, 22), chance.uniform(0, 60))
            yield Finding(
                label,
                round(chance.uniform(0.8, 0.98), 2),
                True,
                severity=round(chance.uniform(0.05, 0.3), 2),
                message_id=str(uuid.uuid4()),
                finding_id=str(uuid.uuid4()),
                state="new",
                tracked=False,
                device=station.device,
                camera=_CAMERA,
                source="drawn://leaf",
                model=_MODEL,
                time=timestamp(seen),
                clock_trusted=True,
                boot_id=_MODEL,
                uptime_s=0,
                box=(20, 20, 280, 210),
                width=300,
                height=230,
                position=Position(*place, of="leaf", accuracy_m=0.5),
                zone=station.zone,
                advice=book.for_finding(label, True),
                review=Review("treated", timestamp(seen + timedelta(hours=5))) if back else None,
            )


def _stats(station: _Station) -> Stats:
    camera = CameraStats(
        status="blind" if station.problem else "online",
        problem=station.problem,
        paused=False,
        fps=0,
        frames=1,
        dropped=0,
        reused=0,
        patches=0,
        unreadable=0,
        stage_ms={},
        leaf_px=station.leaf_px,
        range_px=_RANGE_PX,
        zone=station.zone,
    )
    return Stats(
        device=station.device,
        time=timestamp(datetime.now(timezone.utc)),
        clock_trusted=True,
        boot_id=_MODEL,
        uptime_s=time.monotonic(),
        model=_MODEL,
        engine={},
        temperature_c=None,
        fps=0,
        dropped=0,
        outbox=OutboxStats(0, 0, 0, 0),
        cameras={_CAMERA: camera},
        stream=_MODEL,
        commands=("review",),
        publish_crops=True,
    )


def _weather(station: _Station) -> WeatherReport:
    now = timestamp(datetime.now(timezone.utc))
    risk = Risk(Hutton("low", 0), Tomcast("low", 4, 20, now), LeafMold("low", 0))
    if station.humid:
        risk = Risk(Hutton("high", 2), risk.tomcast, LeafMold("moderate", 4))
    return WeatherReport(device=station.device, time=now, clock_trusted=True, risk=risk, readings={})
