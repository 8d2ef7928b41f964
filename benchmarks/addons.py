"""Time the page, the weather rules and `watch`, each on a small and a large input.

python -m benchmarks.addons
"""

import random
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import cv2

from leafscout.findings.advice import load_advice
from leafscout.findings.weather import rules
from leafscout.outputs.messages import encode
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.service.web.addon import WebPage
from leafscout.service.web.settings import WebSettings
from leafscout.sources.drawn import draw_scene
from testkit.broker import Broker
from testkit.fake_station import FakeStation, a_finding, an_examined_frame
from testkit.needs import LEAFSCOUT


def median_ms(work, times: int) -> float:
    spans = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        spans.append(time.perf_counter() - began)
    return 1000 * statistics.median(spans)


def page(folder: Path) -> None:
    site = WebPage(WebSettings(listen=0), load_advice())
    site.start(FakeStation(folder))
    scene_rgb = draw_scene((1920, 1080)).image_rgb

    def look(view) -> None:
        site.on_frame(view)
        with build_opener(ProxyHandler({})).open(f"{site.url}view?camera=cam0") as reply:
            reply.read()

    unwatched_ms = median_ms(partial(site.on_frame, an_examined_frame(scene_rgb)), 10_000)
    began = time.process_time()
    time.sleep(5)
    idle = (time.process_time() - began) / 5
    print(f"page, nobody looking: {1000 * unwatched_ms:.1f} µs a frame, and {idle:.3%} of a core")
    for size_wh in ((1280, 720), (1920, 1080), (3840, 2160)):
        view = an_examined_frame(cv2.resize(scene_rgb, size_wh))
        print(f"page, showing a {size_wh[1]}p frame: {median_ms(partial(look, view), 30):.0f} ms")
    site.close()


def weather() -> None:
    now, seeded = int(time.time()) // rules.SLOT_S, random.Random(0)

    def assess(samples) -> None:
        rules.hutton(samples, now)
        rules.tomcast(samples, now, None, 20)
        rules.leaf_mold(samples, now, 6)

    for days in (6, 60):
        slots = range(now - days * 24 * rules.SLOTS_AN_HOUR, now)
        samples = {slot: rules.Sample(20, seeded.uniform(60, 99), seeded.randint(0, 1)) for slot in slots}
        print(f"weather, {days} days of history: {median_ms(partial(assess, samples), 20):.1f} ms")


def watch(folder: Path) -> None:
    """Each finding is sent twice, a thousand at a time."""
    advice = load_advice().for_finding("late_blight", True)
    with Broker(folder) as broker, Connection(BrokerSettings(url=broker.url)) as sender:
        sender.connected.wait()
        sender.publish("leafscout/house1/status", "online", retain=True)
        for thousands in (10, 100):
            command = [*LEAFSCOUT, "watch", "--broker", broker.url, "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
                watcher.stdout.readline()
                time.sleep(1)
                began = time.perf_counter()
                for batch in range(thousands):
                    for number in range(1000):
                        payload = encode(a_finding(message_id=f"{batch:032}{number:04}", advice=advice))
                        for _ in range(2):
                            sender.publish("leafscout/house1/cam0/detections", payload)
                    for _ in range(1000):
                        watcher.stdout.readline()
                rate = 2000 * thousands / (time.perf_counter() - began)
                peak_kb = Path(f"/proc/{watcher.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                watcher.kill()
            print(f"watch, {thousands},000 findings: {rate:,.0f} messages a second, {int(peak_kb) >> 10} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        page(Path(scratch))
        weather()
        watch(Path(scratch))
