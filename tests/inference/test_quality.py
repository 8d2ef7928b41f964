import cv2
import numpy as np
import pytest

from leafscout.inference.quality import is_blurred, measure_exposure, sharpness
from leafscout.sources.drawn import draw_scene
from testkit.media import noisy


@pytest.fixture(scope="module")
def scene():
    return draw_scene((640, 360), leaf_px=160).image_rgb


@pytest.mark.parametrize("sigma", [0, 3, 6, 10])
def test_noise_makes_a_frame_neither_sharp_nor_blurred(scene, sigma):
    assert not is_blurred(noisy(scene, sigma), 2)
    assert is_blurred(noisy(cv2.GaussianBlur(scene, (0, 0), 8), sigma), 2)
    assert is_blurred(noisy(cv2.blur(scene, (41, 1)), sigma), 2)


def test_sharpness_falls_as_a_noisy_camera_leaves_focus(scene):
    readings = [sharpness(noisy(cv2.GaussianBlur(scene, (0, 0), blur), 6)) for blur in (0.3, 1, 2, 5)]
    assert readings == sorted(readings, reverse=True)


def test_glare_is_told_from_a_white_background(scene):
    on_paper = np.full_like(scene, 255)
    on_paper[100:260, 200:440] = scene[100:260, 200:440]
    assert not measure_exposure(on_paper).explains(in_trouble=True)
    assert measure_exposure(cv2.convertScaleAbs(scene, alpha=3)).explains(in_trouble=True)


def test_white_leaves_among_deep_shadows_are_glare():
    leaves = np.random.default_rng(0).random((18, 32, 1)).repeat(20, 0).repeat(20, 1) < 0.45
    frame = np.where(leaves, 255, (40, 70, 30)).astype(np.uint8)
    assert measure_exposure(frame).explains(in_trouble=True)
