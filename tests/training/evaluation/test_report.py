import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from testkit.browser import SCREENS, chromium, open_page, scrolls_sideways
from testkit.media import write_picture
from testkit.needs import ROOT, leafscout, need_module
from testkit.painted import BLUE, BROWN, GREEN, VIOLET, paint, painted_detector, painted_model, write_painted
from testkit.spotter import blotted, canopy

sklearn_metrics = need_module("sklearn.metrics")

from leafscout.core.errors import LeafscoutError  # noqa: E402
from leafscout.datasets.photos import Leaf, Photo  # noqa: E402
from leafscout.inference.results import Detection  # noqa: E402
from leafscout_training.evaluation.boxes import box_figures, match_boxes  # noqa: E402
from leafscout_training.evaluation.curves import read_curves  # noqa: E402
from leafscout_training.evaluation.judging import Judged  # noqa: E402
from leafscout_training.evaluation.metrics import measure  # noqa: E402
from leafscout_training.evaluation.page import render_page  # noqa: E402
from leafscout_training.evaluation.report import Selection, evaluate, format_report, select, side_by_side  # noqa: E402

LABELS = ("a", "b", "c")
MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


def judged(truth, probabilities):
    best = int(np.argmax(probabilities))
    return Judged(Path(), None, truth, LABELS[best], "diseased", probabilities[best], tuple(probabilities))


def write_log(folder, values):
    from tensorboard.compat.proto import event_pb2, summary_pb2
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter(str(folder))
    for step, value in values:
        summary = summary_pb2.Summary(value=[{"tag": "loss/total", "simple_value": value}])
        writer.add_event(event_pb2.Event(step=step, summary=summary))
    writer.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@given(st.integers(0, 1000))
def test_the_figures_are_scikit_learns(seed):
    chance = np.random.default_rng(seed)
    truths, probabilities = [*LABELS, *chance.choice(LABELS, 30)], chance.dirichlet([3] * 3, 33)
    answers = [LABELS[i] for i in probabilities.argmax(axis=1)]
    report = measure([judged(*row) for row in zip(truths, probabilities, strict=True)], LABELS)
    expected = [
        *sklearn_metrics.precision_recall_fscore_support(truths, answers, average="macro", zero_division=0)[
            :3
        ],
        sklearn_metrics.roc_auc_score(truths, probabilities, multi_class="ovr"),
        sklearn_metrics.log_loss(truths, probabilities),
    ]
    assert [report[name] for name in ("precision", "recall", "f1", "auc", "loss")] == pytest.approx(
        expected, abs=2e-4
    )
    confusion = sklearn_metrics.confusion_matrix(truths, answers)
    assert np.array_equal(np.array(report["confusion"]["counts"])[:, :3], confusion)


def test_the_calibration_error_weighs_each_bin_by_its_pictures():
    sure, unsure = (1.0, 0.0, 0.0), (0.55, 0.45, 0.0)
    report = measure([*[judged("a", sure)] * 3, judged("b", unsure)], LABELS)
    assert report["calibration"]["error"] == pytest.approx(0.55 / 4)


def test_an_unseen_leaf_is_a_mistake_and_a_foreign_label_is_not(tmp_path):
    write_painted(tmp_path / "blight", BROWN, 3)
    write_painted(tmp_path / "blight", BLUE, 1, first_seed=3)
    write_painted(tmp_path / "no_leaf", BLUE, 1)
    write_painted(tmp_path / "rust", VIOLET, 2)
    report, mistakes = evaluate(painted_detector(), [select(tmp_path)], {})
    assert (report["accuracy"]["hits"], report["accuracy"]["total"], report["pictures"]) == (4, 5, 7)
    assert [(mistake.path.name, mistake.answer) for mistake in mistakes] == [("003.png", "no_leaf")]
    assert math.isfinite(report["loss"])
    assert "rust (called 2 diseased)" in format_report(report)
    json.dumps(report, allow_nan=False)


def test_a_photograph_whose_boxes_differ_is_judged_box_by_box(tmp_path):
    write_painted(tmp_path, None, 1, lambda *_: np.hstack([paint(BROWN), paint(GREEN)]))
    leaves = Leaf("blight", (0, 0, 0.5, 1)), Leaf("healthy", (0.5, 0, 1, 1))
    selection = Selection(tmp_path, "all", [Photo(tmp_path / "000.png", None, leaves)], 0)
    assert evaluate(painted_detector(), [selection], {})[0]["accuracy"]["hits"] == 2


def test_a_box_is_found_once_by_a_detection_that_covers_half_of_their_union():
    labelled = [("a", (0, 0, 10, 10)), ("b", (20, 0, 30, 10)), ("b", (40, 0, 50, 10))]
    boxes = (0, 0, 10, 9), (0, 0, 10, 10), (20, 0, 30, 12), (40, 0, 44, 10)
    figures = box_figures(match_boxes(labelled, [Detection("a", 0.9, True, box) for box in boxes]))
    assert (figures["precision"]["value"], figures["recall"]["value"]) == (0.5, 0.6667)
    assert [figures["classes"][label]["recall"]["value"] for label in "ab"] == [1, 0]


