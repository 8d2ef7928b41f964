"""The GPU's preprocessing is the CPU's, to one grey level."""

import itertools

import numpy as np
import pytest

from leafscout.core.images import shrink
from leafscout.inference.cpu import start_session
from leafscout.inference.levels import plan_levels
from leafscout.inference.onnx_graph import Graph
from leafscout.inference.tensorrt.graphs import Pixels


def noise(size_wh):
    return np.random.default_rng(0).integers(0, 256, (size_wh[1], size_wh[0], 3), np.uint8)


def run(precision, frame, make):
    graph = Graph()
    for index, tensor in enumerate(make(Pixels(graph, precision, "frame", (1, *frame.shape)))):
        graph.output(f"out{index}", tensor, [None] * 4)
    outputs = start_session(graph.serialise()).run(None, {"frame": frame[None]})
    return [output.transpose(0, 2, 3, 1) for output in outputs]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("size", "leaf_px"), [((1920, 1080), 120), ((1283, 721), 48), ((641, 975), 300)])
def test_levels(precision, size, leaf_px):
    frame, levels = noise(size), plan_levels(size, leaf_px)
    found = run(precision, frame, lambda pixels: pixels.levels(size, levels))
    expected = list(itertools.accumulate(levels, shrink, initial=frame))[1:]
    for depth, (level, wanted) in enumerate(zip(found, expected, strict=True)):
        assert np.abs(level[0] - wanted).max() <= 1 + depth


def test_box_averages_are_exact():
    frame = noise((515, 259))
    [found] = run("fp16", frame, lambda pixels: pixels.levels((515, 259), [(128, 64)]))
    np.testing.assert_array_equal(found[0], shrink(frame, (128, 64)))
