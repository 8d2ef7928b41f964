"""Time the page and the weather rules, each on a small and a large input.

python -m benchmarks.addons
"""

import random
import statistics
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import cv2

from leafscout.findings.advice import load_advice
from leafscout.findings.weather import rules
from leafscout.outputs.outbox import Outbox
from leafscout.service.web.addon import WebPage
from leafscout.service.web.settings import WebSettings
from leafscout.sources.drawn import draw_scene
from testkit.fake_station import FakeStation, a_finding, an_examined_frame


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


def findings(folder: Path) -> None:
    """The history is the real store, and the rest of the station a stand-in."""
    advice, station = load_advice().for_finding("late_blight", True), FakeStation(folder)
    site = WebPage(WebSettings(listen=0), load_advice())
    site.start(station)

    def ask(path: str) -> None:
        with build_opener(ProxyHandler({})).open(site.url + path) as reply:
            reply.read()

    with Outbox(folder, 1e9, create=True) as outbox:
        station.findings = outbox.findings
        for first, last in pairwise((0, 100, 50_000)):
            more = [
                a_finding(message_id=f"{n}", finding_id=f"{n}", advice=advice) for n in range(first, last)
            ]
            outbox.add(more, ("cam0", ""), sent=True)
            for path in ("state", "findings", "findings?show=treated"):
                print(f"page, /{path} among {last:,} findings: {median_ms(partial(ask, path), 20):.0f} ms")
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        page(Path(scratch))
        findings(Path(scratch))
        weather()
