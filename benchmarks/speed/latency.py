"""The time from a leaf's first frame to its message, with a live camera and a real broker."""

import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.speed.scenes import FPS, Scenes
from benchmarks.speed.timing import LEAFSCOUT
from leafscout.core.images import encode_jpeg
from testkit.broker import Broker
from testkit.service import Service

_PLACES = [(x, y) for y in (100, 700) for x in (100, 580, 1060, 1540)]
_REST_S, _GIVE_UP_S, _POLL_S = 1.5, 5.0, 0.002


class _Camera(ThreadingHTTPServer):
    """Streams one picture as motion JPEG, and notes when each picture first went out."""

    def __init__(self, jpeg: bytes) -> None:
        super().__init__(("127.0.0.1", 0), _Stream)
        self.jpeg, self.first_sent_s = jpeg, dict[bytes, float]()


class _Stream(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        try:
            while jpeg := self.server.jpeg:
                self.server.first_sent_s.setdefault(jpeg, time.monotonic())
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(1 / FPS)
        except ConnectionError:
            pass

    def log_message(self, *_: object) -> None:
        pass


def delays_s(scenes: Scenes, broker: Broker, model: Path | None, folder: Path) -> Sequence[float]:
    """Let leaves appear one by one before a fixed camera. One that is never reported gives no figure."""
    counts = range(len(_PLACES) + 1)
    first, *later = (encode_jpeg(scenes.with_leaves(scenes.frames[0], _PLACES[:n])) for n in counts)
    subscriber, delays = broker.subscribe(), []

    def reported() -> int:
        return sum(finding["state"] == "new" for finding in subscriber.findings("live/cam0"))

    with _Camera(first) as camera:
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        words = "--source", f"http://127.0.0.1:{camera.server_port}/", "--broker", broker.url
        words += "--device-id", "live", *(["--model", model] if model else [])
        with Service(folder, *words, command=LEAFSCOUT):
            subscriber.wait("live/cam0/frame")
            for jpeg in later:
                time.sleep(_REST_S)
                before, camera.jpeg, deadline_s = reported(), jpeg, time.monotonic() + _GIVE_UP_S
                while reported() == before and time.monotonic() < deadline_s:
                    time.sleep(_POLL_S)
                delays += [time.monotonic() - camera.first_sent_s[jpeg]] * (reported() > before)
        camera.shutdown()
    return delays
