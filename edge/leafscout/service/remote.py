"""Commands from the broker: pause, resume, and take a picture."""

import logging
import threading
from collections.abc import Collection, Sequence
from functools import partial

from leafscout.core.terminal import printable
from leafscout.outputs.messages import Permission
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.topics import Topics

log = logging.getLogger(__name__)

_LONGEST_BYTES = 40


class Remote:
    """Make it before the connection starts, since the broker then hands over what it has kept."""

    def __init__(
        self,
        connection: Connection | None,
        topics: Topics,
        allowed: Collection[Permission],
        cameras: Sequence[str],
    ) -> None:
        """Subscribe, if any command is allowed."""
        self._allowed, self._lock = set(allowed) - {"review"}, threading.Lock()
        self._waiting: dict[tuple[str, bool], str] = {}
        """Of `pause` and `resume` only a camera's latest is kept, so no flood can push it out."""
        if connection and self._allowed:
            connection.subscribe(topics.device("command"), partial(self._hear, cameras), lasting=True)
            for name in cameras:
                connection.subscribe(
                    topics.camera(name, "command"), partial(self._hear, [name]), lasting=True
                )

    def take(self) -> list[tuple[str, str]]:
        """Return each camera's name and command that waits."""
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        return [(name, command) for (name, _), command in waiting.items()]

    def _hear(self, names: Sequence[str], topic: str, payload: bytes, retained: bool) -> None:
        command = payload[:_LONGEST_BYTES].decode(errors="replace").strip().strip('"').lower()
        if retained:
            log.warning("ignoring the retained command on %s: publish commands without retain", topic)
        elif command in self._allowed:
            with self._lock:
                self._waiting |= {(name, command == "picture"): command for name in names}
        elif command:
            allowed = ", ".join(sorted(self._allowed))
            log.warning(
                "ignoring the command '%s' on %s: `commands` allows %s", printable(command), topic, allowed
            )
