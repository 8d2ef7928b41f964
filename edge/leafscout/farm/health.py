"""The farm's `/healthz` and `/metrics`."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from leafscout.farm import gaps, views
from leafscout.farm.alerts import Alerts
from leafscout.farm.cameras import Condition
from leafscout.farm.hub import Hub
from leafscout.farm.messages import URGENCIES
from leafscout.farm.store import Database, total


def problems(hub: Hub, alerts: Alerts) -> list[str]:
    """Return what keeps the farm itself from working. A camera's trouble is not the farm's."""
    found = [hub.disk_problem] if hub.disk_problem else []
    if not hub.connection.connected.is_set():
        found.append(hub.connection.problem or f"connecting to {hub.connection.settings.address}")
    return found + [
        f"alerts to {one.name} fail, and are tried again" for one in alerts.recipients if one.failing
    ]


def shortfalls(db: Database, hub: Hub) -> dict[str, tuple[int, int]]:
    """Return how many messages of each device are awaited, and how many are lost."""
    streams = {one.device: one.health.stream for one in hub.cameras.sights if one.health}
    return {device: gaps.shortfall(db, device, stream) for device, stream in streams.items()}


def counts(db: Database) -> dict[str, int]:
    """Return the store's totals."""
    queries = {
        "messages": "SELECT coalesce(max(id), 0) FROM messages",
        "findings": "SELECT coalesce(max(id), 0) FROM findings",
    }
    return {name: db.execute(query).fetchone()[0] for name, query in queries.items()} | {
        "malformed": total(db, "malformed")
    }


def metrics(hub: Hub, alerts: Alerts) -> Iterator[Metric]:
    """Yield the figures. No label comes from a message, so no device can multiply the series."""
    with hub.store.reading() as db:
        stored, short = counts(db), shortfalls(db, hub).values()
        places = [place for disease in views.tasks(db, time.time()) for place in disease]
        waiting = db.execute("SELECT count(*) FROM decisions WHERE NOT answered AND tries").fetchone()[0]
    for name, meaning, value in (
        ("messages_received", "Messages of any kind since the start", hub.subscriber.counts["received"]),
        ("messages_stored", "Messages about findings, without repeats", stored["messages"]),
        ("messages_malformed", "Messages that were passed over", stored["malformed"]),
        ("findings", "Findings", stored["findings"]),
        ("alerts_sent", "Alerts since the start", sum(one.counts["sent"] for one in alerts.recipients)),
        ("alerts_failed", "Tries that failed", sum(one.counts["failed"] for one in alerts.recipients)),
    ):
        yield CounterMetricFamily(f"leafscout_farm_{name}", meaning, value)
    for name, meaning, value in (
        ("broker_connected", "Whether the broker is reached", hub.connection.connected.is_set()),
        ("messages_missing", "Numbered messages that have not come yet", sum(one[0] for one in short)),
        ("messages_lost", "Numbered messages that never will", sum(one[1] for one in short)),
        ("decisions_waiting", "Decisions that were sent and not answered", waiting),
    ):
        yield GaugeMetricFamily(f"leafscout_farm_{name}", meaning, value)
    conditions = Counter(sight.condition for sight in hub.cameras.sights)
    cameras = GaugeMetricFamily("leafscout_farm_cameras", "Cameras", labels=["condition"])
    for condition in get_args(Condition):
        cameras.add_metric([condition], conditions[condition])
    to_do = GaugeMetricFamily("leafscout_farm_to_do", "Findings that need action", labels=["urgency"])
    for number, urgency in enumerate(URGENCIES):
        to_do.add_metric([urgency], sum(place["count"] for place in places if place["urgency"] == number))
    yield from (cameras, to_do)
