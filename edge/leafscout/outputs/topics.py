"""The topic names. A device's or camera's name is always exactly one level of a topic."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

DEFAULT_PREFIX = "leafscout"

DeviceTopic: TypeAlias = Literal["status", "stats", "command", "weather", "history", "history/request"]
CameraTopic: TypeAlias = Literal[
    "status",
    "detections",
    "summary",
    "frame",
    "crop",
    "picture",
    "command",
    "finding_crop",
    "review",
    "receipt",
    "latest",
]

_LONGEST_NAME = 64


def checked_name(name: str) -> str:
    """Return a name that can be one level of a topic, or raise `ValueError`."""
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or set(name) & set("/+#"):
        raise ValueError(f"a name is part of a topic: use 1 to {_LONGEST_NAME} characters, without / + or #")
    return name


def checked_prefix(prefix: str) -> str:
    """Return the levels that begin every topic, or raise `ValueError`."""
    prefix = prefix.rstrip("/")
    if not prefix or not prefix.isprintable() or set(prefix) & set("+#") or prefix.startswith("$"):
        raise ValueError('write a prefix such as "farm/leafscout", without + or # and not beginning with $')
    return prefix


@dataclass(frozen=True)
class Topics:
    """One device's topics. With `+` as the device or camera, they are filters to subscribe to."""

    prefix: str
    device_id: str

    def device(self, kind: DeviceTopic) -> str:
        """Return a topic of the whole device."""
        return f"{self.prefix}/{self.device_id}/{kind}"

    def camera(self, name: str, kind: CameraTopic) -> str:
        """Return a topic of one camera."""
        return f"{self.prefix}/{self.device_id}/{name}/{kind}"
