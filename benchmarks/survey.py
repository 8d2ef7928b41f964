"""`leafscout survey` on simulated flights over drawn plants: placing, memory and the report's speed.

python -m benchmarks.survey placing
python -m benchmarks.survey scale [--photographs 2000] [--width 1280]
python -m benchmarks.survey screenshot
"""

import argparse
import io
import math
import os
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image

from leafscout.core.times import parse_time
from testkit.browser import DESKTOP, chromium, open_page
from testkit.drawn_field import fly_over
from testkit.flight import HEMISPHERES, Shot, distance_m, lat_lon, lawnmower
from testkit.mosaics import crop_rows, write_mosaic, yellowed
from testkit.needs import LEAFSCOUT, ROOT
from testkit.surveys import TIME, places, rows

HOME = HEMISPHERES["north-east"]
DRAWN_MS = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def survey(flight: Path, output: Path) -> tuple[float, float]:
    """Run the command, and return its seconds and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen([*LEAFSCOUT, "survey", flight, "-o", output], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the survey failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def placing(folder: Path, _: argparse.Namespace) -> None:
    targets = dict.fromkeys([(0.3, 0.1), (1.2, 0.9), (-0.4, 2.0), (1.9, 2.1), (0.8, 3.0)], "late_blight")
    print("| field | targets found once | other findings | worst error |\n|---|---|---|---|")
    for name, origin in HEMISPHERES.items():
        survey(
            fly_over(folder / name, lawnmower(3, 4, size_wh=(1920, 1440)), targets, origin), folder / "out"
        )
        found = places(folder / "out")
        errors = [[distance_m(lat_lon(origin, *target), place) for place in found] for target in targets]
        once = sum(sum(error < 0.5 for error in row) == 1 for row in errors)
        worst = max((error for row in errors for error in row if error < 0.5), default=math.nan)
        print(f"| {name} | {once} of {len(targets)} | {len(found) - once} | {worst:.2f} m |")


def scale(folder: Path, args: argparse.Namespace) -> None:
    print("| photographs | findings | time | peak memory | report | opens in |\n|---|---|---|---|---|---|")
    for count in (args.photographs // 10, args.photographs):
        columns, random = count // 20, np.random.default_rng(0)
        targets = {
            (random.uniform(0, columns - 1), int(random.integers(20))): ("late_blight", "early_blight")[n % 2]
            for n in range(count // 10)
        }
        shots = lawnmower(columns, 20, height=args.width / 1000, size_wh=(args.width, args.width * 3 // 4))
        flight = fly_over(folder / str(count), shots, targets, HOME)
        seconds, peak_mb = survey(flight, folder / "out")
        report = folder / "out" / "report.html"
        print(
            f"| {count:,} | {len(rows(folder / 'out')):,} | {seconds:.0f} s | {peak_mb:.0f} MB "
            f"| {report.stat().st_size / 1e6:.1f} MB | {opening_s(report):.2f} s |",
            flush=True,
        )


def opening_s(report: Path) -> float:
    """Return the median of five openings, each from the request to the first frame drawn after `load`."""
    times = []
    with chromium() as browser:
        for _ in range(5):
            with open_page(browser, report.as_uri(), offline=True) as page:
                times.append(page.evaluate(DRAWN_MS) / 1000)
    return statistics.median(times)


def screenshot(folder: Path, _: argparse.Namespace) -> None:
    """A mosaic shows a yellow patch in a field, and a low flight then looks at it."""
    field = crop_rows((60, 30), seed=3)
    yellowed(field[120:280, 200:440])
    yellowed(field[440:520, 920:1040])
    flown_s = parse_time(TIME).timestamp() - 3600
    os.utime(write_mosaic(folder / "field.tif", field, HOME, 0.05), (flown_s, flown_s))
    targets = dict.fromkeys([(13, -9), (15.5, -10), (17.4, -8), (14.2, -12), (19, -11)], "late_blight")
    targets |= dict.fromkeys([(48, -24), (49.8, -23)], "early_blight")
    shots = [Shot(east + 0.2, north + 0.1, 1.85, size_wh=(1920, 1440)) for east, north in targets]
    survey(fly_over(folder, shots, targets, HOME), folder / "out")
    with (
        chromium() as browser,
        open_page(browser, (folder / "out" / "report.html").as_uri(), DESKTOP) as page,
    ):
        picture = PIL.Image.open(io.BytesIO(page.screenshot()))
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    picture.convert("RGB").save(ROOT / "docs" / "images" / "survey-report.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    jobs = {"placing": placing, "scale": scale, "screenshot": screenshot}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--photographs", type=int, default=2000)
    parser.add_argument("--width", type=int, default=1280, help="in pixels; the height of flight follows it")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        jobs[arguments.job](Path(scratch), arguments)
