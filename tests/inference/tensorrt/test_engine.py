"""The runtime code, against a strict stand-in for each TensorRT generation."""

import dataclasses
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from leafscout.core.errors import EngineError, ModelError
from leafscout.inference.backends import open_engine
from leafscout.inference.cpu import CpuEngine
from leafscout.inference.engine import PRECISIONS
from leafscout.inference.tensorrt.cache import EngineCache, forget_rejections
from leafscout.inference.tensorrt.graphs import BATCH, HEAD_PREFIX
from leafscout.inference.testcard import draw_card
from leafscout.inference.windows import plan_windows
from testkit.gpu import GENERATIONS, stand_in_gpu
from testkit.gpu.tiny import tiny_model

SIZE, LEVELS = (333, 201), ((160, 96), (64, 32))
BOXES = [(3, 5, 40, 42), (101, 0, 302, 201), (0, 0, 333, 201), (320, 190, 333, 201), (7, 9, 90, 80)]


def opened(precision="int8", model=None):
    return closing(open_engine(model or tiny_model(), "tensorrt", precision))


def prepare_once(precision="int8", model=None, size=SIZE, levels=LEVELS):
    with opened(precision, model) as engine:
        engine.prepare(size, levels)
        return engine.info


def answers(engine, image, levels=LEVELS, boxes=BOXES):
    engine.load(image, levels)
    cells = [
        engine.scan(n, window) for n, size in enumerate(levels) for window, _ in plan_windows(size, None)
    ]
    return [*cells, *vars(engine.classify(boxes)).values()]


def assert_as_on_cpu(engine, image, tolerance, levels=LEVELS, boxes=BOXES, model=None):
    expected = answers(CpuEngine(model or tiny_model(), "fp32"), image, levels, boxes)
    for found, wanted in zip(answers(engine, image, levels, boxes), expected, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=tolerance)


def spoil_int8(header, outputs):
    if header["quantised"] and "embedding" in outputs:
        outputs["embedding"] *= -1


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("version", GENERATIONS)
def test_every_generation_gives_the_cpus_answers_for_cameras_and_stills(version, precision):
    with stand_in_gpu(version) as gpu, opened(precision) as engine:
        engine.prepare(SIZE, LEVELS)
        assert_as_on_cpu(engine, draw_card(SIZE), 0.15 if precision == "int8" else 0.05)
        assert len(gpu.trt.control.built) == 2
        assert_as_on_cpu(engine, draw_card((400, 300)), 0.15 if precision == "int8" else 1e-4)
        assert dataclasses.astuple(engine.info) == ("tensorrt", precision, None, None, None)


def test_a_weakly_typed_build_keeps_the_head_in_fp32():
    with stand_in_gpu("8.6.2") as gpu:
        prepare_once("fp16")
    layers = gpu.trt.control.built[1]["may_use_fp16"]
    assert any(name.startswith("features/") for name in layers)
    assert not any(name.startswith(HEAD_PREFIX) for name in layers)


def test_a_frame_is_one_upload_and_one_small_download_with_no_allocation(gpu):
    frame, cuda = draw_card(SIZE), gpu.cuda
    with opened() as engine:
        engine.prepare(SIZE, LEVELS)
        allocations, cuda.uploads, cuda.downloads = cuda.allocations, [], []
        engine.load(frame, LEVELS)
        assert any(cuda.streams.values()), "load must return while the GPU works"
        cells = [engine.scan(level, (0, 0, *LEVELS[level])) for level in (1, 0)]
        assert (cuda.uploads, cuda.downloads) == ([frame.nbytes], [sum(part.nbytes for part in cells)])
        engine.classify(BOXES)
        assert cuda.uploads[1:] == [BATCH * tiny_model().manifest.patch_px ** 2 * 3] * 2
        assert cuda.allocations == allocations


@pytest.mark.parametrize("version", GENERATIONS)
def test_the_next_frame_goes_up_while_this_one_is_scanned(version):
    frames, waiting = [np.roll(draw_card(SIZE), 40 * n, axis=1) for n in range(5)], []
    with stand_in_gpu(version) as gpu, opened("fp32") as engine:
        engine.prepare(SIZE, LEVELS)
        gpu.cuda.uploads = []
        engine.look_ahead(lambda: waiting[0] if waiting else None)
        # The third is dropped for a newer frame after it went up, and nothing waits behind the last.
        for now, following, uploads in ((0, [1], 2), (1, [2], 3), (3, [4], 5), (4, [], 5)):
            waiting[:] = [frames[number] for number in following]
            assert_as_on_cpu(engine, frames[now], 0.05)
            assert gpu.cuda.uploads.count(frames[0].nbytes) == uploads
        waiting[:] = [frames[0]]
        answers(engine, frames[1])
        assert any(gpu.cuda.streams.values()), "nothing may wait for the next frame's upload"


