"""One try at connecting to a broker, and what became of it."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from leafscout.outputs.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

_UNSUPPORTED_VERSION = 132
_SESSION_S = 7 * 86400
_UNACKNOWLEDGED = 500
"""How many messages the broker may send ahead. Mosquitto's own 20 would make a batch to the disk as small."""


class Client(paho.Client):
    """paho, with a thread that cannot die unnoticed."""

    def loop_forever(self, *arguments: Any, **options: Any) -> MQTTErrorCode:
        try:
            return super().loop_forever(*arguments, **options)
        except Exception:  # Such as at a packet that paho cannot parse. The next attempt starts afresh.
            log.debug("the MQTT client failed", exc_info=True)
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        finally:
            self.user_data_get().end()

    def hold_to(self, receive_maximum: int) -> None:
        """Queue what the broker has no room for. paho's own setter refuses once it is connected."""
        self._max_inflight_messages = receive_maximum


class Attempt:
    """A paho client that never reconnects. paho's callbacks get this object as their user data."""

    def __init__(self, number: int, client_id: str, version_5: bool, lasting: bool = False) -> None:
        """The broker keeps a `lasting` client's subscriptions, and their messages, while it is away."""
        self._session: dict[str, Any] = {}
        if lasting and version_5:
            self._session = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}  # type: ignore[no-untyped-call]
            self._session["properties"].SessionExpiryInterval = _SESSION_S
            self._session["properties"].ReceiveMaximum = _UNACKNOWLEDGED
        self.number, self.began_s = number, time.monotonic()
        self.accepted = self.refused = False
        self.reason: ReasonCode | None = None
        self.error: OSError | None = None
        self.answered, self.over = threading.Event(), threading.Event()
        self.on_accepted: Callable[[Client, Any], None] | None = None
        """Is given the client, and the properties of the broker's answer."""
        protocol = paho.MQTTv5 if version_5 else paho.MQTTv311
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version_5 else not lasting,
            userdata=self,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.max_inflight_messages = 0
        client.on_socket_open, client.on_socket_close = self._opened, self._closed
        client.on_connect, client.on_disconnect = self._greeted, self._disconnected

    @property
    def too_old(self) -> bool:
        """Whether the broker said that it lacks this version."""
        return self.refused and self.reason == _UNSUPPORTED_VERSION

    def open(self, settings: BrokerSettings, tls: ssl.SSLContext | None) -> bool:
        """Reach the broker and greet it. Say whether it was reached."""
        if tls:
            self.client.tls_set_context(tls)
        try:
            self.client.connect(settings.host, settings.port, settings.keepalive_s, **self._session)
        except OSError as error:
            self.error = error
            return False
        self.client.loop_start()
        return True

    def end(self) -> None:
        """Break the socket, which wakes paho's thread whatever it waits for."""
        self._closed()
        if isinstance(link := self.client.socket(), socket.socket):
            with suppress(OSError):
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    def _opened(self, _: paho.Client, __: Any, link: Any) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _closed(self, *_: object) -> None:
        self.answered.set()
        self.over.set()

    def _greeted(self, _: paho.Client, __: Any, ___: Any, reason: ReasonCode, properties: Any) -> None:
        self.refused, self.accepted, self.reason = reason.is_failure, not reason.is_failure, reason
        if self.accepted and self.on_accepted:
            self.on_accepted(self.client, properties)
        self.answered.set()

    def _disconnected(self, _: paho.Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if not self.refused:
            self.reason = reason
        self._closed()
