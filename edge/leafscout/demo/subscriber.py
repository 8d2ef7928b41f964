"""Prints what arrives from the broker, as a farm's control system would receive it."""

import json
import threading
from collections.abc import Callable
from typing import Any

from leafscout.core.terminal import printable
from leafscout.outputs.topics import Topics


class Subscriber:
    """Shows statuses and findings, the first of them in full; or every message as a JSON line."""

    def __init__(self, topics: Topics, as_json: bool, stop: threading.Event) -> None:
        self.stopped = threading.Event()
        self.running = threading.Event()
        """The service has sent its first `stats`."""
        self.findings = 0
        self.on_online: Callable[[], None] = lambda: None
        self._device_status, self._as_json, self._stop = topics.device("status"), as_json, stop

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        """Print one message."""
        text, kind = payload.decode(errors="replace"), topic.rpartition("/")[2]
        content: Any = json.loads(text) if text.startswith("{") else text
        if kind == "crop":
            content = f"a JPEG of {len(payload)} bytes"
        elif kind == "stats":
            self.running.set()
        if topic == self._device_status and text == "online":
            self.on_online()
        if self._as_json:
            self._print(json.dumps({"topic": topic, "payload": content}))
        elif kind == "status":
            self._print(printable(f"{topic}  {text}"))
        elif kind == "detections":
            self._print(printable(f"{topic}  {_describe(content)}"))
            if not self.findings:
                self._print(f"\nThe first finding in full:\n{json.dumps(content)}\n")
        self.findings += kind == "detections" and content["state"] == "new"
        if topic == self._device_status and text != "online":
            self.stopped.set()

    def _print(self, line: str) -> None:
        try:
            print(line, flush=True)
        except BrokenPipeError:
            self._stop.set()


def _describe(finding: dict[str, Any]) -> str:
    label = finding["label"] + ("" if finding["identified"] else "?")
    where = finding["reason"] if finding["state"] == "end" else f"at {finding['box']} in {finding['source']}"
    return f"{finding['state']:<6}  {label:<20} {finding['confidence']:>4.0%}  {where}"
