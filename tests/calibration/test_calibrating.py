"""The FP16 and INT8 variants of small transformers and convolutional networks."""

from collections import Counter

import numpy as np
import onnx
import pytest

from leafscout.cli import main
from leafscout.core.images import shrink
from leafscout.inference.cpu import CpuEngine, float_pixels, open_session, run_picture, start_session
from leafscout.inference.model import load_model
from leafscout.inference.onnx_graph import Graph
from leafscout.inference.tensorrt.compiler import compile_graph
from leafscout.inference.tensorrt.graphs import stills_blueprints
from leafscout_calibration import ranges, variants
from leafscout_calibration.calibrating import calibrate
from leafscout_calibration.cpu_variant import cpu_variant, ranged_tensors
from leafscout_export.exporting import export
from leafscout_export.layers import pack
from leafscout_export.parity import relative_error
from leafscout_export.samples import read_photos
from testkit.gpu.operators import violations
from testkit.needs import need_module
from testkit.small_models import LABELS, PATCH_PX, TRANSFORMER, patches, small_hybrid, torch, write_leaves

NETWORKS = ("scout", "features")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("leaves")


@pytest.fixture(scope="module")
def photos(folder):
    return write_leaves(folder)


@pytest.fixture(scope="module")
def exported(photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "fp32.leafscout"
    export(small_hybrid(), photos).save(path)
    return path


@pytest.fixture(scope="module", params=[TRANSFORMER, "test_efficientnet", "test_convnext"])
def hybrid(request):
    return small_hybrid(request.param, glance_px=32)


@pytest.fixture(scope="module")
def model(hybrid, photos):
    return calibrate(export(hybrid, photos), photos)[0]


def operators(graph):
    return Counter(node.op_type for node in onnx.load_model_from_string(graph).graph.node)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("variant", "limit"), [("fp16", 0.01), ("int8", 0.15), ("int8-cpu", 0.15)])
def test_each_variant_is_near_fp32(model, network, variant, limit):
    sessions = [open_session(model, network, f) for f in (variant, "fp32")]
    found, expected = (
        [
            np.concatenate(output)
            for output in zip(*(run_picture(s, patch) for patch in patches()), strict=True)
        ]
        for s in sessions
    )
    for one, other in zip(found, expected, strict=True):
        assert one.dtype == np.float32
        assert relative_error(one, other) < limit


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("variant", ["fp16", "int8"])
def test_the_gpus_variants_keep_tensorrts_rules(model, network, variant):
    graph = Graph.parse(model.graph(network, variant)).folded().model()
    onnx.checker.check_model(graph, full_check=True)
    assert violations(graph) == []
    types = {tensor.data_type for tensor in graph.graph.initializer}
    assert (onnx.TensorProto.INT8 if variant == "int8" else onnx.TensorProto.FLOAT16) in types


@pytest.mark.filterwarnings("ignore:.*Timing cache operations:DeprecationWarning")
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_builds_the_classifier(model, precision):
    rtx, blueprint = need_module("tensorrt_rtx"), stills_blueprints(model, precision)[1]
    assert compile_graph(rtx, blueprint, precision, b"", 1 << 30).plan


def test_a_patchs_answer_on_the_gpu_does_not_depend_on_its_batch(model):
    session, batch = open_session(model, "features", "int8"), patches().transpose(0, 3, 1, 2).astype("f")
    alone, together = (session.run(None, {"pixels": pixels})[0][0] for pixels in (batch[:1], batch))
    assert relative_error(together, alone) < 0.01


def test_a_glance_is_the_same_network_on_a_smaller_view(hybrid, model):
    engine, box = CpuEngine(model, "int8"), (0, 0, PATCH_PX, PATCH_PX)
    engine.load(patch := patches()[0], ())
    full, glanced = engine.classify([box]), engine.glance([box])
    embedding, maps = hybrid.classifier.features.resized(32)(
        torch.tensor(float_pixels(shrink(patch, (32, 32))))
    )
    assert glanced.maps.shape == maps.shape != full.maps.shape
    assert relative_error(glanced.embedding, embedding.detach().numpy()) < 0.15
    np.testing.assert_array_equal(engine.classify([box]).embedding, full.embedding)
    assert CpuEngine(model, "fp32").glance([box]) is None


