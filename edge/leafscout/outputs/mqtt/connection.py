"""A connection to a broker that keeps coming back, and says why when it cannot.

Each attempt has a fresh paho client, so paho never repeats a message from its own memory: the
outbox alone decides what is sent again.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from leafscout.core.errors import LeafscoutError
from leafscout.outputs.mqtt.attempt import Attempt, Client
from leafscout.outputs.mqtt.denied_topics import DeniedTopics, Ticket
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.outputs.mqtt.size_limit import SizeLimit

log = logging.getLogger(__name__)

Handler: TypeAlias = Callable[[str, bytes, bool], None]
"""Takes a topic, a payload, and whether the message was a retained one."""

_PROMPT_S, _ANSWER_S = 0.5, 10.0
_RETRY_S = 0.25, 5.0
_AFTER_DENIAL_S, _CROWDED_RETRY_S = 0.05, 30.0
_SHORT_LIVED_S = 10.0
_LARGEST_WINDOW = 100
_REFUSED_LOGIN = {134, 135, 140}
_TAKEN_OVER = 142


def tls_context(settings: BrokerSettings) -> ssl.SSLContext | None:
    """Return a context that verifies the broker's certificate and name, if the URL asks for TLS."""
    if not settings.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.ca_file:
            # From 3.13, Python refuses an authority made by a plain `openssl req`, as a farm's own often is.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise LeafscoutError(
            f"cannot load the broker's ca_file, cert_file or key_file ({error}): "
            "use PEM files, and a key without a passphrase"
        ) from error
    return context


class Delivery(NamedTuple):
    """A message that the broker sends again unless it is acknowledged."""

    topic: str
    payload: bytes
    retained: bool
    acknowledge: Callable[[], object]


@dataclass(frozen=True)
class _Subscription:
    topic_filter: str
    handler: Handler | None
    lasting: bool
    only_in_3_1_1: bool


