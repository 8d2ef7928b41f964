"""The batches that the networks learn from, and the stages that they go through."""

from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest

from testkit.media import write_picture
from testkit.needs import need_module
from testkit.sets import class_folders

torch = need_module("torch")

from leafscout.inference.levels import CELL_PX  # noqa: E402
from leafscout.inference.model import Manifest, Thresholds  # noqa: E402
from leafscout.sources.pictures import load_picture  # noqa: E402
from leafscout_network.hybrid import Architecture, Hybrid  # noqa: E402
from leafscout_training.augmentation.bank import Bank  # noqa: E402
from leafscout_training.augmentation.lesions import discoloured, graft_lesions  # noqa: E402
from leafscout_training.augmentation.scenes import draw_scenes  # noqa: E402
from leafscout_training.augmentation.subjects import Framing, Subjects  # noqa: E402
from leafscout_training.corpus.entries import allowed_classes, labels_in, read_corpus, with_parts  # noqa: E402
from leafscout_training.fitting.classifier import label_loss  # noqa: E402
from leafscout_training.fitting.loop import Run  # noqa: E402
from leafscout_training.fitting.stages import train_stages  # noqa: E402
from leafscout_training.recipe import Augmentation, Parts, Recipe, Source  # noqa: E402

CPU = torch.device("cpu")
TINY = Architecture(backbone="test_vit", patch_px=32, blocks=1)


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    class_folders(root, 6)
    return read_corpus([Source(path=root)], root)


@pytest.fixture(scope="module")
def manifest(entries):
    labels = tuple(labels_in(entries))
    problems = tuple(label for label in labels if label != "healthy")
    return Manifest("tiny", labels, problems, 32, 120, Thresholds(), architecture=asdict(TINY))


def test_an_unturned_view_is_the_picture_and_beyond_it_lies_its_mirror(entries, tmp_path):
    picture = torch.tensor(load_picture(entries[0].photo.path)).permute(2, 0, 1) / 255
    centres, axes = torch.tensor([[48.0, 48], [144, 48]]), torch.eye(2).repeat(2, 1, 1) * 48
    views, inside = Bank(entries, tmp_path, CPU).warp(torch.tensor([0, 0]), centres, axes, 96)
    assert torch.allclose(views[:, :3], torch.stack([picture, picture.flip(2)]), atol=1e-3)
    assert inside[0].all() and not inside[1].any()


def test_every_diseased_cell_points_at_the_leaf_around_it(entries, manifest, tmp_path):
    torch.manual_seed(0)
    scenes = draw_scenes(Subjects(entries, Bank(entries, tmp_path, CPU), manifest), Augmentation(), 6)
    assert set(scenes.lesion.unique().tolist()) == {-1, 0, 1}
    assert scenes.lesion.shape[2] * CELL_PX == scenes.pixels.shape[2]
    diseased = scenes.lesion[:, 0] == 1
    left, top, right, bottom = (side[diseased] for side in scenes.reach_px.unbind(1))
    assert torch.allclose(left + right, top + bottom)
    assert torch.allclose(left + right, scenes.leaf_px[:, 0][diseased], rtol=0.2)
    assert (scenes.plant[:, 0][diseased] == 1).all()


def test_a_clean_view_is_called_diseased_only_if_lesions_were_grafted_on_it(manifest, tmp_path):
    leaf = cv2.circle(np.full((96, 96, 3), 150, np.uint8), (48, 48), 40, (70, 130, 50), -1)
    for centre in ((36, 40), (60, 52)):
        cv2.circle(leaf, centre, 8, (130, 85, 30), -1)
    write_picture(tmp_path / "lab" / "train" / manifest.problems[0] / "1.png", leaf)
    plain = read_corpus([Source(path="lab", kind="plain")], tmp_path)
    subjects = Subjects(plain, Bank(plain, tmp_path, CPU), manifest)
    torch.manual_seed(0)
    before = torch.tensor([0.2, 0.5, 0.15]).view(1, 3, 1, 1).repeat(12, 1, 64, 64)
    before[..., :12], before[0] = 0.9, 0.5
    views, marked = before.clone(), torch.arange(12) < 10
    taken = graft_lesions(views, marked, subjects)
    assert taken[1:10].any() and not taken[[0, 10, 11]].any()
    assert torch.equal((views != before).flatten(1).any(1), taken)
    assert torch.equal(views[..., :12], before[..., :12]), "only foliage takes a lesion"
    assert (discoloured(views[taken])[..., 12:].amax((1, 2, 3)) > 0.5).all()


