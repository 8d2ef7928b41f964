"""Carries the outbox to the broker: in order for each camera, and no camera waits for another."""

import json
import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.denied_topics import Ticket
from leafscout.outputs.outbox import Outbox, Stored
from leafscout.outputs.sending import forms_of, sending_time
from leafscout.outputs.topics import Topics
from leafscout.sources.clock import Clock

log = logging.getLogger(__name__)

_BATCH = 500
_POLL_S = 0.25
_ANSWER_S = 30.0
_ECHO_S = 1.5
_PICTURES_REMEMBERED = 1000


@dataclass
class _Flight:
    """A message that has been published."""

    message: Stored
    finding_id: str
    payload: str
    smallest: bool
    echoed: bool = False
    echo_due_s: float = math.inf


@dataclass
class _Lane:
    """One camera's messages on their way."""

    topic: str
    ready: deque[Stored] = field(default_factory=deque)
    flying: int = 0
    proven_bytes: int = 0
    """The largest message that the broker has taken on this connection."""
    trial: _Flight | None = None
    """A larger one goes alone, so that the order holds if it is refused."""
    problem: str | None = None


class Publisher:
    """A thread that sends unsent messages, and marks each as sent when the broker has acknowledged it.

    MQTT 3.1.1 acknowledges a message that is over the broker's size limit. There, a message of a new size
    counts as sent only when it has come back on a subscription.
    """

    def __init__(
        self,
        outbox: Outbox,
        connection: Connection,
        topics: Topics,
        clock: Clock | None = None,
        picture_of: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        """`picture_of` gives the payload of a finding's picture, if that may be published."""
        self._outbox, self._connection, self._topics = outbox, connection, topics
        self._clock, self._picture_of = clock or Clock(), picture_of
        self._pictures: dict[str, int] = {}
        """By finding: a hash of the picture that has gone."""
        self._unanswered_pictures: dict[Ticket, str] = {}
        self._events: queue.SimpleQueue[tuple[Ticket, str | None] | str] = queue.SimpleQueue()
        self._lanes: dict[str, _Lane] = {}
        self._flying: dict[Ticket, _Flight] = {}
        self._delivered: list[int] = []
        self._answered_s = 0.0
        self._hears_itself = self._gave_up_on_echoes = False
        self.delivered = 0
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        connection.on_answer.append(lambda ticket, refusal: self._events.put((ticket, refusal)))
        connection.on_disconnect.append(lambda: self._events.put("lost"))
        connection.on_connect.append(self.wake)
        for topic_filter in (topics.device("status"), topics.camera("+", "detections")):
            connection.subscribe(topic_filter, self._hear, only_in_3_1_1=True)

    @property
    def alive(self) -> bool:
        """Whether the thread is running."""
        return self._thread.is_alive()

    @property
    def refusal(self) -> str | None:
        """Which camera's findings the broker is denying, if any."""
        denial = self._connection.denied_topics.problem
        return next(
            filter(None, (lane.problem or denial(lane.topic) for lane in list(self._lanes.values()))), None
        )

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def wake(self) -> None:
        """Look for new messages now. Those that another process queues are found a little later."""
        self._events.put("wake")

    def stop(self) -> None:
        """Record the acknowledgements so far. The rest will be sent again."""
        self._events.put("stop")
        self._thread.join()

    def _run(self) -> None:
        while True:
            try:
                event = self._events.get(timeout=_POLL_S)
            except queue.Empty:
                event = "wake"
            if event == "stop":
                self._record()
                return
            if event == "lost":
                self._forget_flights()
            elif not isinstance(event, str):
                self._take_answer(*event)
            self._await_echoes()
            if self._events.empty():
                idle = not any(lane.ready or lane.flying for lane in self._lanes.values())
                self._send(look_for_more=event == "wake" or idle)

    def _hear(self, _: str, payload: bytes, retained: bool) -> None:
        self._hears_itself |= not retained
        for lane in list(self._lanes.values()):
            if (trial := lane.trial) and trial.payload.encode() == payload:
                trial.echoed = True
                self.wake()

    def _take_answer(self, ticket: Ticket, refusal: str | None) -> None:
        if (finding_id := self._unanswered_pictures.pop(ticket, None)) and refusal:
            self._pictures.pop(finding_id, None)
        if (flight := self._flying.pop(ticket, None)) is None:
            return
        lane, self._answered_s = self._lanes[flight.message.camera], time.monotonic()
        if refusal:
            lane.ready.clear()
            lane.flying, lane.proven_bytes, lane.trial = lane.flying - 1, 0, None
        elif flight is lane.trial and self._connection.hides_refusals and not self._gave_up_on_echoes:
            flight.echo_due_s = self._answered_s + _ECHO_S
        else:
            self._land(lane, flight)

    def _land(self, lane: _Lane, flight: _Flight) -> None:
        lane.flying, lane.trial = lane.flying - 1, None
        lane.proven_bytes = max(lane.proven_bytes, len(flight.payload))
        self._delivered.append(flight.message.id)

    def _await_echoes(self, hung_up: bool = False) -> None:
        for lane in self._lanes.values():
            if (trial := lane.trial) is None or trial.echo_due_s == math.inf:
                continue
            if trial.echoed:
                self._land(lane, trial)
            elif hung_up or time.monotonic() >= trial.echo_due_s:
                self._take_silence(lane, trial)

    def _take_silence(self, lane: _Lane, trial: _Flight) -> None:
        """Try a smaller form. If none comes back, the broker's acknowledgement is all there is to go by."""
        if self._hears_itself and not trial.smallest:
            self._connection.size_limit.suspect(lane.topic, len(trial.payload), acknowledged=True)
            lane.ready.appendleft(trial.message)
            lane.flying, lane.trial = 0, None
            return
        if self._hears_itself:
            log.error(
                "the broker acknowledges %s but does not send it back, so findings may not be arriving: "
                "check its access rules and size limit, then use `leafscout history --resend`",
                lane.topic,
            )
        self._gave_up_on_echoes = True
        self._connection.size_limit.reconsider()
        self._land(lane, trial)

    def _forget_flights(self) -> None:
        self._await_echoes(hung_up=True)
        for lane in self._lanes.values():
            lane.ready.clear()
            lane.flying, lane.proven_bytes, lane.trial = 0, 0, None
        self._flying.clear()
        while self._unanswered_pictures:
            self._pictures.pop(self._unanswered_pictures.popitem()[1], None)

    def _record(self) -> None:
        if self._delivered:
            self._outbox.mark_sent(self._delivered)
            self.delivered += len(self._delivered)
            self._delivered = []

    def _send(self, look_for_more: bool) -> None:
        if self._flying and time.monotonic() - self._answered_s > _ANSWER_S:
            log.warning("the broker does not acknowledge findings: check its access rules; they stay queued")
            self._answered_s = time.monotonic()
            self._connection.reconnect()
        if look_for_more or len(self._delivered) >= _BATCH:
            self._record()
            if self._connection.connected.is_set():
                self._refill()
        while self._send_round():
            pass

    def _refill(self) -> None:
        for camera in sorted(self._outbox.waiting_cameras()):
            lane = self._lanes.setdefault(camera, _Lane(self._topics.camera(camera, "detections")))
            if not (lane.ready or lane.flying) and self._connection.denied_topics.allows(lane.topic):
                lane.ready.extend(self._outbox.waiting(camera, _BATCH))

    def _send_round(self) -> bool:
        """Send one message of each camera that may, the least busy first. Say whether any went."""
        lanes = sorted(self._lanes.values(), key=lambda lane: lane.flying)
        return sum(self._send_next(lane) for lane in lanes if lane.ready and not lane.trial) > 0

    def _send_next(self, lane: _Lane) -> bool:
        if len(self._flying) >= self._connection.window or not self._connection.connected.is_set():
            return False
        flight = self._prepare(lane)
        if len(flight.payload) > lane.proven_bytes:
            if lane.flying:
                return False
            lane.trial = flight
        fits = self._connection.size_limit.allows(lane.topic, len(flight.payload), insist=True)
        lane.problem = None if fits else f"the broker's size limit admits no finding on {lane.topic}"
        if fits:
            self._send_picture(flight)
        if (ticket := self._connection.publish(lane.topic, flight.payload, qos=1, insist=True)) is None:
            lane.trial = None
            return False
        if not self._flying:
            self._answered_s = time.monotonic()
        self._flying[ticket], lane.flying = flight, lane.flying + 1
        lane.ready.popleft()
        return True

    def _send_picture(self, flight: _Flight) -> None:
        """A broker reads in order, so it has the picture by the time that it acknowledges the message."""
        picture, sent = self._picture_of(flight.finding_id), self._pictures
        if picture and sent.get(flight.finding_id) != hash(picture):
            topic = self._topics.camera(flight.message.camera, "finding_crop")
            if ticket := self._connection.publish(topic, picture, qos=1):
                sent[flight.finding_id], self._unanswered_pictures[ticket] = hash(picture), flight.finding_id
            if len(sent) > _PICTURES_REMEMBERED:
                del sent[next(iter(sent))]

    def _prepare(self, lane: _Lane) -> _Flight:
        """Return the next message in the largest form that may fit, or else in the smallest."""
        message, limit = lane.ready[0], self._connection.size_limit
        fields = json.loads(message.payload)
        forms = forms_of(fields | sending_time(fields, self._clock))
        payload = next(forms)
        if limit.allows(lane.topic, len(payload)):
            return _Flight(message, fields["finding_id"], payload, smallest=False)
        *reduced, bare = forms
        payload = next((form for form in reduced if limit.allows(lane.topic, len(form))), bare)
        if limit.allows(lane.topic, len(payload), insist=True):
            limit.warn(lane.topic, "goes in a reduced form")
        return _Flight(message, fields["finding_id"], payload, smallest=payload is bare)
