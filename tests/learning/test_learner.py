from dataclasses import replace

import numpy as np
import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.inference.discriminants import Discriminants
from leafscout.inference.model import load_model
from leafscout.learning.fitting import Examples, fit_discriminants
from leafscout.learning.learner import learn
from leafscout.learning.memory import read_memory
from testkit.painted import (
    BLUE,
    BROWN,
    GREEN,
    OCHRE,
    VIOLET,
    paint,
    paint_frame,
    painted_detector,
    painted_model,
    write_painted,
)


def teach(folder, model=None, harmless=()):
    return learn(painted_detector(model), folder, harmless)


def answers(model, *colours, draw=paint):
    results = [painted_detector(model).detect(draw(colour, 99)) for colour in colours]
    return [(result.verdict, result.label) for result in results]


OLD_ANSWERS = [("diseased", "blight"), ("healthy", "healthy"), ("no_leaf", None)]


def test_a_new_class_is_a_problem_and_the_old_ones_stay(tmp_path):
    write_painted(tmp_path / "Powdery Mildew", VIOLET, 10)
    learned = teach(tmp_path)
    assert answers(learned.model, VIOLET, BROWN, GREEN, BLUE) == [
        ("diseased", "powdery_mildew"),
        *OLD_ANSWERS,
    ]
    (estimate,) = learned.estimate.classes
    assert (estimate.before.hits, estimate.after.hits, estimate.after.total) == (0, 10, 10)
    assert learned.estimate.kept.value == 1


def test_only_prototypes_words_and_the_memory_change_and_the_same_way_each_time(tmp_path):
    write_painted(tmp_path / "set" / "mildew", VIOLET, 4)
    old = painted_model()
    teach(tmp_path / "set").model.save(tmp_path / "new.leafscout")
    new = load_model(tmp_path / "new.leafscout")
    assert [name for name in new.parts if new.parts[name] != old.parts.get(name)] == [
        "memory.npz",
        "discriminants.npz",
    ]
    assert np.array_equal(new.prototypes.vectors[:4], old.prototypes.vectors)
    assert new.manifest.labels == ("blight", "healthy", "mildew")
    assert "4 of mildew" in new.manifest.trained_on[-1]
    assert new.digest == teach(tmp_path / "set").model.digest


def test_a_discriminant_vetoes_doubtful_leaves_that_lack_a_small_mark_of_the_class():
    chance, spread = np.random.default_rng(0), np.array([5, 5, *[0.2] * 30])
    memory, doubtful, marked = (chance.normal(size=(400, 32)) * spread for _ in range(3))
    doubtful[:, 0] = marked[:, 0] = 3
    marked[:, 2:] += 0.5
    fitted = fit_discriminants(Examples(marked[:20], np.full(20, 4), np.ones(20)), memory, 0)
    vetoed, passed = (fitted.applied(np.zeros((380, 1)), one[20:]) for one in (doubtful, marked))
    assert vetoed.max() < -2 < 0 < passed.min() <= passed.max() < 1


def test_a_detector_heeds_a_model_s_discriminants_and_refuses_ones_that_do_not_fit():
    def vetoing(prototype):
        return Discriminants(np.array([prototype]), np.zeros((1, 3)), np.array([-99.0])).added_to(
            painted_model()
        )

    vetoed, other = (painted_detector(vetoing(one)).detect(paint(BROWN)) for one in (2, 0))
    assert (vetoed.probabilities["blight"], other.probabilities["blight"]) == pytest.approx((0, 1), abs=0.01)
    with pytest.raises(LeafscoutError, match="do not fit"):
        painted_detector(vetoing(4))


def test_a_harmless_class_is_named_and_raises_no_alarm(tmp_path):
    write_painted(tmp_path / "spray residue", VIOLET, 6)
    model = teach(tmp_path, harmless=["Spray-Residue"]).model
    assert answers(model, VIOLET, BROWN, GREEN, BLUE) == [("healthy", "spray_residue"), *OLD_ANSWERS]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Tomato___healthy", ("healthy", "healthy")), ("mildew", ("diseased", "mildew"))],
)
def test_whole_frames_teach_by_the_patches_that_the_detector_examines(tmp_path, name, expected):
    write_painted(tmp_path / name, OCHRE, 4, paint_frame)
    assert answers(painted_model(), OCHRE, draw=paint_frame) == [("diseased", "blight")]
    model = teach(tmp_path).model
    assert answers(model, OCHRE, BROWN, GREEN, draw=paint_frame) == [expected, *OLD_ANSWERS[:2]]