def test_a_window_is_part_of_the_level_and_belongs_to_the_caller(gpu):
    with opened() as engine:
        engine.prepare(SIZE, LEVELS)
        engine.load(255 - draw_card(SIZE), LEVELS)  # Dropped unread.
        engine.load(draw_card(SIZE), LEVELS)
        engine.scan(0, (0, 0, 160, 96)).fill(0)
        window = engine.scan(0, (64, 32, 128, 96))
        assert window.any()
        np.testing.assert_array_equal(window, engine.scan(0, (0, 0, 160, 96))[:, 2:6, 4:8])


def test_stills_of_any_size_share_two_engines_and_lose_nothing(gpu):
    pictures = {
        (20, 9): [(32, 32)],
        (227, 227): [(224, 224)],
        (90, 5400): [(64, 5376), (32, 1344)],
        (3400, 3300): [(3392, 3296)],
    }
    with opened("fp32") as engine:
        engine.prepare_stills()
        allocations = gpu.cuda.allocations
        for size, levels in pictures.items():
            assert_as_on_cpu(engine, draw_card(size), 1e-4, levels, [(0, 0, *size)])
        assert gpu.cuda.allocations == allocations
    assert len(gpu.trt.control.built) == 2


@pytest.mark.parametrize("size", [(24, 24), (8000, 6000)])
def test_a_camera_of_an_extreme_size_takes_the_shared_engines(gpu, engines, size):
    prepare_once(size=size)
    assert [path.name.split("-")[1] for path in engines.glob("scan*.engine")] == ["stills"]


def test_other_levels_for_a_prepared_size_are_not_answered_from_its_engine(gpu):
    with opened("fp32") as engine:
        engine.prepare(SIZE, LEVELS)
        assert_as_on_cpu(engine, draw_card(SIZE), 1e-4, [(320, 192)])


def test_memory_stays_bounded_when_a_camera_keeps_changing_size(gpu):
    with opened() as engine:
        blocks = []
        for width in range(64, 76):
            engine.prepare((width, 64), [(64, 64)])
            blocks.append(len(gpu.cuda.memory))
        assert blocks[-1] == blocks[-4] > blocks[0]


def test_any_thread_may_use_it_and_dropping_it_frees_the_gpu(gpu):
    engine = open_engine(tiny_model(), "tensorrt", "fp32")
    engine.prepare(SIZE, LEVELS)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_as_on_cpu, engine, draw_card(SIZE), 0.05).result()
    assert gpu.cuda.memory
    del engine
    assert not gpu.cuda.memory


def test_it_says_that_it_compiles_and_then_starts_from_the_cache(gpu, caplog):
    caplog.set_level(logging.INFO, "leafscout")
    prepare_once()
    assert "compiling scan-333x201-int8 for Orin" in caplog.text
    prepare_once()
    assert [header["timed_before"] for header in gpu.trt.control.built] == [0, 1]


@pytest.mark.parametrize(
    ("platform", "change", "builds"),
    [
        ({}, {}, 0),
        ({"version": "10.7.0"}, {}, 2),
        ({"name": "Thor"}, {}, 2),
        ({}, {"precision": "fp16"}, 2),
        ({}, {"size": (334, 201)}, 1),
        ({}, {"levels": LEVELS[:1]}, 1),
        ({}, {"model": 1}, 2),
    ],
)
def test_the_cache_is_keyed_by_all_that_an_engine_depends_on(platform, change, builds, caplog):
    with stand_in_gpu():
        prepare_once()
    with stand_in_gpu(**platform) as gpu:
        prepare_once(**change | {"model": tiny_model(change.get("model", 0))})
    assert len(gpu.trt.control.built) == builds
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_changed_prototypes_are_used_without_a_new_engine(gpu):
    prepare_once("fp32")
    model = dataclasses.replace(tiny_model(), prototypes=tiny_model(1).prototypes)
    with opened("fp32", model) as engine:
        engine.prepare(SIZE, LEVELS)
        assert_as_on_cpu(engine, draw_card(SIZE), 0.1, model=model)
    assert len(gpu.trt.control.built) == 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-100], lambda b: b[:40] + b"?" + b[41:]])
