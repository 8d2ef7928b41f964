"""`leafscout build`, and the other commands on a GPU."""

import json

import numpy as np
import onnx
import pytest

from leafscout.cli import main
from leafscout.inference.cpu import start_session
from leafscout.inference.testcard import draw_card
from testkit.gpu.operators import violations
from testkit.gpu.tiny import tiny_model
from testkit.media import write_video
from testkit.needs import leafscout


@pytest.fixture
def tiny(tmp_path):
    tiny_model().save(tmp_path / "tiny.leafscout")
    return ["--model", str(tmp_path / "tiny.leafscout")]


def shapes(tensors):
    return {tensor.name: [d.dim_value for d in tensor.type.tensor_type.shape.dim] for tensor in tensors}


def test_onnx_writes_two_self_contained_graphs_for_1080p_with_no_gpu(tmp_path, tiny):
    done = leafscout("build", *tiny, "--onnx", tmp_path / "new folder", "--precision", "fp16")
    assert done.returncode == 0, done.stderr
    paths = sorted((tmp_path / "new folder").glob("*.onnx"))
    assert [path.name for path in paths] == ["classify-fp16.onnx", "scan-1920x1080-fp16.onnx"]
    for path in paths:
        model = onnx.load(path, load_external_data=False)
        onnx.checker.check_model(model)
        assert violations(model) == []
        assert all(all(shape) for shape in shapes([*model.graph.input, *model.graph.output]).values())
    assert shapes(onnx.load(paths[1]).graph.input) == {"frame": [1, 1080, 1920, 3]}


def test_the_written_files_are_all_that_the_classifier_needs(tmp_path, tiny):
    assert main(["build", *tiny, "--onnx", str(tmp_path), "--size", "64X48"]) == 0
    session = start_session((tmp_path / "classify-int8.onnx").read_bytes())
    feed = {"patches": np.stack([draw_card((32, 32))] * 4)}
    feed["prototypes"] = np.fromfile(tmp_path / "prototypes.bin", "<f4").reshape(4, -1)
    feed["offsets"] = np.fromfile(tmp_path / "offsets.bin", "<f4")
    scores, placed = session.run(["scores", "placed"], feed)
    prototypes = tiny_model().prototypes
    np.testing.assert_allclose(scores, placed @ prototypes.vectors.T + prototypes.offsets, atol=1e-5)


@pytest.mark.parametrize("size", ["1080p", "0x0", "32x32", "9000x9000"])
def test_a_size_that_has_no_graphs_is_refused_and_nothing_is_written(tmp_path, size):
    done = leafscout("build", "--onnx", tmp_path, "--size", "1280x720", "--size", size)
    assert done.returncode and size in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_compiling_without_a_gpu_is_one_line(gpu, tiny, capsys):
    gpu.cuda.present = False
    assert main(["build", *tiny]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "no GPU" in line and "--onnx" in line


def test_what_build_compiles_serves_run_and_stills(gpu, tiny, tmp_path, capsys):
    assert main(["build", *tiny, "--size", "320x240"]) == 0
    assert "320x240: int8, self-check passed\nstills: int8" in capsys.readouterr().out
    write_video(tmp_path / "row.mp4", [draw_card((320, 240))] * 3)
    source = [str(tmp_path / "row.mp4"), "--backend", "tensorrt", *tiny]
    assert main(["detect", *source]) == 0
    assert main(["run", "--source", *source, "--state-dir", str(tmp_path / "state")]) == 0
    assert len(gpu.trt.control.built) == 3


def test_run_builds_what_it_lacks_and_its_stats_show_a_step_down(gpu, tiny, tmp_path, capsys):
    gpu.trt.control.spoil = lambda header, outputs: (
        header["quantised"] and next(iter(outputs.values())).fill(0)
    )
    write_video(tmp_path / "row.mp4", [draw_card((320, 240))] * 3)
    words = ["--source", str(tmp_path / "row.mp4"), "--state-dir", str(tmp_path / "state")]
    assert main(["run", "--backend", "tensorrt", *tiny, *words]) == 0
    stats = [line for line in capsys.readouterr().out.splitlines() if "/stats" in line][-1]
    engine, _ = json.JSONDecoder().raw_decode(stats[stats.index("{", stats.index('"engine"')) :])
    assert (engine["backend"], engine["precision"]) == ("tensorrt", "fp16")
    assert (engine["scout_precision"], engine["classifier_precision"]) == ("fp16", "fp16")
    assert "stepped down from int8" in engine["note"]
