"""Recipes that extend each other."""

from pathlib import Path

import pytest

from leafscout.core.errors import LeafscoutError
from testkit.needs import ROOT, need_module

need_module("torch")
from leafscout_training.runs.request import Request  # noqa: E402


def read(path):
    return Request(Path("out.leafscout"), recipe_file=path).recipe()


def test_the_fast_recipe_is_the_shipped_one_with_one_more_stage():
    shipped, fast = (read(ROOT / f"training/recipes/tomato-{name}.toml") for name in ("refresh", "fast"))
    assert fast.merging and fast.sources
    assert fast.model_copy(update={"merging": None}) == shipped


def test_recipes_that_extend_each_other_are_refused(tmp_path):
    for name, other in ("ab", "bc", "ca"):
        (tmp_path / f"{name}.toml").write_text(f'extends = "{other}.toml"')
    with pytest.raises(LeafscoutError, match=r"a\.toml extends itself"):
        read(tmp_path / "a.toml")
