"""Times leafscout beside YOLO26n and ResNet-50 in one run, and prints the table in docs/speed.md.

python -m benchmarks.speed.table --frames DIR --leaves DIR --soil DIR
"""

import argparse
import math
import shutil
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.speed.gpu_peers import gpu_peers
from benchmarks.speed.latency import delays_s
from benchmarks.speed.peers import cpu_peers, export_peers
from benchmarks.speed.scenes import FPS, Scenes, add_scene_options, loop_video, write_video
from benchmarks.speed.service import Broker, Service, decoding, without_decoding
from benchmarks.speed.timing import Timer, interleave, machine, markdown, median_of
from leafscout import Detector
from leafscout.core.arrays import Image
from leafscout.core.images import FULL_HD_WH
from leafscout.findings.examiner import FrameExaminer
from leafscout.findings.finding import FindingSettings
from leafscout.inference.levels import finer_level, plan_levels
from leafscout.inference.results import Scan
from leafscout.sources.video import Video

_TILE_PX, _TILE_STEP_PX = 640, 512
"""SAHI's slices, which overlap by a fifth."""

_STILL_WH = 5472, 3648
_AFAR = 2.7
_COMPARISONS = (
    ("`detect`, a healthy 1080p frame", "healthy", "yolo", 4),
    ("the same", "healthy", "fastest_yolo", 1),
    ("the same", "healthy", "level_resnet", 10),
    ("`detect`, one diseased leaf in that frame", "one", "yolo", 2),
    ("`detect`, 24 diseased leaves", "outbreak", "yolo", 0.25),
    ("`detect`, a frame of small leaves", "small", "small tiles", 4),
    ("`detect`, a still of 20 megapixels", "still", "still tiles", 4),
    ("`detect`, a frame that is three quarters soil", "soil", "yolo", 2),
    ("`detect`, one close-up", "close-up", "resnet", 2),
    ("the same", "close-up", "yolo_cls", 2),
    ("`detect`, a frame of `--video`", "own", "own tiles", 4),
    ("`run`, a frame of `--video`", "own run", "yolo", 2),
    ("`run`, a frame of a video that passes diseased leaves", "run", "yolo", 2),
    ("the same", "run", "parts", None),
    ("`run`, a frame of an unchanged scene", "fixed", "yolo", 2),
    ("the same", "fixed", "fixed decode", None),
    ("the same, without decoding", "fixed step", "healthy", 10),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_scene_options(parser)
    parser.add_argument("--soil", type=Path, required=True, help="a folder of pictures of bare ground")
    parser.add_argument("--video", type=Path, help="a real video to time as well")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    args = parser.parse_args()
    scenes, detector = Scenes.read(args), Detector(args.model)
    detector.prepare(FULL_HD_WH)
    exported = export_peers(scenes.frames, plan_levels(FULL_HD_WH, detector.leaf_px)[0])
    open_peers = gpu_peers if detector.engine.info.backend == "tensorrt" else cpu_peers
    pictures = _pictures(scenes, args.soil, args.video)
    scans = {name: [detector.scan(picture) for picture in some] for name, some in pictures.items()}
    times: dict[str, list[float]] = {name: [] for name in pictures}

    with tempfile.TemporaryDirectory() as name, Broker(name) as broker, open_peers(exported) as peers:
        folder, service = Path(name), Service(broker, args.model)
        timers = {name: median_of(detector.detect, some, times[name]) for name, some in pictures.items()}
        timers |= {name: peer.timer for name, peer in vars(peers).items()}
        timers |= _video_timers(scenes, detector, service, folder)
        if args.video:
            timers["own run"] = service.per_frame(Path(shutil.copy(args.video, folder)))
        seconds = interleave(timers, args.rounds)
        delays = delays_s(scenes, broker, args.model, folder)

    names = {name: peer.name for name, peer in vars(peers).items()}
    for name, some in scans.items():
        count = statistics.median_low(tiles(scan, detector.leaf_px) for scan in some)
        seconds[f"{name} tiles"], names[f"{name} tiles"] = count * seconds["yolo"], f"YOLO26n, {count} times"
    print(markdown(_rows(seconds, names, times)), end="\n\n")
    counts = (
        f"{name} {statistics.mean(len(s.candidates) for s in some):.1f}" for name, some in scans.items()
    )
    print(f"Patches in the mean picture: {', '.join(counts)}.")
    print(f"From a leaf's first frame to its message, in ms: {sorted(round(1000 * s) for s in delays)}.")
    info = detector.engine.info
    print(f"{machine()}; model {detector.model.identity}, {info.backend}, {info.precision}.")


def tiles(scan: Scan, leaf_px: float) -> int:
    """Count SAHI's runs on a picture at the scale of our finest level: its slices, and the whole."""
    level_wh = plan_levels(scan.size_wh, leaf_px)[0]
    level_wh = (scan.leaf_px and finer_level(scan.size_wh, level_wh, scan.leaf_px)) or level_wh
    slices = math.prod(max(0, math.ceil((side - _TILE_PX) / _TILE_STEP_PX)) + 1 for side in level_wh)
    return slices + (slices > 1)


def _pictures(scenes: Scenes, soil: Path, video: Path | None) -> dict[str, Sequence[Image]]:
    pictures = {
        "healthy": scenes.frames,
        "one": scenes.with_disease(1),
        "outbreak": scenes.with_disease(24),
        "small": scenes.from_afar(_AFAR),
        "still": [scenes.wide_view(_STILL_WH)] * 4,
        "soil": scenes.mostly_soil(soil),
        "close-up": scenes.leaves,
    }
    if video:
        pictures["own"] = [frame.image_rgb for frame in islice(Video(video).frames(0.5), 20)]
    return pictures


def _video_timers(scenes: Scenes, detector: Detector, service: Service, folder: Path) -> dict[str, Timer]:
    passing = write_video(folder / "passing.mp4", scenes.passing(8 * FPS))
    resting = write_video(folder / "resting.mp4", [scenes.frames[0]] * 2 * FPS, noise=True)
    fixed = loop_video(folder / "fixed.mp4", resting, 20 * FPS)
    return {
        "run": service.per_frame(passing),
        "decode": decoding(passing),
        "detect": lambda: without_decoding(passing, lambda frame: detector.detect(frame.image_rgb)),
        "fixed": service.per_frame(fixed),
        "fixed decode": decoding(fixed, to_rgb=False),
        "fixed step": lambda: without_decoding(
            fixed, FrameExaminer(detector, FindingSettings(), live=True).step
        ),
    }


def _rows(
    seconds: Mapping[str, float], names: Mapping[str, str], times: Mapping[str, Sequence[float]]
) -> list[tuple[str, ...]]:
    seconds = {**seconds, "parts": seconds["decode"] + seconds["detect"]}
    names = {**names, "healthy": "our healthy frame", "parts": "decoding alone plus `detect` alone"}
    names["fixed decode"] = "decoding alone, to no pixels"
    rows = [("work", "ms", "99th percentile", "against", "ms", "speed", "target")]
    for work, ours, theirs, target in (row for row in _COMPARISONS if row[1] in seconds):
        ratio = seconds[theirs] / seconds[ours]
        verdict = f"{target:.2g}x, {'met' if ratio >= target else '**missed**'}" if target else "none"
        our_ms, their_ms = (f"{1000 * seconds[key]:.1f}" for key in (ours, theirs))
        slow_ms = f"{1000 * np.quantile(times[ours], 0.99):.1f}" if ours in times else ""
        rows.append((work, our_ms, slow_ms, names[theirs], their_ms, f"{ratio:.2f}x", verdict))
    return rows


if __name__ == "__main__":
    main()
