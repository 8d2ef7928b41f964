"""The shipped model's GPU graphs compile, and agree with the CPU. The benchmark takes more photographs."""

import dataclasses

import pytest

from leafscout.inference.engine import PRECISIONS
from leafscout.inference.levels import plan_levels
from leafscout.inference.tensorrt.compiler import compile_graph
from leafscout.inference.tensorrt.graphs import camera_blueprints, stills_blueprints
from testkit.gpu.__init__ import stand_in_gpu
from testkit.gpu.agreement import compare, photographs
from testkit.gpu.operators import violations
from testkit.needs import need_module

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160), "stills": None}


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFSCOUT_CACHE_DIR", str(tmp_path / "engines"))
    with stand_in_gpu() as stand_in:
        yield stand_in


@pytest.mark.parametrize(("precision", "most_differing"), [("fp32", 0), ("int8", 1)])
def test_verdicts_agree(gpu, data, precision, most_differing):
    paths = photographs(data / "field/test/images", 6) + photographs(data / "lab/test", 2)
    differing = [ours.source for ours, cpus in compare(paths, precision) if ours.verdict != cpus.verdict]
    assert len(differing) <= most_differing, differing
    assert len(gpu.trt.control.built) == 3, "two scouts, and the classifier that they share"


@pytest.mark.filterwarnings("ignore:.*Timing cache operations:DeprecationWarning")
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_every_graph_keeps_the_rules_and_builds(model, size, precision):
    rtx = need_module("tensorrt_rtx")
    if size:
        blueprints = camera_blueprints(model, precision, size, plan_levels(size, model.manifest.leaf_px))
    else:
        blueprints = stills_blueprints(model, precision)
    for blueprint in blueprints:
        graph = blueprint.compose()
        assert violations(graph) == []
        composed = dataclasses.replace(blueprint, compose=lambda graph=graph: graph)
        assert len(compile_graph(rtx, composed, precision, b"", 2 << 30).plan) > 500_000
        if blueprint is blueprints[0]:
            quantised = any(node.op_type == "QuantizeLinear" for node in graph.graph.node)
            assert quantised == (precision == "int8")
