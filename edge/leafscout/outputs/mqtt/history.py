"""Answers a subscriber that has missed messages, on a topic of its own so that no alert is raised twice."""

import json
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from leafscout.core.errors import LeafscoutError
from leafscout.outputs.messages import HistoryPage, HistoryRequest, encode
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.outbox import Outbox
from leafscout.outputs.sending import forms_of, sending_time
from leafscout.outputs.topics import Topics
from leafscout.sources.clock import Clock

log = logging.getLogger(__name__)

_MOST_MESSAGES, _MOST_BYTES = 200, 128_000
_MOST_WAITING, _LONGEST_REQUEST_BYTES = 8, 500
_REST_S = 0.05
_BYTES_A_SECOND = 2e6
"""However many ask, the answers leave the radio and the processor to new findings."""


class Historian:
    """A thread that answers one request at a time."""

    def __init__(
        self,
        outbox: Outbox,
        connection: Connection,
        topics: Topics,
        clock: Clock,
        picture_of: Callable[[str], str | None],
    ) -> None:
        """`picture_of` gives the payload of a finding's picture, if that may be published."""
        self._outbox, self._connection, self._topics = outbox, connection, topics
        self._clock, self._picture_of = clock, picture_of
        self._requests: queue.Queue[bytes] = queue.Queue(_MOST_WAITING)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        connection.subscribe(topics.device("history/request"), self._hear)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def stop(self) -> None:
        """Leave what waits unanswered."""
        self._stopping.set()
        self._hear("", b"{}", retained=False)
        self._thread.join()

    def _hear(self, _: str, payload: bytes, retained: bool) -> None:
        if payload and not retained:
            with suppress(queue.Full):
                self._requests.put_nowait(payload[:_LONGEST_REQUEST_BYTES])

    def _run(self) -> None:
        while (payload := self._requests.get()) and not self._stopping.is_set():
            sent_bytes = 0
            try:
                sent_bytes = self._answer(TypeAdapter(HistoryRequest).validate_json(payload))
            except ValidationError:
                log.warning('ignoring a request for history: write it as {"first": 1001, "last": 1200}')
            except LeafscoutError as error:
                log.warning("%s", error)
            self._stopping.wait(_REST_S + sent_bytes / _BYTES_A_SECOND)

    def _answer(self, request: HistoryRequest) -> int:
        """Publish a page, and return how many bytes went."""
        last = min(request.last, self._outbox.sequence)
        rows = self._outbox.between(request.first, last, _MOST_MESSAGES + 1)
        numbered = [
            json.loads(row.payload) | {"sequence": row.sequence, "stream": self._outbox.stream}
            for row in rows
        ]
        messages = [one | sending_time(one, self._clock) for one in numbered]

        def page(count: int) -> str:
            return self._page(
                request.first, rows[count].sequence - 1 if count < len(rows) else last, messages[:count]
            )

        count = min(len(rows), _MOST_MESSAGES)
        while not self._fits(payload := page(count)) and count > 1:
            count = count * 2 // 3
        for form in forms_of(messages[0]) if count == 1 else ():
            messages[0] = json.loads(form)
            if self._fits(payload := page(1)):
                break
        sent_bytes = len(payload)
        cameras = {one["finding_id"]: one["camera"] for one in numbered[:count] if request.pictures}
        for finding_id, camera in cameras.items():
            if picture := self._picture_of(finding_id):
                self._connection.publish(self._topics.camera(camera, "finding_crop"), picture, qos=1)
                sent_bytes += len(picture)
        self._connection.publish(self._topics.device("history"), payload, qos=1)
        return sent_bytes

    def _page(self, first: int, last: int, messages: list[dict[str, Any]]) -> str:
        device, stream = self._topics.device_id, self._outbox.stream
        return encode(
            HistoryPage(device=device, stream=stream, first=first, last=last, messages=(*messages,))
        )

    def _fits(self, payload: str) -> bool:
        topic = self._topics.device("history")
        return len(payload) <= _MOST_BYTES and self._connection.size_limit.allows(topic, len(payload))
