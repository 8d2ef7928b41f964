"""The Python interface, on an engine that goes by colour."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from leafscout import Detector, LeafscoutError
from leafscout.inference.results import Candidate
from testkit.gpu.tiny import tiny_model
from testkit.media import noisy
from testkit.painted import BROWN, GREEN, PaintedEngine, paint, painted_detector, painted_model


@pytest.fixture(scope="module")
def canopy():
    return paint(GREEN, size_wh=(1920, 1080))


@pytest.fixture(scope="module")
def detector():
    return painted_detector()


def test_a_healthy_frame_is_healthy(detector, canopy):
    assert detector.detect(canopy).verdict == "healthy"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: image // 8, "dark"),
        (lambda image: image // 32 + 245, "overexposed"),
        (lambda image: image[..., [1, 1, 1]], "no_colour"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 8), "blurred"),
        (lambda image: cv2.blur(image, (41, 1)), "blurred"),
        (lambda image: noisy(cv2.GaussianBlur(image, (0, 0), 8), 8), "blurred"),
        (lambda image: cv2.convertScaleAbs(image, alpha=3), "overexposed"),
    ],
)
def test_a_frame_that_cannot_be_judged_is_not_healthy(detector, canopy, spoil, reason):
    result = detector.detect(spoil(canopy))
    assert (result.verdict, result.label, result.reason) == ("no_leaf", None, reason)


@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (lambda leaf: leaf, "diseased"),
        (lambda leaf: leaf // 8, "uncertain"),
        (lambda leaf: leaf // 16 + 240, "uncertain"),
    ],
)
def test_a_patch_that_cannot_be_judged_raises_no_alarm_and_is_not_healthy(detector, canopy, spoil, verdict):
    frame = canopy.copy()
    frame[400:640, 800:1040] = paint(BROWN, size_wh=(240, 240))
    frame[280:760, 680:1160] = spoil(frame[280:760, 680:1160])
    result = detector.detect(frame)
    assert (result.verdict, result.leaf_px) == (verdict, 160)


@pytest.mark.parametrize("size_wh", [(1, 1), (3, 2000), (2000, 3), (33, 31), (513, 40)])
def test_any_shape_gets_an_answer(canopy, size_wh):
    result = Detector(tiny_model(), backend="cpu").detect(cv2.resize(canopy, size_wh))
    assert (result.width, result.height) == size_wh


def test_threads_may_share_a_detector_and_it_remembers_nothing(detector):
    leaves = [paint(BROWN), paint(GREEN)]
    alone = [detector.detect(leaf) for leaf in leaves]
    assert [result.verdict for result in alone] == ["diseased", "healthy"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, leaves * 3)) == alone * 3


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9)), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), None]
)
def test_a_wrong_array_is_named(detector, array):
    with pytest.raises(LeafscoutError, match="uint8 RGB array"):
        detector.detect(array)


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"precision": "int4"}, {"leaf_px": 0}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(LeafscoutError, match=str(*options.values())):
        Detector(**options)


class GlancingEngine(PaintedEngine):
    """Gives each patch the odds of disease that its left edge names, and notes the patches seen in full."""

    ODDS = (1e-3, 0.5, 12, 1e4)

    def __init__(self, model):
        super().__init__(model)
        self.in_full = []

    def classify(self, boxes):
        self.in_full += boxes
        return super().classify(boxes)

    def glance(self, boxes):
        scores = np.float32([[-20, -20, np.log(self.ODDS[box[0]]), 0] for box in boxes])
        return replace(super().classify(boxes), scores=scores)


@pytest.mark.parametrize(("glance_px", "in_full"), [(16, [0, 2, 3]), (None, [0, 1, 2, 3, 4])])
def test_only_close_ups_and_doubtful_glances_get_the_full_view(canopy, glance_px, in_full):
    model = painted_model()
    model = replace(model, manifest=replace(model.manifest, glance_px=glance_px))
    detector = Detector(model, backend=GlancingEngine(model))
    boxes = [(0, 0, 1920, 1080), *((left, 0, 99, 99) for left in range(4))]
    candidates = [Candidate(box, box, 1.0, whole=box is boxes[0]) for box in boxes]
    detector.scan(canopy)
    predictions = detector.examine(candidates)
    assert [prediction.candidate for prediction in predictions] == candidates
    assert detector.engine.in_full == [boxes[number] for number in in_full]
    assert [prediction.disease > 0.9 for prediction in predictions] == [*[False] * 4, bool(glance_px)]
