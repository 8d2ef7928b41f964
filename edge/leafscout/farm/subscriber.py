"""Every device's messages, a batch at a time. `watch` and `farm` both listen through this."""

import logging
import queue
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from leafscout.core.terminal import printable
from leafscout.outputs.mqtt.connection import Connection, Delivery
from leafscout.outputs.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

_QUEUED = 2000
_NAMED_TOPICS = 100


class Subscriber:
    """Take a batch, do what must not be lost, and only then acknowledge each message."""

    def __init__(
        self, settings: BrokerSettings, filters: Iterable[str], lasting: Iterable[str] = (), name: str = ""
    ) -> None:
        """While a subscriber with a `name` is away, the broker keeps what matches its `lasting` filters."""
        self.connection = Connection(settings, name)
        self.counts: Counter[str] = Counter()
        """Messages `received`, and those of them that were `malformed`."""
        self._inbox: queue.Queue[Delivery] = queue.Queue(_QUEUED)
        self._named: set[str] = set()
        self.connection.on_delivery = self._inbox.put
        for topic_filter in filters:
            self.connection.subscribe(topic_filter, None)
        for topic_filter in lasting:
            self.connection.subscribe(topic_filter, None, lasting=True)

    def take(self, timeout_s: float) -> list[Delivery]:
        """Return all that has come, after waiting this long for the first."""
        batch = []
        with suppress(queue.Empty):
            batch.append(self._inbox.get(timeout=timeout_s))
            while len(batch) < _QUEUED:
                batch.append(self._inbox.get_nowait())
        self.counts["received"] += len(batch)
        return batch

    def pass_over(self, topic: str) -> None:
        """Count a malformed message, and name its topic once."""
        self.counts["malformed"] += 1
        if topic not in self._named and len(self._named) < _NAMED_TOPICS:
            self._named.add(topic)
            log.warning("passing over messages on %s that are not leafscout's", printable(topic[:200]))