def test_damaged_files_are_made_again(gpu, engines, damage, caplog):
    prepare_once()
    for path in engines.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert prepare_once().precision == "int8"
    assert "is damaged" in caplog.text
    prepare_once()
    assert len(gpu.trt.control.built) == 4


def test_an_engine_and_timings_that_tensorrt_refuses_are_made_again(gpu, caplog):
    with opened() as engine:
        engine.prepare(SIZE, LEVELS)
        engine.close()
        gpu.trt.__version__ = "10.3.1"  # An upgrade that the key did not see.
        engine.prepare(SIZE, LEVELS)
        assert engine.info.precision == "int8"
    assert "not compatible with this version" in caplog.text
    assert [header["timed_before"] for header in gpu.trt.control.built] == [0, 1, 0, 1]


def test_a_cache_that_cannot_be_written_does_not_stop_detection(gpu, engines, caplog):
    engines.write_text("a file where the folder should be")
    assert prepare_once().precision == "int8"
    assert "LEAFSCOUT_CACHE_DIR" in caplog.text


def test_the_cache_drops_its_oldest_engines_and_nobody_elses(engines):
    cache = EngineCache("a GPU", most_bytes=2500)
    cache.write("engine", "first", "", bytes(1000))
    (engines / "yolo.engine").write_bytes(bytes(5000))
    cache.write("engine", "second", "", bytes(2000))
    assert (cache.read("engine", "first"), cache.read("engine", "second")) == (None, bytes(2000))
    assert (engines / "yolo.engine").exists()


def test_a_wrong_int8_engine_steps_down_and_is_not_compiled_at_each_start(gpu, engines, caplog):
    gpu.trt.control.spoil = spoil_int8
    for _ in range(2):
        info = prepare_once()
        assert (info.precision, info.scout_precision, info.classifier_precision) == ("fp16", "int8", "fp16")
        assert "classifier stepped down from int8 to fp16" in info.note and "`embedding`" in info.note
        assert info.note in caplog.text
    assert [header["quantised"] for header in gpu.trt.control.built] == [True, True, False]
    assert not list(engines.glob("classify*int8*.engine"))
    gpu.trt.control.spoil = lambda header, outputs: None
    forget_rejections()
    assert prepare_once().precision == "int8"


def test_a_build_that_fails_is_not_repeated_and_costs_only_its_own_network(gpu):
    refused = []

    def refuse(graph):
        if "QuantizeLinear" in str(graph.node) and graph.output[0].name == "cells":
            refused.append(graph)
            return "no tactic\nmore"
        return None

    gpu.trt.control.refuse = refuse
    for _ in range(2):
        info = prepare_once()
        assert (info.scout_precision, info.classifier_precision) == ("fp16", "int8")
        assert "cannot compile scan-333x201-int8 (no tactic)" in info.note
    assert (len(refused), len(gpu.trt.control.built)) == (1, 2)
    gpu.trt.control.refuse = lambda graph: None
    forget_rejections()
    assert prepare_once().precision == "int8"


def test_a_build_that_gets_its_process_killed_is_given_up(gpu, monkeypatch):
    def killed(graph):
        raise SystemExit

    with monkeypatch.context() as dying:
        dying.setattr(gpu.trt.control, "refuse", killed)
        dying.setattr(EngineCache, "remove", lambda *_: None)  # A killed process tidies nothing.
        for _ in range(3):
            with pytest.raises(SystemExit):
                prepare_once()
    info = prepare_once()
    assert info.scout_precision == "fp16" and "cut short 3 times" in info.note


@pytest.mark.parametrize("camera", [True, False])
@pytest.mark.parametrize("output", ["cells", "embedding", "maps", "scores", "placed"])
@pytest.mark.parametrize("value", [0, np.nan])
def test_no_wrong_output_gets_past_the_self_check(gpu, camera, output, value):
    gpu.trt.control.spoil = lambda header, outputs: output in outputs and outputs[output].fill(value)
    with opened() as engine, pytest.raises(EngineError, match=f"`{output}`.*--backend cpu"):
        engine.prepare(SIZE, LEVELS) if camera else engine.prepare_stills()


def test_a_gpu_out_of_memory_is_one_clear_error(gpu):
    gpu.cuda.memory_bytes = 100_000
    with pytest.raises(EngineError, match="out of memory"):
        prepare_once()


def test_a_model_without_references_is_refused(gpu):
    parts = {name: part for name, part in tiny_model().parts.items() if name != "references.npz"}
    with pytest.raises(ModelError, match="export it again"):
        prepare_once(model=dataclasses.replace(tiny_model(), parts=parts))
