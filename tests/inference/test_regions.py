import cv2
import numpy as np
import pytest

from leafscout.core.boxes import area
from leafscout.inference.engine import LEAF_SIZE, LESION, PLANT, REACH
from leafscout.inference.levels import CELL_PX
from leafscout.inference.model import Manifest, Thresholds
from leafscout.inference.regions import decompose

FRAME = (1920, 1080)


class KnowingScout:
    """Answers for any window from the truth about the picture."""

    def __init__(self, size_wh, diseased=(), foliage=None, leaf_px=200, logit=4):
        self.size_wh, self.diseased, self.leaf_px, self.logit = size_wh, diseased, leaf_px, logit
        self.foliage = foliage or (0, 0, *size_wh)
        self.windows, self.read = [], []

    def load(self, image_rgb, levels):
        self.levels = levels

    def scan(self, level, window):
        self.windows.append((level, window))
        self.read.append(self.levels[level])
        cell_w, cell_h = np.divide(self.size_wh, self.levels[level]) * CELL_PX
        x0, y0, x1, y1 = (edge // CELL_PX for edge in window)
        x, y = np.meshgrid((np.arange(x0, x1) + 0.5) * cell_w, (np.arange(y0, y1) + 0.5) * cell_h)

        def reach(box):
            return np.stack(
                [(x - box[0]) / cell_w, (y - box[1]) / cell_h, (box[2] - x) / cell_w, (box[3] - y) / cell_h]
            )

        cells = np.full((REACH.stop, *x.shape), -8, np.float32)
        cells[PLANT][reach(self.foliage).min(0) > 0] = 8
        cells[LEAF_SIZE] = np.log(self.leaf_px / cell_w)
        for box in self.diseased:
            inside = reach(box).min(0) > 0
            cells[LESION][inside] = self.logit
            cells[REACH][:, inside] = np.log(reach(box)[:, inside])
        return cells

    def decompose(self, range_px=70, leaf_px=None):
        figures = {"working_range": {"leaf_px": range_px}} if range_px else {}
        manifest = Manifest("toy", ("blight",), ("blight",), 32, 120, Thresholds(), figures=figures)
        return decompose(self, np.broadcast_to(np.uint8(0), (*self.size_wh[::-1], 3)), manifest, leaf_px)


def boxes(scan):
    return np.array(sorted(candidate.box for candidate in scan.candidates))


def test_a_healthy_canopy_has_no_candidate():
    scan = KnowingScout(FRAME).decompose()
    assert (scan.candidates, scan.reason) == ((), None)
    assert scan.foliage > 0.99


def test_each_leaf_is_one_candidate_whichever_levels_see_it():
    leaves = [(0, 0, 200, 180), (600, 300, 1100, 800), (1700, 900, 1920, 1080)]
    assert np.abs(boxes(KnowingScout(FRAME, leaves).decompose()) - leaves).max() <= 1


def test_cells_that_see_a_leaf_from_beside_it_are_no_candidates():
    class Glowing(KnowingScout):
        def scan(self, level, window):
            cells = super().scan(level, window)
            glow = cv2.GaussianBlur(cells[LESION] + 8, (0, 0), 3)
            beside = (glow > 0.2) & (cells[LESION] < 0) & (level == 0)
            cells[LESION][beside] = 1 + glow[beside] / 8
            cells[REACH][:, beside] = np.log(3)
            return cells

    leaf = (800, 400, 1100, 700)
    assert np.abs(boxes(Glowing(FRAME, [leaf]).decompose()) - [leaf]).max() <= 20


def test_a_small_leaf_needs_more_evidence_than_a_large_one():
    small, large = (100, 100, 240, 240), (800, 400, 1060, 660)
    assert np.abs(boxes(KnowingScout(FRAME, [small, large], logit=0.2).decompose()) - [large]).max() <= 1


def test_no_budget_hides_disease():
    leaves = [(x, y, x + 150, y + 150) for x in range(0, 1750, 190) for y in range(0, 900, 190)]
    assert len(KnowingScout(FRAME, leaves).decompose().candidates) == len(leaves) == 50


def test_only_the_best_few_faint_candidates_are_kept_and_one_more_for_each_strong_one():
    leaves = [(x, y, x + 200, y + 200) for x in range(0, 1700, 300) for y in range(0, 900, 300)]

    class Loud(KnowingScout):
        def scan(self, level, window):
            each = [
                KnowingScout(FRAME, [leaf], logit=logit)
                for leaf, logit in zip(leaves, self.logit, strict=True)
            ]
            for scout in each:
                scout.levels = self.levels
            return np.max([scout.scan(level, window) for scout in each], axis=0)

    faint = np.linspace(2.5, 1, len(leaves)).tolist()
    assert np.abs(boxes(Loud(FRAME, logit=faint).decompose()) - leaves[:3]).max() <= 1
    with_strong = Loud(FRAME, logit=[*faint[:-2], 5, 5]).decompose()
    assert np.abs(boxes(with_strong) - [*leaves[:5], *leaves[-2:]]).max() <= 1


def test_soil_is_not_scanned_finely():
    scout = KnowingScout(FRAME, [(100, 400, 360, 660)], foliage=(0, 0, 480, 1080))
    assert len(scout.decompose().candidates) == 1
    assert sum(area(window) for level, window in scout.windows if level == 0) < 0.35 * 768 * 416


def test_a_frame_without_plants_needs_only_its_coarsest_level():
    scout = KnowingScout(FRAME, foliage=(0, 0, 1, 1))
    assert scout.decompose().foliage < 0.01
    assert [level for level, _ in scout.windows] == [1]


def test_a_huge_picture_is_scanned_in_tiles_and_a_leaf_on_a_seam_is_found_once():
    leaf = (3720, 3720, 3980, 3980)
    scout = KnowingScout((8000, 6000), [leaf])
    assert np.abs(boxes(scout.decompose()) - [leaf]).max() <= 1
    assert max(area(window) for _, window in scout.windows) <= 1792**2


def test_a_large_close_up_is_classified_whole_and_never_magnified():
    scout = KnowingScout((4000, 3000), [(500, 300, 3500, 2700)], leaf_px=3000)
    (candidate,) = scout.decompose().candidates
    assert (candidate.whole, candidate.patch) == (True, (0, 0, 4000, 3000))
    assert candidate.box == pytest.approx((500, 300, 3500, 2700), abs=1)
    assert 0 not in {level for level, _ in scout.windows}


def test_a_small_picture_is_always_classified():
    assert [candidate.whole for candidate in KnowingScout((256, 256), leaf_px=40).decompose().candidates] == [
        True
    ]


@pytest.mark.parametrize(
    ("width_px", "settings", "reason"),
    [
        (20, {}, "too_far"),
        (60, {}, "too_far"),
        (80, {}, None),
        (60, {"leaf_px": 48}, "too_far"),
        (100, {"leaf_px": 120}, "too_far"),
        (100, {"range_px": None}, "too_far"),
        (100, {"range_px": None, "leaf_px": 60}, None),
    ],
)
def test_leaves_under_the_working_range_are_too_far(width_px, settings, reason):
    scan = KnowingScout(FRAME, leaf_px=width_px).decompose(**settings)
    assert (scan.reason, round(scan.leaf_px)) == (reason, width_px)


@pytest.mark.parametrize(("width_px", "finest"), [(240, 768), (160, 960), (110, 1376), (70, 1920), (30, 768)])
def test_the_finest_level_follows_the_leaves(width_px, finest):
    scout = KnowingScout(FRAME, leaf_px=width_px)
    scout.decompose()
    assert max(scout.read)[0] == finest


def test_a_small_leaf_among_its_like_is_found_unless_a_setting_fixes_the_level():
    leaf = (900, 500, 975, 575)
    assert np.abs(boxes(KnowingScout(FRAME, [leaf], leaf_px=75).decompose()) - [leaf]).max() <= 1
    assert not KnowingScout(FRAME, [leaf], leaf_px=75).decompose(leaf_px=120).candidates


def test_a_speck_far_under_the_range_is_no_candidate():
    assert not KnowingScout(FRAME, [(900, 500, 940, 540)], leaf_px=75, logit=9).decompose().candidates


def test_bare_ground_has_no_leaf_size():
    assert KnowingScout(FRAME, foliage=(0, 0, 1, 1)).decompose().leaf_px is None