def test_a_marked_box_has_its_own_label_and_its_tables_share(entries, manifest, tmp_path):
    name = "/".join(next(e for e in entries if e.photo.label != "healthy").photo.path.parts[-2:])
    (tmp_path / "a.csv").write_text(f"file,x0,y0,x1,y1,label\n{name},0,0,.5,.5,Healthy\n{name},.5,.5,1,1,\n")
    marked = with_parts(entries, Parts(boxes=tmp_path / "a.csv", share=3))
    subjects = Subjects(marked, Bank(marked, tmp_path, CPU), manifest)
    own = subjects.framing == Framing.MARKED
    assert subjects.weight[own].tolist() == [1.5, 1.5]
    answers = [set(row.nonzero()[:, 0].tolist()) for row in subjects.allowed[own]]
    assert answers == [allowed_classes(label, manifest) for label in ("healthy", "no_leaf")]


def test_a_glance_teaches_the_weights_of_the_full_view(manifest):
    features = Hybrid(manifest).classifier.features
    features.resized(16)(torch.rand(2, 3, 16, 16) * 255)[0].square().sum().backward()
    assert features.backbone.blocks[0].mlp.fc1.weight.grad.any()
    assert features(torch.rand(2, 3, 32, 32))[1].shape[2:] == (2, 2)


def test_a_blend_lies_between_the_start_and_the_trained_classifier(entries, manifest, tmp_path):
    none, mining = {"steps": 0}, {"steps": 2, "batch": 2, "blend": 0.25}
    recipe = Recipe(architecture=TINY, pretrained=False, classifier=none, scout=none, mining=mining)
    model = Hybrid(manifest)
    before = model.classifier.prototypes.detach().clone()
    train_stages(Run(tmp_path, CPU), model, recipe, entries)
    trained = torch.load(tmp_path / "mining.state")["weights"]["learner.prototypes"]
    assert not torch.allclose(before, trained)
    assert torch.allclose(model.classifier.prototypes, before.lerp(trained, 0.25), atol=1e-7)


def test_an_unnamed_disease_accepts_any_disease_and_nothing_else(manifest):
    classes = range(len(manifest.labels) + 2)
    allowed = torch.tensor([[number in allowed_classes("any_disease", manifest) for number in classes]])
    sure_of = (torch.eye(len(classes)) * 8).log_softmax(1)
    assert [bool(label_loss(row[None], allowed) < 0.5) for row in sure_of] == allowed[0].tolist()
    assert allowed.sum() == len(manifest.problems) + 1


def test_every_phase_learns_through_all_stages_and_a_finished_run_is_not_repeated(
    entries, manifest, tmp_path
):
    short = {"steps": 3, "batch": 2, "frozen": 0, "weight_decay": 0}
    teacher = {"backbone": "test_vit2", "patch_px": 96, "student": short, "polish": short, **short}
    scout = {"rounds": 2, **short}
    recipe = Recipe(
        architecture=TINY,
        pretrained=False,
        classifier=short,
        teacher=teacher,
        scout=scout,
        mining=short,
        polish={"keep_names": True, **short},
        scout_alone=short,
    )

    def trained():
        torch.manual_seed(0)
        model = Hybrid(replace(manifest, glance_px=16))
        before = {name: weight.clone() for name, weight in model.named_parameters()}
        train_stages(Run(tmp_path, CPU), model, recipe, entries, manifest.problems)
        return before, dict(model.named_parameters())

    before, after = trained()
    assert [
        name for name in before if torch.equal(before[name], after[name]) and "shares" not in name
    ] == [], "only the leaf masks, which need plain photographs, have nothing to learn from"
    written = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*.state")}
    assert len(written) == 9
    assert all(torch.equal(weight, after[name]) for name, weight in trained()[1].items())
    assert {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*.state")} == written
