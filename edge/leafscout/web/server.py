"""Waitress, on a thread of its own."""

import contextlib
import logging
import socket
import threading
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from leafscout.core.errors import LeafscoutError

_THREADS = 8
_IDLE_S = 15


class Server:
    """Listens from the moment that it is made. `url` is where."""

    def __init__(self, app: Flask, address: tuple[str, int], longest_body: int) -> None:
        host, port = address
        # A page asks for all its pictures at once, and waitress would warn of each that waits.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listening = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
        except OSError as error:
            why = str(error.strerror).partition(" (")[0]
            raise LeafscoutError(
                f"the page cannot listen on {host} port {port} ({why}): choose another with --web HOST:PORT"
            ) from error
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
            app,
            self._channels,
            sockets=[listening],
            threads=_THREADS,
            ident="leafscout",
            max_request_body_size=longest_body,
            channel_timeout=_IDLE_S,
            cleanup_interval=_IDLE_S,
            log_socket_errors=False,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, name="web", daemon=True)
        self._thread.start()
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{host}:{listening.getsockname()[1]}/"

    def close(self) -> None:
        """Finish the requests in hand, and hang up. The sockets are closed by the thread that polls them."""
        if self._thread.is_alive():
            self._server.task_dispatcher.shutdown()
            # That thread may run the job, and so close the trigger, before the trigger has been pulled.
            with contextlib.suppress(OSError):
                self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
            self._thread.join()