def test_a_misfiled_diseased_leaf_does_not_silence_its_disease(tmp_path):
    write_painted(tmp_path / "healthy", GREEN, 5)
    write_painted(tmp_path / "healthy", BROWN, 1, first_seed=5)
    learned = teach(tmp_path)
    assert learned.estimate.kept.value == 1
    assert answers(learned.model, BROWN, GREEN, BLUE) == OLD_ANSWERS


def test_things_that_are_not_leaves_add_no_label(tmp_path):
    write_painted(tmp_path / "no_leaf", VIOLET, 4)
    model = teach(tmp_path).model
    assert model.manifest.labels == ("blight", "healthy")
    assert answers(model, VIOLET) == [("no_leaf", None)]


def test_learning_again_keeps_what_was_learned(tmp_path):
    write_painted(tmp_path / "first" / "mildew", VIOLET, 6)
    write_painted(tmp_path / "second" / "scorch", (210, 40, 115), 6)
    model = teach(tmp_path / "second", teach(tmp_path / "first").model).model
    assert answers(model, VIOLET, (210, 40, 115)) == [("diseased", "mildew"), ("diseased", "scorch")]
    assert len(model.manifest.figures["learned"]) == 2


def test_photographs_that_were_filed_wrongly_can_be_taught_again(tmp_path):
    write_painted(tmp_path / "mildew", VIOLET, 6)
    wrong = teach(tmp_path).model
    (tmp_path / "mildew").rename(tmp_path / "healthy")
    right = teach(tmp_path, wrong).model
    assert answers(right, VIOLET) == [("healthy", "healthy")]
    assert len(read_memory(right)) <= len(read_memory(wrong))


def test_the_estimate_is_held_out(tmp_path):
    write_painted(tmp_path / "odd", VIOLET, 3)
    write_painted(tmp_path / "odd", (50, 200, 200), 1, first_seed=3)
    learned = teach(tmp_path)
    assert answers(learned.model, (50, 200, 200)) == [("diseased", "odd")]
    assert learned.estimate.classes[0].after.hits == 3


def test_one_photograph_and_its_copy_teach_but_give_no_estimate(tmp_path):
    write_painted(tmp_path / "mildew", VIOLET, 1)
    (tmp_path / "mildew" / "copy.png").write_bytes((tmp_path / "mildew" / "000.png").read_bytes())
    learned = teach(tmp_path)
    assert (learned.estimate.classes[0].photographs, learned.estimate.classes[0].after.total) == (1, 0)
    assert answers(learned.model, VIOLET) == [("diseased", "mildew")]


def test_healthy_frames_with_no_false_alarm_change_no_prototype(tmp_path):
    write_painted(tmp_path / "healthy", GREEN, 2, paint_frame)
    assert len(teach(tmp_path).model.prototypes.classes) == 4


def test_unusable_and_stray_files_are_passed_over(tmp_path, caplog):
    write_painted(tmp_path / "mildew" / "row 3", VIOLET, 3)
    write_painted(tmp_path / "mildew", (0, 0, 0), 1, lambda *_: np.zeros((96, 96, 3), np.uint8))
    write_painted(tmp_path / ".thumbnails", GREEN, 1)
    (tmp_path / "mildew" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "mildew" / "notes.txt").write_text("row 3")
    learned = teach(tmp_path)
    assert (learned.unusable, [one.photographs for one in learned.estimate.classes]) == (2, [3])
    assert "cut.jpg" in caplog.text
    assert "dark" in caplog.text


@pytest.mark.parametrize(
    ("subfolders", "harmless", "message"),
    [
        ([], [], "no subfolder with pictures"),
        (["."], [], "no subfolder with pictures"),
        (["test/mildew"], [], "no labelled pictures for training"),
        (["mildew", "scorch"], [], "one picture in two classes"),
        (["mildew"], ["mildwe"], "neither a subfolder nor a label"),
        (["healthy leaves"], [], "would be learned as a disease"),
        (["blight"], ["blight"], "every label would be harmless"),
    ],
)
def test_a_folder_that_would_teach_the_wrong_thing_is_refused(tmp_path, subfolders, harmless, message):
    for name in subfolders:
        write_painted(tmp_path / name, VIOLET, 2)
    with pytest.raises(LeafscoutError, match=message):
        teach(tmp_path, harmless=harmless)


def test_a_new_class_in_which_the_scout_sees_nothing_is_refused(tmp_path):
    write_painted(tmp_path / "wilt", GREEN, 2, paint_frame)
    with pytest.raises(LeafscoutError, match="take them from closer"):
        teach(tmp_path)


def test_a_model_without_a_memory_is_refused(tmp_path):
    write_painted(tmp_path / "mildew", VIOLET, 2)
    model = painted_model()
    with pytest.raises(LeafscoutError, match="has no memory"):
        teach(tmp_path, replace(model, parts={"head.fp32.onnx": model.parts["head.fp32.onnx"]}))
