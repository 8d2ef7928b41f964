import numpy as np
import pytest

from leafscout.inference.results import Detection, Result
from leafscout_training.evaluation import samples as listing
from leafscout_training.evaluation.composing import paste_leaf, place_leaf, tile_canopy
from leafscout_training.evaluation.samples import Sample, list_samples
from leafscout_training.evaluation.targets import format_targets, measure_targets, score_targets
from testkit.media import write_picture, write_video
from testkit.needs import ROOT, leafscout, need_module
from testkit.painted import BROWN, GREEN, paint, painted_detector, write_painted

LEAF = (100, 100, 360, 360)
TEST_ONLY = ("outside_test/", "unlisted/gray_spot", "scenes/rows_1080p/", "unseen/")
LEFT_OUT = "nigeria/"


def result(verdict, label=None, box=LEAF, identified=False):
    detections = (Detection(label, 0.9, identified, box),) if verdict == "diseased" else ()
    return Result(None, 1920, 1080, verdict, label, 0.9, detections)


def table_of(*cases):
    samples = [Sample(str(i), *case[:3], load=None, leaf_box=LEAF) for i, case in enumerate(cases)]
    return {row.name: row for row in score_targets(samples, [case[3] for case in cases])}


def test_uncertain_is_a_miss_for_both_healthy_and_diseased_leaves():
    rows = table_of(
        ("leaf", "field", "healthy", result("uncertain", "healthy")),
        ("leaf", "field", "late_blight", result("uncertain", "late_blight")),
        ("leaf", "outside_test", "late_blight", result("diseased", "leaf_mold")),
    )
    found = rows["diseased leaves: called diseased"]
    assert (found.share.hits, found.share.total, found.met, found.misses) == (1, 2, False, ("1",))
    assert found.by_source["outside_test"].value == 1
    assert rows["healthy leaves: called healthy"].met is False
    assert rows["healthy leaves: called diseased"].met is True
    assert rows["field photographs: right label"].share.total == 2
    assert rows["laboratory leaves: right label"].met is None


@pytest.mark.parametrize(
    ("box", "found"),
    [(LEAF, True), ((0, 0, 520, 520), True), ((0, 0, 521, 520), False), ((240, 100, 500, 360), False)],
)
def test_a_box_must_hold_the_leafs_centre_and_be_at_most_four_times_its_area(box, found):
    rows = table_of(("square", "field", "late_blight", result("diseased", "leaf_mold", box)))
    assert rows["diseased leaf in a canopy, square: boxed"].met is found


def test_only_identified_names_are_held_to_nine_in_ten():
    rows = table_of(
        ("leaf", "field", "late_blight", result("diseased", "late_blight", identified=True)),
        ("leaf", "field", "late_blight", result("diseased", "leaf_mold")),
        ("leaf", "field", "healthy", result("diseased", "leaf_mold", identified=True)),
    )
    assert rows["diseased field photographs: identified"].share.value == 0.5
    assert rows["identified field photographs: right label"].misses == ("2",)


@pytest.mark.parametrize("outline", ["square", "feathered"])
def test_a_pasted_leaf_changes_only_its_own_box(outline):
    frame = paint(GREEN, size_wh=(600, 480))
    x0, y0, x1, y1 = box = place_leaf((600, 480), seed=3)
    changed = (paste_leaf(frame, paint(BROWN), box, outline) != frame).any(axis=2)
    assert (x1 - x0, y1 - y0) == (260, 260)
    assert changed.sum() == changed[y0:y1, x0:x1].sum() > 0.75 * 260**2
    assert changed[y0, x0] == (outline == "square")


def test_a_canopy_is_filled_with_scenes_at_their_own_size(tmp_path):
    write_painted(tmp_path, GREEN, 1, lambda colour, seed: paint(colour, seed, (450, 300)))
    frame = tile_canopy(list(tmp_path.iterdir()), seed=0)
    assert np.array_equal(frame, np.tile(paint(GREEN, 0, (450, 300)), (4, 5, 1))[:1080, :1920])


@pytest.mark.parametrize("split", ["val", "test"])
def test_the_table_uses_the_splits_that_the_shipped_recipe_holds_out(data, split):
    need_module("torch")
    from leafscout_training.corpus.entries import read_corpus
    from leafscout_training.runs.request import Request

    recipe = Request(data, recipe_file=ROOT / "training/recipes/tomato-refresh.toml", root=data).recipe()
    corpus = read_corpus(recipe.sources, data)
    split_of = {entry.photo.path.relative_to(data).as_posix(): entry.photo.split for entry in corpus}
    samples = list_samples(data, split)
    names = {sample.key.split()[0] for sample in samples} - {"tiled"}
    assert len({sample.key for sample in samples}) == len(samples)
    assert {split_of[name] for name in names if not name.startswith((*TEST_ONLY, LEFT_OUT))} == {split}
    assert {split_of[name] for name in names if name.startswith(LEFT_OUT)} == {"val"}
    assert any(name.startswith(TEST_ONLY) for name in names) == (split == "test")
    assert not any(name.startswith(TEST_ONLY) for name in split_of)


def test_the_whole_table_is_measured_from_a_folder_of_sets(tmp_path, monkeypatch):
    def canopy(colour, seed):
        return paint(colour, seed, (900, 600))

    monkeypatch.setattr(listing, "_TILED_CANOPIES", 1)
    for source in ("lab/test", "field/test", "outside_test"):
        write_painted(tmp_path / source / "healthy", GREEN, 1)
        write_painted(tmp_path / source / "blight", BROWN, 2)
    for source in ("no_leaf/test", "ground/litter", "ground/soil_and_weeds", "unseen/fruit_and_stems"):
        write_painted(tmp_path / source, BROWN, 1)
    for source in ("gray_spot", "powdery_mildew"):
        write_painted(tmp_path / "unlisted" / source, BROWN, 10)
    for label, colour in (("healthy", GREEN), ("leaf_miner", BROWN)):
        write_picture(tmp_path / "nigeria" / label / "kukareta_1.png", paint(colour))
    for source in ("greenhouse", "flowers", "grow_light", "rows_1080p", "apple_orchard", "cherry_orchard"):
        write_painted(tmp_path / "scenes" / source, GREEN, 1 if source == "rows_1080p" else 10, canopy)
    for source in ("tomato_rows", "potato_drone"):
        write_painted(tmp_path / "unseen" / source, GREEN, 1, canopy)
    write_video(tmp_path / listing.WALK, [canopy(GREEN, 0)] * 3)
    rows = measure_targets(painted_detector(), tmp_path, in_float=painted_detector())
    assert [row.name for row in rows if not row.share.total] == []
    assert [row.name for row in rows if row.met is False] == [
        "soil and everyday: called diseased",
        "soil and everyday: called no_leaf",
        "leaf_miner: right label",
        "powdery_mildew: right label",
        "leaves of 70 px, one diseased: boxed",
    ]
    assert "against 100.0% in fp32" in format_targets(rows)


def test_a_root_without_the_public_sets_is_refused_in_one_line(tmp_path):
    done = leafscout("evaluate", "--targets", tmp_path, "--backend", "cpu")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "has no folder field" in done.stderr