def test_a_sets_own_names_are_mapped_and_two_models_stand_side_by_side(tmp_path):
    write_painted(tmp_path, BROWN, 6)
    leaves = Leaf("brown_rot", (0, 0, 1, 1)), Leaf("healthy", (0, 0, 0.1, 0.1))
    photos = [Photo(path, "brown_rot", leaves) for path in tmp_path.iterdir()]
    selections, other = (
        [Selection(tmp_path, "all", photos, 0)],
        painted_detector(painted_model(("rust", "blight"))),
    )
    report, _ = evaluate(painted_detector(), selections, {}, ["Brown rot=blight"], other)
    assert (report["accuracy"]["hits"], report["boxes"]["recall"]["total"]) == (6, 6)
    assert (report["against"]["only_first_right"], report["against"]["p_value"]) == (6, 0.0312)
    assert side_by_side(report)[0] == ("accuracy", [1, 0])
    assert "Only the first is right on 6" in format_report(report)
    assert all(f'id="{part}"' in render_page(report, []) for part in ("against", "boxes"))


@pytest.mark.parametrize(
    ("folders", "asked", "split", "count"),
    [
        (["train", "val", "test"], None, "test", 20),
        (["train", "val"], None, "val", 20),
        (["train", "val"], "all", "all", 40),
        (["."], None, "all", 20),
        (["."], "val", "val", 2),
    ],
)
def test_training_pictures_are_measured_only_when_there_are_no_others(tmp_path, folders, asked, split, count):
    for folder in folders:
        write_painted(tmp_path / folder / "healthy", GREEN, 20)
    selection = select(tmp_path, asked)
    assert (selection.split, len(selection.photos)) == (split, count)


def test_no_test_split_is_made_up_from_pictures_that_train_would_use(tmp_path):
    write_painted(tmp_path / "healthy", GREEN, 20)
    with pytest.raises(LeafscoutError, match="no pictures in the split 'test'"):
        select(tmp_path, "test")


def test_curves_are_short_and_take_a_resumed_runs_later_values(tmp_path):
    write_log(tmp_path / "logs" / "scout", [(1, 9), (2, 9), (2, 4), (3, math.nan)])
    write_log(tmp_path / "logs" / "classifier", [(step, 1) for step in range(500)])
    curves = read_curves(tmp_path)
    assert curves["scout loss/total"] == [[1, 9], [2, 4]]
    assert len(curves["classifier loss/total"]) == 100


@pytest.mark.parametrize("screen", SCREENS)
def test_the_page_is_whole_in_a_browser_and_names_stay_text(tmp_path, browser, screen):
    write_painted(tmp_path / MARKUP, BROWN, 4)
    write_painted(tmp_path / "green", GREEN, 3)
    photos = [Photo(path, MARKUP) for path in sorted((tmp_path / MARKUP).iterdir())[1:]]
    photos += [
        Photo(path, "healthy") for path in [tmp_path / MARKUP / "000.png", *(tmp_path / "green").iterdir()]
    ]
    detector = painted_detector(painted_model((MARKUP, "healthy")))
    curves = {MARKUP: [[1, 2.0], [2, 1.0]]}
    report, mistakes = evaluate(detector, [Selection(tmp_path / MARKUP, "all", photos, 0)], curves)
    (tmp_path / "page.html").write_text(render_page(report, mistakes), encoding="utf-8")
    with open_page(browser, (tmp_path / "page.html").as_uri(), SCREENS[screen]) as page:
        assert "85.7%" in page.inner_text("dl")
        for part in ("classes", "confusion", "roc", "curves", "mistakes"):
            assert MARKUP in page.inner_text(f"#{part}")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [96]
        assert (
            page.evaluate("[...document.querySelectorAll('polyline')].map(p => p.points.length > 0)")
            == [True] * 4
        )
        assert not scrolls_sideways(page)
        page.evaluate("document.querySelector('#classes').parentElement.scrollLeft = 999")
        assert page.locator("#classes th[scope=row]").first.bounding_box()["x"] >= 0


def test_the_command_reports_a_set_without_torch_and_goes_on_past_a_bad_file(tmp_path):
    for number in range(4):
        write_picture(tmp_path / "set" / "Tomato___healthy" / f"{number}.jpg", canopy(seed=number))
        path = write_picture(
            tmp_path / "set" / "Tomato___Late_blight" / f"{number}.jpg", blotted((99 + number, 99))
        )
    path.with_name("cut.jpg").write_bytes(path.read_bytes()[:900])
    write_log(tmp_path / "run" / "logs" / "scout", [(1, 2), (2, 1)])
    script = (
        "import sys, leafscout.cli, testkit.spotter; leafscout.Detector = testkit.spotter.Spotter;"
        "s = leafscout.cli.main(); assert 'torch' not in sys.modules; sys.exit(s)"
    )
    words = ["evaluate", "set", "-o", "out", "--run", "run", "--backend", "cpu"]
    done = subprocess.run(
        [sys.executable, "-c", script, *words],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(ROOT)])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "cut.jpg" in done.stderr
    report = json.loads((tmp_path / "out" / "evaluation.json").read_text())
    assert report["accuracy"]["total"] == 8
    assert report["accuracy"]["hits"] == 8
    assert report["training_curves"] == {"scout loss/total": [[1, 2], [2, 1]]}
    assert "Training curves" in (tmp_path / "out" / "evaluation.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name either"),
        (["plain"], "has a label"),
        (["set", "--run", "plain"], "no TensorBoard logs"),
        (["set", "--map", "helthy=healthy"], "not a class of the sets: choose from healthy"),
        (["set", "--map", "healthy=fine"], "not a class of the model"),
        (["set", "-o", "plain/000.png"], "cannot make the folder"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, words, message):
    write_painted(tmp_path / "plain", GREEN, 1)
    write_painted(tmp_path / "set" / "healthy", GREEN, 1)
    done = leafscout("evaluate", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
