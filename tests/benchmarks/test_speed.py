"""The speed benchmarks' own parts: what they make, and how they judge."""

import sys

import numpy as np
import pytest

from benchmarks.speed import table
from benchmarks.speed.scenes import FPS, Scenes, loop_video, write_video
from benchmarks.speed.timing import interleave, markdown, measure
from leafscout.inference.results import Scan
from leafscout.sources.video import Video
from testkit.needs import need_program


def test_timers_take_turns_and_give_their_median_round():
    clock = iter([1, 10, 100, 20, 2, 30]).__next__
    assert interleave({"ours": clock, "theirs": clock}, rounds=3) == {"ours": 2, "theirs": 20}


def test_a_commands_memory_is_its_own_and_its_failure_stops_the_benchmark():
    assert (
        measure(sys.executable, "-c", "pass").peak_mb
        < 50
        < measure(sys.executable, "-c", "b'x' * 10**8").peak_mb
    )
    with pytest.raises(SystemExit, match="it broke"):
        measure(sys.executable, "-c", "raise SystemExit('it broke')")


def test_a_miss_is_printed_as_one():
    seconds = {"healthy": 0.01, "decode": 0.002, "detect": 0.0075}
    peers = {"yolo": "A", "fastest_yolo": "B", "level_resnet": "C"}
    rows = table._rows(seconds | dict.fromkeys(peers, 0.015), peers, {"healthy": [0.01] * 98 + [0.03] * 2})
    lines = markdown(rows).splitlines()
    assert lines[2].endswith("| 10.0 | 30.0 | A | 15.0 | 1.50x | 4x, **missed** |")
    assert lines[3].endswith("| 10.0 | 30.0 | B | 15.0 | 1.50x | 1x, met |")


@pytest.mark.parametrize(("leaf_px", "runs"), [(75, 4 * 2 + 1), (240, 2 + 1)])
def test_the_peer_is_sliced_at_the_scale_at_which_we_read(leaf_px, runs):
    assert table.tiles(Scan((1920, 1080), (), 1.0, 0.0, None, leaf_px), 120) == runs


def test_the_camera_passes_a_leaf_every_few_seconds():
    scenes = Scenes([np.zeros((1080, 1920, 3), np.uint8)], [np.full((300, 300, 3), 255, np.uint8)])
    in_view = [bool(frame[490].any()) for frame in scenes.passing(8 * FPS)]
    assert np.count_nonzero(np.diff(in_view)) == 4


def test_a_video_is_repeated_to_length(tmp_path):
    need_program("ffmpeg")
    short = write_video(tmp_path / "short.mp4", [np.zeros((240, 320, 3), np.uint8)] * 4, noise=True)
    assert sum(1 for _ in Video(loop_video(tmp_path / "long.mp4", short, 10)).frames()) == 10