class Connection:
    """Connects in the background. Callbacks run on the network thread and must be quick."""

    def __init__(
        self, settings: BrokerSettings, client_id: str = "", will: tuple[str, str] | None = None
    ) -> None:
        """`will` is a topic and the payload that the broker retains there if this client vanishes."""
        self.settings = settings
        self.connected = threading.Event()
        self.problem: str | None = None
        """Why there is no connection, as it was logged."""
        self.size_limit = SizeLimit()
        self.denied_topics = DeniedTopics(self.size_limit)
        self.hides_refusals = False
        """Under MQTT 3.1.1, a broker acknowledges what it drops."""
        self.window = _LARGEST_WINDOW
        """How many unacknowledged messages the broker takes."""
        self.on_connect: list[Callable[[], None]] = []
        self.on_disconnect: list[Callable[[], None]] = []
        self.on_answer: list[Callable[[Ticket, str | None], None]] = []
        """Each is told a publish's ticket, and the broker's reason if it was refused."""
        self.on_delivery: Callable[[Delivery], None] | None = None
        """If it is set before `start`, it takes every message in place of the handlers."""
        self._client_id, self._will = client_id, will
        self._login, self._tls = settings.login(), tls_context(settings)
        self._subscriptions: list[_Subscription] = []
        self._subscribing = threading.Lock()
        self._attempt: Attempt | None = None
        self._told_of_old_version = self._refused = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def __enter__(self) -> "Connection":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def refused(self) -> bool:
        """Whether the broker's last word was no, which waiting will not mend."""
        return self._refused and not self.connected.is_set()

    @property
    def alive(self) -> bool:
        """Whether the thread that connects is running."""
        return self._thread.is_alive()

    def start(self) -> None:
        """Begin connecting, and return at once."""
        self._thread.start()

    def subscribe(
        self,
        topic_filter: str,
        handler: Handler | None,
        *,
        lasting: bool = False,
        only_in_3_1_1: bool = False,
    ) -> None:
        """Subscribe now and after every reconnection.

        The broker keeps a `lasting` subscription's messages while we are away. Make those before `start`.
        """
        subscription = _Subscription(topic_filter, handler, lasting, only_in_3_1_1)
        with self._subscribing:
            self._subscriptions.append(subscription)
            attempt = self._attempt if self.connected.is_set() else None
        if attempt:
            self._ask_for(attempt.client, [subscription])

    def publish(
        self, topic: str, payload: str | bytes, qos: int = 0, retain: bool = False, *, insist: bool = False
    ) -> Ticket | None:
        """Send a message. With no connection, on a topic just denied, or if it is too large, return None.

        `insist` tries a size that is only suspected of being too large.
        """
        attempt = self._attempt
        if attempt is None or not self.connected.is_set() or not self.denied_topics.allows(topic):
            return None
        content = payload.encode() if isinstance(payload, str) else payload
        if not self.size_limit.allows(topic, len(content), insist):
            self.size_limit.warn(topic, "is not sent")
            if retain and content:  # What the broker holds from before is no longer true.
                self.publish(topic, b"", qos, retain)
            return None
        qos = max(qos, self.denied_topics.least_qos(topic))
        ticket = attempt.number, attempt.client.publish(topic, content, qos, retain).mid
        self.denied_topics.sent(ticket, topic, qos, len(content))
        return ticket

    def reconnect(self) -> None:
        """Give up on the present connection."""
        if self._attempt:
            self._attempt.end()

    def close(self, farewell: str | None = None) -> None:
        """Disconnect, leaving `farewell` retained in place of the will."""
        attempt = self._attempt
        if (
            attempt
            and self.connected.is_set()
            and farewell
            and self._will
            and self.denied_topics.allows(self._will[0])
        ):
            with suppress(RuntimeError):
                attempt.client.publish(self._will[0], farewell, qos=1, retain=True).wait_for_publish(2)
        self._closing.set()
        if attempt := self._attempt:
            attempt.client.disconnect()
            attempt.over.wait(1 if self.connected.is_set() else 0)
            attempt.end()

    @property
    def _lasting(self) -> bool:
        return any(one.lasting for one in self._subscriptions)

    def _ask_for(self, client: Client, subscriptions: list[_Subscription]) -> None:
        """A lasting session keeps QoS 1 messages. What would be stale by then is asked for at QoS 0."""
        levels = {
            one.topic_filter: int(one.lasting or not (self._lasting or one.only_in_3_1_1))
            for one in subscriptions
            if self.hides_refusals or not one.only_in_3_1_1
        }
        for topic_filter, qos in levels.items():
            client.subscribe(topic_filter, qos)

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            try:
                self._connect_again_and_again()
            except Exception as error:
                log.debug("connecting failed", exc_info=True)
                self.reconnect()
                self.connected.clear()
                _call_each(self.on_disconnect)
                self._complain(f"cannot use {self.settings.address} ({type(error).__name__})")
                self._closing.wait(_RETRY_S[0] * 4)

    def _connect_again_and_again(self) -> None:
        delay_s, short_lives = _RETRY_S[0], 0
        while not self._closing.is_set():
            attempt = self._negotiate()
            if self._closing.is_set():
                return
            self._refused = attempt.refused or isinstance(attempt.error, ssl.SSLCertVerificationError)
            if not attempt.accepted:
                self.denied_topics.reconsider()
                self.size_limit.reconsider()
            elif self.denied_topics.hung_up() and time.monotonic() - attempt.began_s < _SHORT_LIVED_S:
                self._closing.wait(_AFTER_DENIAL_S)
                continue
            lived_s = time.monotonic() - attempt.began_s
            short_lives = short_lives + 1 if attempt.accepted and lived_s < _SHORT_LIVED_S else 0
            if attempt.reason == _TAKEN_OVER or short_lives >= 5:
                self._complain(
                    f"{self.settings.address} keeps closing the connection: "
                    f"check that no other client is named {self._client_id!r}"
                )
                delay_s = min(max(delay_s * 2, 1), _CROWDED_RETRY_S)
            else:
                self._complain(self._explain(attempt))
                delay_s = _RETRY_S[0] if attempt.accepted else min(delay_s * 1.5, _RETRY_S[1])
            self._closing.wait(delay_s)

    def _negotiate(self) -> Attempt:
        """Try version 5 first. An old broker refuses it or hangs up; one that is restarting, only once."""
        if self.settings.version != "auto":
            return self._connect(self.settings.version == "5")
        for _ in range(2):
            attempt = self._connect(version_5=True)
            if attempt.accepted or attempt.error or self._closing.is_set():
                return attempt
            if attempt.too_old:
                break
            if attempt.refused:
                return attempt
        return self._connect(version_5=False)

    def _ask_version(self, stalled: Attempt) -> None:
        """An old broker may misread the will and wait for more. A bare greeting gets a plain answer."""
        bare = Attempt(-1, "", version_5=True)
        if bare.open(self.settings, self._tls):
            bare.answered.wait(_ANSWER_S)
            bare.client.disconnect()
            bare.end()
        if bare.too_old:
            stalled.refused, stalled.reason = True, bare.reason
            stalled.end()

    def _connect(self, version_5: bool) -> Attempt:
        """Make one connection, and return when it is over."""
        number = self._attempt.number + 1 if self._attempt else 0
        attempt = Attempt(number, self._client_id, version_5, self._lasting)
        attempt.on_accepted, client = self._accepted, attempt.client
        client.on_publish, client.on_message = self._published, self._received
        client.on_subscribe = self._subscribed
        client.manual_ack_set(self.on_delivery is not None)
        if self._login[0] is not None:
            client.username_pw_set(*self._login)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        self._attempt = attempt
        if not attempt.open(self.settings, self._tls):
            return attempt
        if version_5 and not attempt.answered.wait(_PROMPT_S):
            self._ask_version(attempt)
        if attempt.answered.wait(_ANSWER_S) and attempt.accepted:
            attempt.over.wait()
        attempt.end()
        with suppress(AttributeError):  # paho's thread clears its own handle as it ends.
            client.loop_stop()
        self.connected.clear()
        if attempt.accepted:
            _call_each(self.on_disconnect)
        return attempt

    def _accepted(self, client: Client, more: Any) -> None:
        if self._closing.is_set():
            client.disconnect()
            return
        self.window = min(getattr(more, "ReceiveMaximum", _LARGEST_WINDOW), _LARGEST_WINDOW)
        client.hold_to(self.window)
        self.size_limit.packet_bytes = getattr(more, "MaximumPacketSize", None)
        self.hides_refusals = client.protocol != paho.MQTTv5
        if self.problem:
            log.info("connected to %s", self.settings.address)
        if self.hides_refusals and self._will and not self._told_of_old_version:
            self._told_of_old_version = True
            log.warning(
                "using MQTT 3.1.1 with %s: that version hides denied publishes, so check its access rules",
                self.settings.address,
            )
        self.problem = None
        with self._subscribing:
            self._ask_for(client, self._subscriptions)
            self.connected.set()
        _call_each(self.on_connect)

    def _published(self, _: paho.Client, attempt: Attempt, mid: int, reason: ReasonCode, __: Any) -> None:
        answer = (attempt.number, mid), str(reason) if reason.is_failure else None
        _call_each([self.denied_topics.answered, *self.on_answer], *answer)

    def _subscribed(self, _: paho.Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        if reasons[0].is_failure:
            log.warning("the broker refused a subscription (%s): check its access rules", reasons[0])

    def _received(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        if self.on_delivery:
            acknowledge = partial(client.ack, message.mid, message.qos)
            self.on_delivery(
                Delivery(message.topic, bytes(message.payload), bool(message.retain), acknowledge)
            )
            return
        handlers = [
            one.handler
            for one in self._subscriptions
            if one.handler and paho.topic_matches_sub(one.topic_filter, message.topic)
        ]
        _call_each(handlers, message.topic, message.payload, bool(message.retain))

    def _explain(self, attempt: Attempt) -> str:
        address, error = self.settings.address, attempt.error
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"the certificate of {address} is not trusted ({error.verify_message}): "
                "check ca_file, the host name and this device's clock"
            )
        if error:
            return f"cannot reach {address} ({error.strerror or error}): check the address and the broker"
        if attempt.accepted:
            return f"lost the connection to {address}"
        if attempt.reason is not None and attempt.reason.value in _REFUSED_LOGIN:
            return f"{address} refused the login ({attempt.reason}): check the username and password"
        if attempt.refused:
            return f"{address} refused the connection ({attempt.reason}): see the broker's log"
        remedy = "whether it wants a client certificate" if self._tls else "whether it wants mqtts://"
        return f"{address} did not accept MQTT: check the port, and {remedy}"

    def _complain(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s (trying again)", problem)
        self.problem = problem


def _call_each(callbacks: list[Any], *arguments: object) -> None:
    """An exception would end paho's thread, and with it all delivery."""
    for callback in callbacks:
        try:
            callback(*arguments)
        except Exception:
            log.exception("an MQTT callback failed")
