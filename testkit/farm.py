"""`leafscout farm` as a process or in this one, what devices send it, and a webhook for its alerts."""

import json
import os
import re
import subprocess
import threading
import time
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from leafscout.core.times import timestamp
from leafscout.farm.alerts import Alerts
from leafscout.farm.hub import Hub
from leafscout.farm.page import FarmPage
from leafscout.farm.settings import load_farm_config
from leafscout.farm.store import Store
from leafscout.findings.advice import load_advice
from leafscout.outputs.messages import encode
from leafscout.outputs.mqtt.connection import Delivery
from testkit.broker import wait_for
from testkit.needs import ROOT, SPOTTER
from testkit.service import finding

_numbers = count()


def ago(seconds=0):
    return timestamp(datetime.fromtimestamp(time.time() - seconds, timezone.utc))


def message(**fields):
    """Return a finding that has just been seen, as its JSON holds it."""
    return json.loads(encode(finding(time=ago()))) | {"age_s": 0.1, "zone": "bay 2"} | fields


def stats(camera=(), **fields):
    """Return what the farm reads in a healthy device's `stats`."""
    own = {"status": "online", "leaf_px": 120, "range_px": 60, "zone": "bay 2", **dict(camera)}
    flags = {"stream": "s", "commands": ["review"], "publish_crops": True}
    return {"cameras": {"cam0": own}, **flags, **fields}


class FarmProcess:
    """The command, on `folder/farm` and a free port."""

    def __init__(self, folder, broker, *words, command=SPOTTER):
        self._err = Path(folder) / f"farm-{next(_numbers)}.err"
        words = "farm", "--broker", broker.url, "--state-dir", Path(folder) / "farm", "--web", 0, *words
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        with self._err.open("w") as err:
            env = os.environ | {"PYTHONPATH": paths}
            self.process = subprocess.Popen([*command, *map(str, words)], stdout=err, stderr=err, env=env)
        wait_for(lambda: "page is at" in self.log or self.process.poll() is not None, "the farm's page")
        assert "page is at" in self.log, self.log
        self.url = re.search(r"page is at (\S+)", self.log)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._err.read_text()

    def get(self, path, form=None):
        with build_opener(ProxyHandler({})).open(self.url + path, form and urlencode(form).encode()) as reply:
            return reply.read().decode()

    def findings(self, query=""):
        return json.loads(self.get(f"api/findings?{query}"))

    def metric(self, name):
        return float(re.search(rf"^leafscout_(?:farm_)?{name} (\S+)", self.get("metrics"), re.MULTILINE)[1])

    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


class BenchFarm:
    """The farm with no broker, no server and a clock that the test moves. `sent` is what it publishes."""

    def __init__(self, folder, **settings):
        config = load_farm_config(None, settings)
        self.book, self.store, self.now_s, self.sent = load_advice(), Store(Path(folder)), time.time(), []
        self.alerts, self.hub = Alerts(config.notify, self.book), Hub(config, self.store, self.book)
        self.hub.connection.connected.set()
        self.hub.connection.publish = lambda topic, text, _: not self.sent.append((topic, json.loads(text)))
        self.client = FarmPage(config, self.hub, self.alerts).site.app.test_client()

    def take(self, topic, *contents):
        """Deliver messages on `leafscout/TOPIC`, and say whether all were well formed."""
        return self.take_all((topic, one) for one in contents)

    def take_all(self, topics_and_contents):
        taken = []
        with self.store.writing() as db:
            for topic, content in topics_and_contents:
                payload = json.dumps(content).encode() if isinstance(content, dict) else content
                delivery = Delivery(f"leafscout/{topic}", payload, False, None)
                taken.append(self.hub.take(db, delivery, self.now_s))
        return all(taken)

    def find(self, *messages, device="dev"):
        assert self.take(f"{device}/cam0/detections", *messages)

    def wait(self, seconds=0):
        self.now_s += seconds
        with self.store.writing() as db:
            self.hub.chores(db, self.now_s)

    def findings(self, query=""):
        return self.client.get(f"/api/findings?{query}").json

    def text(self, path):
        reply = self.client.get(path)
        assert reply.status_code == 200, reply.text
        return " ".join(re.sub(r"<[^>]*>", " ", reply.text).split())

    def decide(self, number, decision, **more):
        return self.client.post(f"/review?finding={number}", data={"decision": decision, **more})


class Webhook:
    """Takes Apprise's `json://` on loopback. It answers 500 while `failing`."""

    def __init__(self):
        self.alerts, self.refused, self.failing = [], 0, False
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                failing = hook.failing
                hook.refused += failing
                hook.alerts += [] if failing else [alert]
                self.send_response(500 if failing else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/s3cr3t-path"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
