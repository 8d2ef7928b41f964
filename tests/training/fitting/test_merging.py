"""A classifier whose later blocks work on merged tokens."""

import dataclasses

import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.inference.model import Manifest, Thresholds
from testkit.needs import need_module
from testkit.sets import class_folders

torch = need_module("torch")

from leafscout_network.features import TokenMerging  # noqa: E402
from leafscout_network.hybrid import Architecture, Hybrid, load_checkpoint, save_checkpoint  # noqa: E402
from leafscout_training.corpus.entries import labels_in, read_corpus  # noqa: E402
from leafscout_training.fitting.loop import Run  # noqa: E402
from leafscout_training.fitting.stages import train_stages  # noqa: E402
from leafscout_training.recipe import Recipe, Source  # noqa: E402

TINY = Architecture(backbone="test_vit", patch_px=64, blocks=2, scout_backbone="test_resnet")


def merged(folder, architecture=TINY, after=1):
    class_folders(folder / "photos", 4)
    entries = read_corpus([Source(path=folder / "photos")], folder)
    labels = tuple(labels_in(entries))
    problems = tuple(label for label in labels if label != "healthy")
    stored = dataclasses.asdict(architecture)
    model = Hybrid(
        Manifest("tiny", labels, problems, architecture.patch_px, 120, Thresholds(), architecture=stored)
    )
    before = {name: weight.clone() for name, weight in model.classifier.named_parameters()}
    none = {"steps": 0}
    recipe = Recipe(classifier=none, scout=none, merging={"after": after, "steps": 3, "batch": 2})
    train_stages(Run(folder, torch.device("cpu")), model, recipe, entries)
    return before, model.eval()


def test_each_square_of_tokens_is_merged_and_comes_back_to_its_place():
    grid = torch.randn(2, 3, 3, 8).repeat_interleave(2, 1).repeat_interleave(2, 2)
    tokens, prefix, seen = grid.flatten(1, 2), torch.randn(2, 1, 8), []
    found, summary = TokenMerging(8)(tokens, prefix, lambda merged: seen.append(merged.shape) or merged)
    assert seen == [(2, 1 + 9, 8)]
    assert torch.allclose(found, tokens, atol=1e-6) and torch.equal(summary, prefix[:, 0])


def test_only_the_later_blocks_learn_and_the_checkpoint_knows_the_new_shape(tmp_path):
    before, model = merged(tmp_path)
    after = dict(model.classifier.named_parameters())
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert any("blocks.1." in name for name in changed)
    assert not [name for name in changed if "blocks.0." in name or not name.startswith("features.")]
    save_checkpoint(model, tmp_path / "checkpoint")
    pixels = torch.rand(2, 3, 64, 64) * 255
    assert torch.equal(load_checkpoint(tmp_path / "checkpoint").classifier(pixels), model.classifier(pixels))
    assert model.classifier.features(pixels)[1].shape == (2, 3, 4, 4)


@pytest.mark.parametrize(
    ("change", "after", "why"),
    [
        ({}, 2, "has 2 blocks"),
        ({"patch_px": 48}, 1, "3x3 tokens"),
        ({"backbone": "test_resnet", "blocks": None}, 1, "vision transformer"),
    ],
)
def test_what_cannot_be_merged_is_refused_before_any_training(tmp_path, change, after, why):
    with pytest.raises(LeafscoutError, match=why):
        merged(tmp_path, dataclasses.replace(TINY, **change), after)
    assert not list(tmp_path.glob("bank-*"))
