"""Where decisions arrive, from the broker or the page, and are carried out between two frames."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Protocol

from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.findings.deciding import decide, taught_by
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Equipment
from leafscout.findings.review import ReviewRequest
from leafscout.learning.lessons import Lessons
from leafscout.outputs.crops import Crops
from leafscout.outputs.messages import Receipt, encode
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.outbox import Outbox
from leafscout.outputs.topics import Topics
from leafscout.service.addons.base import AddOn
from leafscout.service.journal import Journal

log = logging.getLogger(__name__)

_MOST_WAITING = 5000
_AT_ONCE = 20
_PATIENCE_S = 15.0


class Following(Protocol):
    """A camera, as far as decisions concern it."""

    def followed(self, finding_id: str) -> Finding | None:
        """Return the latest message of a finding that is still being tracked."""

    def revise(self, message: Finding) -> None:
        """Store and send what a decision has made of such a finding."""


@dataclass
class _Errand:
    number: int | None
    camera: str | None
    """Of the topic that it came on. None if it came from the page."""
    request: ReviewRequest
    outcome: "Future[str | None]" = field(default_factory=Future)


class Desk:
    """A decision is on the disk before the broker is told that it has arrived."""

    def __init__(
        self, equipment: Equipment, outbox: Outbox, crops: Crops, lessons: Lessons, addons: AddOn
    ) -> None:
        self._addons = addons
        self._equipment, self._outbox, self._crops, self._lessons = equipment, outbox, crops, lessons
        self._journal = Journal(outbox.path.parent)
        self._errands = deque(_Errand(*row) for row in self._journal.waiting())
        self._broker: tuple[Connection, Topics] | None = None
        self._allowed = False

    def listen(self, connection: Connection, topics: Topics, allowed: bool) -> None:
        """Subscribe, before the connection starts. Where review is not `allowed`, the receipt says so."""
        self._broker, self._allowed = (connection, topics), allowed
        connection.subscribe(topics.camera("+", "review"), self._hear, lasting=allowed)

    def ask(self, request: ReviewRequest) -> None:
        """Wait until a decision has been carried out. Any thread but the service's own may call this."""
        outcome = self._take(request, None)
        if not wait([outcome], _PATIENCE_S).done:
            raise LeafscoutError("the device is busy: the decision is kept, and takes effect when it is free")
        if problem := outcome.result():
            raise LeafscoutError(problem)

    def work(self, cameras: Mapping[str, Following], record: Callable[[list[Finding]], None]) -> None:
        """Carry out some of what waits. `record` stores messages about findings that no camera follows."""
        for _ in range(min(len(self._errands), _AT_ONCE)):
            errand = self._errands.popleft()
            done, problem = self._journal.outcome(errand.number)
            try:
                if not done:
                    self._carry_out(errand, cameras, record)
            except LeafscoutError as error:
                self._journal.close(errand.number, problem=(problem := str(error)))
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                log.exception("a decision failed, and is not tried again")  # Or it would stop every run.
                self._journal.close(errand.number, problem=(problem := f"the device failed ({error!r})"))
            errand.outcome.set_result(problem)
            if errand.camera is not None:
                self._answer(errand.camera, errand.request, problem)

    def _carry_out(
        self, errand: _Errand, cameras: Mapping[str, Following], record: Callable[[list[Finding]], None]
    ) -> None:
        request, equipment = errand.request, self._equipment
        followed = next(filter(None, (one.followed(request.finding_id) for one in cameras.values())), None)
        if (latest := followed or self._outbox.latest(request.finding_id)) is None:
            raise LeafscoutError(f"this device has no finding {printable(request.finding_id)} in its history")
        earlier, manifest = self._journal.earlier(latest.finding_id), equipment.detector.model.manifest
        messages = decide(request, latest, earlier, followed is not None, manifest, equipment.advice)
        if not messages:
            self._journal.close(errand.number)
            return
        undoing = request.decision == "undo"
        label = taught_by([*(earlier[:-1] if undoing else (*earlier, latest)), messages[-1]])
        self._lessons.of_finding(
            latest.finding_id, latest.camera, label, latest.label, self._crops.read(latest.finding_id)
        )
        if label != taught_by([*earlier, latest]):
            self._addons.on_labelled(latest.finding_id, label)
        if followed:
            cameras[latest.camera].revise(messages[-1])
        else:
            record(messages)
        if undoing:
            self._journal.close(errand.number, undid=latest.finding_id)
        else:
            self._journal.close(errand.number, before=latest)

    def _take(self, request: ReviewRequest, camera: str | None) -> "Future[str | None]":
        if len(self._errands) >= _MOST_WAITING:
            raise LeafscoutError("too many decisions are waiting: send it again later")
        self._errands.append(errand := _Errand(self._journal.enter(request, camera), camera, request))
        return errand.outcome

    def _hear(self, topic: str, payload: bytes, retained: bool) -> None:
        camera = topic.split("/")[-2]
        try:
            if retained:
                raise LeafscoutError("it is retained: publish decisions without retain")
            request = ReviewRequest.parse(payload) if payload else None
            if request and self._allowed:
                self._take(request, camera)
            elif request:
                self._answer(camera, request, 'review over MQTT is off: add "review" to `commands`')
        except LeafscoutError as error:
            log.warning("ignoring the message on %s: %s", printable(topic), error)

    def _answer(self, camera: str, request: ReviewRequest, problem: str | None) -> None:
        if problem:
            log.warning("not carrying out `%s`: %s", request.decision, problem)
        if self._broker:
            connection, topics = self._broker
            receipt = Receipt(
                finding_id=request.finding_id,
                decision=request.decision,
                request_id=request.request_id,
                problem=problem,
            )
            connection.publish(topics.camera(camera, "receipt"), encode(receipt), qos=1)
