import cv2
import numpy as np
import pytest

from leafscout.inference.canopy import Canopy, measure_canopy
from testkit.mosaics import LEAF, SOIL, STRAW, YELLOWED
from testkit.painted import painted_detector


def bands(*colours, width=240):
    return np.repeat(np.uint8([colours] * 200), width, axis=1)


@pytest.mark.parametrize("light", [1.0, 0.4])
def test_the_shares_are_those_of_the_picture_in_sun_and_shade(light):
    canopy = measure_canopy(
        (bands(LEAF, LEAF, LEAF, YELLOWED, SOIL, STRAW, (255,) * 3) * light).astype(np.uint8)
    )
    assert (canopy.cover, canopy.yellow) == pytest.approx((4 / 7, 1 / 4), abs=0.02)


def test_soil_and_straw_are_not_foliage():
    assert measure_canopy(bands(SOIL, STRAW, (128, 128, 128))) == Canopy(0, 0)


def test_the_soft_edge_of_a_green_row_is_not_yellow():
    assert measure_canopy(cv2.GaussianBlur(bands(*[LEAF, STRAW] * 40, width=8), (0, 0), 1.5)).yellow < 0.02


def test_brown_counts_in_the_midst_of_leaves():
    picture = bands(LEAF)
    picture[::4, ::4] = (150, 115, 70)
    assert measure_canopy(picture).yellow == pytest.approx(1 / 16, abs=0.02)


def test_rows_cannot_hide_between_the_samples():
    assert measure_canopy(bands(*[LEAF, SOIL] * 56, width=10)).cover == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("colour", [(150, 60, 170), (8, 20, 8), (120, 120, 120)])
def test_a_result_has_none_under_purple_light_in_the_dark_or_in_grey(colour):
    assert painted_detector().detect(bands(colour)).as_json()["canopy"] is None


def test_a_result_has_it_even_for_one_pixel():
    assert painted_detector().detect(np.uint8([[YELLOWED]])).as_json()["canopy"] == {"cover": 1, "yellow": 1}
