"""The Python interface, on an engine that goes by colour."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from leafscout import Detector, LeafscoutError
from testkit.gpu.tiny import tiny_model
from testkit.media import noisy
from testkit.painted import BROWN, GREEN, paint, painted_detector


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
