"""A recording of small leaves is looked at a few times a second, and loses no leaf by it."""

import random
from collections import Counter

import pytest

from testkit.passes import Leaf, Pass, pipeline_of, watch
from testkit.spotter import Spotter


def small_leaves():
    spotter = Spotter()
    spotter.leaf_px = 121
    return spotter


@pytest.mark.parametrize("seed", range(6))
def test_every_leaf_of_a_slow_pass_is_one_confirmed_finding(seed):
    chance, spotter = random.Random(seed), small_leaves()
    leaves = tuple(
        Leaf(40 + 12 * i + chance.uniform(0, 4), 100 * (i % 3 - 1), parallax=chance.uniform(1, 2.5), seed=i)
        for i in range(5)
    )
    scene = Pass(leaves, frames=130, speed_px=chance.uniform(5, 22))
    new = [message for message in watch(scene, pipeline_of(spotter), fps=30) if message.state == "new"]
    assert Counter(map(scene.leaf_of, new)) == dict.fromkeys(leaves, 1)
    assert not any(message.single_sighting for message in new)
    assert spotter.scans < scene.frames / 2


@pytest.mark.parametrize(
    ("detector", "speed_px", "live", "fps"),
    [
        (Spotter, 10, False, 30),
        (small_leaves, 130, False, 30),
        (small_leaves, 10, True, 30),
        (small_leaves, 10, False, 5),
    ],
    ids=["large leaves", "a fast camera", "a live camera", "few frames"],
)
def test_otherwise_every_frame_is_looked_at(detector, speed_px, live, fps):
    spotter = detector()
    watch(Pass((), frames=30, speed_px=speed_px), pipeline_of(spotter, live=live), fps=fps)
    assert spotter.scans == 30
