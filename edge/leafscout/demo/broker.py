"""An MQTT broker inside this process, on loopback."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker

MQTT_VERSION = "3.1.1"
"""The only one that amqtt speaks."""

_HOST = "127.0.0.1"
_PLUGINS = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}


class _Subscriptions(dict[str, Any]):
    """amqtt loops over these as a client connects, and drops that client if another subscribes meanwhile."""

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.keys()))


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run a broker on a free port, and yield its URL."""
    (log := logging.getLogger("amqtt")).setLevel(logging.CRITICAL)
    with socket.create_server((_HOST, 0)) as probe:
        address = f"{_HOST}:{probe.getsockname()[1]}"
    loop = asyncio.new_event_loop()
    # amqtt abandons a failed task when a client leaves in mid-reply, which asyncio would print.
    loop.set_exception_handler(lambda _, context: log.debug("%s", context))
    broker = loop.run_until_complete(_start(address))
    thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
    thread.start()
    try:
        yield f"mqtt://{address}"
    finally:
        asyncio.run_coroutine_threadsafe(_stop(broker), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _start(address: str) -> Broker:
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": _PLUGINS})
    await broker.start()
    broker._subscriptions = _Subscriptions()
    return broker


async def _stop(broker: Broker) -> None:
    """Other programs may still be subscribed, and are not waited for."""
    await asyncio.wait([asyncio.ensure_future(broker.shutdown())], timeout=1)
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    if others:
        await asyncio.wait(others, timeout=1)
