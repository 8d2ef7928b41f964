"""Time `leafscout farm` with 200 devices and a million messages, and `leafscout watch`.

python -m benchmarks.farm [--messages N] [--keep DIR]
python -m benchmarks.farm watch

The store is filled through the farm's own code without a broker. The real command is then started on it, and
is sent more through Mosquitto at QoS 1. The file takes 2.5 GB.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from leafscout.findings.advice import load_advice
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.settings import BrokerSettings
from testkit.broker import Broker, wait_for
from testkit.farm import BenchFarm, FarmProcess, Webhook, ago, message, stats
from testkit.needs import LEAFSCOUT

DEVICES, SENT = 200, 30_000
VIEWS = (
    *(
        "",
        "findings",
        "findings?show=all&zone=row+7&label=leaf_mold",
        "findings?show=snoozed",
        "findings/5000",
    ),
    *("zones", "map", "cameras", "api/findings", "today.csv", "zones.csv", "metrics"),
)


def messages(count: int, span_s: float) -> Iterator[tuple[str, dict]]:
    """Yield each with its topic. Half of the findings have only a `new`, and nobody has dealt with any."""
    book, chance, stream, counts = load_advice(), random.Random(span_s), str(uuid.uuid4()), Counter()
    advice, plain = {label: book.for_finding(label, True) for label in book.labels}, message()
    while (made := counts.total()) < count:
        number, label = chance.randrange(DEVICES), chance.choice(list(advice))
        place = {"lat": 52 + chance.random() / 500, "lon": 4 + number / 40_000, "of": "leaf", "accuracy_m": 1}
        found = plain | {"finding_id": str(uuid.uuid4()), "label": label, "advice": advice[label]}
        found |= {"zone": f"row {number}", "position": place, "time": ago(span_s * (1 - made / count))}
        for state in ("new", "update", "end")[: min(chance.choice((1, 3)), count - made)]:
            counts[number] += 1
            envelope = {"message_id": str(uuid.uuid4()), "stream": stream, "sequence": counts[number]}
            reason = "left_view" if state == "end" else None
            yield f"d{number}/cam0/detections", found | envelope | {"state": state, "reason": reason}


def fill(state_dir: Path, count: int) -> None:
    state_dir.mkdir(parents=True)
    farm, stream = BenchFarm(state_dir), messages(count, 8 * 7 * 86400)
    while batch := list(islice(stream, 5000)):
        farm.take_all(batch)
    farm.wait()
    farm.store.close()


def farm(folder: Path, broker: Broker, sender: Connection, count: int) -> None:
    if not (folder / "farm").exists():
        fill(folder / "farm", count)
    with Webhook() as hook, FarmProcess(folder, broker, "--notify", hook.url, command=LEAFSCOUT) as running:
        for number in range(DEVICES):
            sender.publish(f"leafscout/d{number}/stats", json.dumps(stats({"zone": f"row {number}"})))
        payloads = [(f"leafscout/{topic}", json.dumps(one)) for topic, one in messages(SENT, 1)]
        before, cpu_s = running.metric("messages_stored_total"), running.metric("process_cpu_seconds_total")
        began = time.perf_counter()
        for topic, payload in payloads:
            sender.publish(topic, payload, 1)
        with closing(sqlite3.connect(folder / "farm" / "farm.sqlite3")) as db:
            wait_for(
                lambda: db.execute("SELECT max(id) FROM messages").fetchone()[0] == before + SENT, "all", 300
            )
        rate = SENT / (time.perf_counter() - began)
        cpu_s = running.metric("process_cpu_seconds_total") - cpu_s
        wait_for(lambda: hook.alerts)
        print(
            f"on top of {before:,.0f} messages: {rate:,.0f} a second, {1e6 * cpu_s / SENT:.0f} µs of CPU each"
        )
        for view in VIEWS:
            spans = []
            for _ in range(3):
                began = time.perf_counter()
                running.get(view)
                spans.append(time.perf_counter() - began)
            print(f"  /{view:<50}{1000 * max(spans):5.0f} ms at worst, {1000 * min(spans):4.0f} at best")
        size_gb = (folder / "farm" / "farm.sqlite3").stat().st_size / 1e9
        print(f"  {running.peak_mb():.0f} MB at most, {size_gb:.1f} GB on disk, {len(hook.alerts)} alerts")


def watch(broker: Broker, sender: Connection) -> None:
    """Each finding is sent twice, a thousand at a time."""
    plain = message(advice=load_advice().for_finding("late_blight", True))
    sender.publish("leafscout/house1/status", "online", retain=True)
    for thousands in (10, 100):
        command = [*LEAFSCOUT, "watch", "--broker", broker.url, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
            watcher.stdout.readline()
            time.sleep(1)
            began = time.perf_counter()
            for batch in range(thousands):
                for number in range(1000):
                    payload = json.dumps(plain | {"message_id": f"{batch:032}{number:04}"})
                    for _ in range(2):
                        sender.publish("leafscout/house1/cam0/detections", payload)
                for _ in range(1000):
                    watcher.stdout.readline()
            rate = 2000 * thousands / (time.perf_counter() - began)
            peak_kb = Path(f"/proc/{watcher.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            watcher.kill()
        print(f"watch, {thousands},000 findings: {rate:,.0f} messages a second, {int(peak_kb) >> 10} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=["farm", "watch"], default="farm")
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, help="a folder for the filled store, which a later run uses again"
    )
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(scratch) as broker,
        Connection(BrokerSettings(url=broker.url)) as sender,
    ):
        sender.connected.wait()
        if args.part == "farm":
            farm(args.keep or Path(scratch), broker, sender, args.messages)
        else:
            watch(broker, sender)
