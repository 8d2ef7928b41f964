"""`leafscout run` as a process of its own, and what tests feed it."""

import json
import os
import re
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from leafscout.findings.finding import Finding
from leafscout.findings.review import ReviewRequest
from leafscout.outputs.outbox import Outbox
from leafscout.service.addons.base import AddOn
from leafscout.service.config import load_config
from leafscout.service.running import serve
from testkit.broker import wait_for
from testkit.media import write_picture
from testkit.needs import ROOT, SPOTTER

_numbers = count()


class Service:
    """Runs as device `dev` on `folder/state`. `config` is the text of a configuration file."""

    def __init__(self, folder, *words, config=None, command=SPOTTER, env=None):
        self.state_dir = Path(folder) / "state"
        stem = Path(folder) / f"service-{next(_numbers)}"
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        if config is not None:
            stem.with_suffix(".toml").write_text(config)
            words = "--config", stem.with_suffix(".toml"), *words
        words = "run", "--device-id", "dev", "--state-dir", self.state_dir, *words
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        env = os.environ | {"PYTHONPATH": paths} | (env or {})
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen([*command, *map(str, words)], stdout=out, stderr=err, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._err.read_text()

    @property
    def printed(self):
        """Each whole line of standard output, as its topic and payload."""
        return [tuple(line.split(" ", 1)) for line in self._out.read_text().split("\n")[:-1]]

    def printed_on(self, ending):
        return [json.loads(payload) for topic, payload in self.printed if topic.endswith(ending)]

    def says(self, words):
        wait_for(lambda: words in self.log or self.process.poll() is not None, f"{words!r} in the log")
        assert words in self.log, self.log

    def finish(self, timeout_s=120):
        with self:
            return self.process.wait(timeout_s)

    def stop(self):
        self.process.terminate()
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def memory_mb(self, kind="VmRSS"):
        """Return the resident memory, or with `VmHWM` its peak. None once the process has ended."""
        found = re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return found and int(found[1]) * 1024 / 1e6


class Running(AddOn):
    """The service on a thread, as device `dev` on `folder/state`, with its `station` at hand."""

    keeps_running = True

    def __init__(self, folder, source, detector, **config):
        self.state_dir, self.station, self.frames = Path(folder) / "state", None, 0
        config = {"cameras": [{"uri": str(source)}], "state_dir": self.state_dir, "device_id": "dev"} | config
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(1)
        self._status = self._pool.submit(serve, load_config(None, config), [self], self._stop, detector)

    def __enter__(self):
        self.wait_for(lambda: self.station)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        self._status.result()

    def start(self, station):
        self.station = station

    def on_frame(self, examined):
        self.frames += 1

    def wait_for(self, condition):
        return wait_for(lambda: self._status.result() + 1 if self._status.done() else condition())

    def show(self, uploads, image_rgb, times=1):
        """Upload a picture, and return the messages that it gave."""
        frames, before = self.frames + times, len(stored(self.state_dir))
        uploads.add(image_rgb, times)
        self.wait_for(lambda: self.frames >= frames)
        return stored(self.state_dir)[before:]

    def decide(self, message, decision, **more):
        """Return the messages that a decision gave."""
        before = len(stored(self.state_dir))
        self.station.review(ReviewRequest(finding_id=message["finding_id"], decision=decision, **more))
        return stored(self.state_dir)[before:]


class Uploads:
    """A folder that a camera uploads into."""

    def __init__(self, folder):
        self.folder = Path(folder) / "uploads"
        self.folder.mkdir()
        self.uri = f"watch://{self.folder}"

    def add(self, image_rgb, times=1):
        for _ in range(times):
            write_picture(self.folder / f"{next(_numbers):05}.jpg", image_rgb)


def finding(camera="cam0", state="new", **fields):
    """Return a plausible message."""
    plain = {
        "message_id": str(uuid.uuid4()),
        "finding_id": str(uuid.uuid4()),
        "tracked": True,
        "device": "dev",
        "source": "row3.mp4",
        "model": "tomato@0123456789ab",
        "time": "2027-06-01T12:00:00.000Z",
        "clock_trusted": True,
        "boot_id": "boot",
        "uptime_s": 1.0,
        "label": "late_blight",
        "confidence": 0.93,
        "identified": True,
        "box": (812, 340, 1010, 560),
        "width": 1920,
        "height": 1080,
    }
    return Finding(camera=camera, state=state, **plain | fields)


def stored(state_dir):
    """Return every message in an outbox, oldest first."""
    with Outbox(state_dir) as outbox:
        return [json.loads(row.payload) for row in outbox.history()]


def unsent(message):
    """Return a message without what its sending added."""
    return {name: value for name, value in message.items() if name not in ("sent_at", "age_s")}