@pytest.mark.parametrize(
    ("width", "stride", "padding"), [(3, 2, 1), (7, 2, 3), (4, 4, 0), (3, 1, 1), (2, 2, 0)]
)
def test_a_first_layer_of_any_shape_reads_runs_of_pixels(width, stride, padding):
    graph, weight = Graph(), np.random.default_rng(0).normal(size=(8, 3, width, width)).astype("f")
    centred = graph.add("Sub", [graph.input("pixels", "f", [1, 3, "height", "width"]), np.float32(128)])
    inputs = [graph.add("Mul", [centred, np.float32(1 / 64)]), weight]
    first = graph.add("Conv", inputs, strides=[stride] * 2, pads=[padding] * 4)
    graph.output("cells", graph.add("Neg", [first]), [1, 8, None, None])
    pack(graph)
    integer = cpu_variant(graph, ranges.measure(graph, ranged_tensors(graph), list(patches())))
    found, expected = (
        run_picture(start_session(g.serialise()), patches()[0, :32])[0] for g in (integer, graph)
    )
    assert found.shape == expected.shape
    assert relative_error(found, expected) < 0.03


def test_layers_can_be_spared(exported):
    model = load_model(exported)
    made = variants.Variants(model, "features", list(patches()))
    counts = [operators(*made.part("int8", share).values())["QuantizeLinear"] for share in (0, 0.5)]
    assert counts == [16, 8]
    counts = [operators(*made.part("int8-cpu", share).values()) for share in (0, 1)]
    assert [(c["QAttention"], c["DynamicQuantizeMatMul"]) for c in counts] == [(2, 6), (0, 0)]


def test_a_layer_that_would_overflow_fp16_stays_float():
    pixels, output = (onnx.helper.make_tensor_value_info(n, 1, [1, 3, 64, 64]) for n in ("pixels", "output"))
    graph, same = Graph(inputs=[pixels], outputs=[output]), np.eye(3, dtype="f")[:, :, None, None]
    loud = graph.add("Conv", [graph.add("Conv", ["pixels", same], "plain"), same * 1000], "loud")
    graph.add("Conv", [loud, same / 1000], "output")
    seen = ranges.measure(graph, ["pixels", "plain", "loud"], list(patches()))
    half = variants.GpuVariants(graph, seen, variants._peaks(graph, list(patches()))).fp16()
    assert [node.output[0] for node in half.nodes if node.op_type == "Conv"] == [
        "plain.half",
        "loud",
        "output",
    ]
    found = run_picture(start_session(half.serialise()), patches()[0])[0]
    assert found[0].transpose(1, 2, 0) == pytest.approx(patches()[0], abs=0.01)


def test_the_command_prints_each_class_and_variant_and_keeps_the_rest(exported, folder, tmp_path, capsys):
    assert main(["calibrate", str(exported), "--data", str(folder), "-o", str(tmp_path / "m.leafscout")]) == 0
    heading, *rows = capsys.readouterr().out.splitlines()
    assert heading.split()[2:] == ["fp32", "fp16", "int8-cpu", "int8"]
    assert tuple(row.split()[1] for row in rows[:3]) == LABELS
    before, after = load_model(exported), load_model(tmp_path / "m.leafscout")
    figures, photos = after.manifest.figures["calibration"], read_photos([folder])
    assert figures["same label as fp32"]["count"] == len(photos)
    assert figures["accuracy"]["count"] == sum(photo.split == "val" for photo in photos) < len(photos)
    assert all(after.parts[name] == part for name, part in before.parts.items() if name != "references.npz")


def test_ruinous_ranges_are_refused_and_nothing_is_written(exported, folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(ranges.Histogram, "signed", lambda _: ranges.Grid(100.0, 0))
    assert main(["calibrate", str(exported), "--data", str(folder), "-o", str(tmp_path / "m.leafscout")]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("leafscout: refused: in int8 the ")
    assert "accuracy, healthy" in printed.out
    assert not list(tmp_path.iterdir())
