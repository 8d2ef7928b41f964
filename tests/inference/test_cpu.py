"""The CPU engine, on a tiny model."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest

from leafscout.core.errors import ModelError
from leafscout.core.images import shrink
from leafscout.inference.cpu import CpuEngine, open_session
from leafscout.inference.testcard import draw_card
from testkit.gpu.tiny import tiny_model

CARD = draw_card((640, 480))


@pytest.fixture(scope="module")
def model():
    return tiny_model()


def loaded(model, precision="int8", image=CARD, levels=((320, 224), (96, 64))):
    engine = CpuEngine(model, precision)
    engine.load(image, levels)
    return engine


def test_levels_may_be_scanned_in_any_order_and_in_windows(model):
    engine, finest = loaded(model), shrink(CARD, (320, 224))
    coarse, window = engine.scan(1, (0, 0, 96, 64)), engine.scan(0, (32, 64, 128, 128))
    assert np.array_equal(coarse, loaded(model, image=finest, levels=[(96, 64)]).scan(0, (0, 0, 96, 64)))
    alone = loaded(model, image=finest[64:128, 32:128].copy(), levels=[(96, 64)])
    assert np.array_equal(window, alone.scan(0, (0, 0, 96, 64)))


def test_many_patches_come_back_in_order_and_as_each_would_alone(model):
    engine, boxes = loaded(model), [(50 * n, 30 * n, 50 * n + 90, 30 * n + 90) for n in range(9)]
    alone = np.concatenate([engine.classify([box]).scores for box in boxes])
    np.testing.assert_array_equal(engine.classify(boxes).scores, alone)


def test_scanning_does_not_open_the_classifier_and_a_bad_graph_is_one_line(model):
    engine = loaded(dataclasses.replace(model, parts={**model.parts, "features.int8-cpu.onnx": b""}))
    assert engine.scan(1, (0, 0, 96, 64)).shape == (7, 4, 6)
    with pytest.raises(ModelError, match=r"^ONNX Runtime .* features graph .*export it again[^\n]*$"):
        engine.classify([(0, 0, 64, 64)])


def test_fp16_runs_as_fp32_and_says_so(model):
    half, full = loaded(model, "fp16"), loaded(model, "fp32")
    assert half.info.precision == "fp32"
    assert "fp16" in half.info.note
    assert np.array_equal(half.scan(1, (0, 0, 96, 64)), full.scan(1, (0, 0, 96, 64)))


def test_a_missing_variant_names_the_remedy(model):
    parts = {name: part for name, part in model.parts.items() if "int8" not in name}
    with pytest.raises(ModelError, match="leafscout calibrate"):
        open_session(dataclasses.replace(model, parts=parts), "scout", "int8-cpu")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_threads_follow_the_affinity():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from leafscout.inference.cpu import session_options; print(session_options().intra_op_num_threads)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
