"""Decides what a new model calls things, and what it says of its origin."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import valid_text
from leafscout.inference.model import Manifest, Thresholds
from leafscout_network.hybrid import Architecture
from leafscout_training.corpus.entries import RESERVED_LABELS, Entry, labels_in
from leafscout_training.recipe import Recipe

_HEALTHY = re.compile(r"(?<![^_])(?<!not_)(?<!non_)(?<!un_)healthy(?![^_])")
"""Matches `potato_healthy`, and neither `unhealthy` nor `not_healthy`."""


def inherit(recipe: Recipe, old: Manifest) -> Recipe:
    """Return the recipe with what a fine-tuned model takes over from its starting point."""
    architecture = Architecture(**old.architecture)
    architecture = dataclasses.replace(architecture, without=tuple(architecture.without))
    if "architecture" in recipe.model_fields_set and recipe.architecture != architecture:
        raise LeafscoutError(
            f"the recipe's [architecture] is not {old.name}'s: remove it, or leave out --from"
        )
    kept = {key: getattr(old, key) for key in ("licence", "leaf_px") if key not in recipe.model_fields_set}
    return recipe.model_copy(update={"architecture": architecture, **kept})


def plan_manifest(recipe: Recipe, entries: Sequence[Entry], old: Manifest | None) -> Manifest:
    """Return the new model's manifest, or say why the photographs cannot teach its labels."""
    labels = _labels(recipe, entries, old.labels if old else ())
    harmless = {label for label in labels if _HEALTHY.search(label)}
    harmless |= set(old.labels) - set(old.problems) if old else set()
    if "harmless" in recipe.model_fields_set:
        if unknown := [label for label in recipe.harmless if label not in labels]:
            raise LeafscoutError(f"{unknown[0]!r} cannot be harmless: the labels are {', '.join(labels)}")
        harmless |= set(recipe.harmless)
    if not (problems := tuple(label for label in labels if label not in harmless)):
        raise LeafscoutError("every label is harmless, so there is nothing to find: add a diseased class")
    credits = [source.credit or valid_text(source.path.name) for source in recipe.sources]
    return Manifest(
        valid_text(recipe.name),
        labels,
        problems,
        recipe.architecture.patch_px,
        recipe.leaf_px,
        old.thresholds if old else Thresholds(),
        recipe.licence,
        tuple(dict.fromkeys([*(old.trained_on if old else ()), *credits])),
        _inherited_range(old),
        dataclasses.asdict(recipe.architecture),
        recipe.glance_px,
    )


def _inherited_range(old: Manifest | None) -> dict[str, Any]:
    """Keep the starting model's working range, for photographs that are too few to measure a new one."""
    if old and old.measured_range_px:
        return {"working_range": {"leaf_px": old.measured_range_px, "measured_on": old.name}}
    return {}


def _labels(recipe: Recipe, entries: Sequence[Entry], known: Sequence[str]) -> tuple[str, ...]:
    used = labels_in([entry for entry in entries if entry.photo.split != "test"])
    labels = recipe.labels or tuple(used)
    if reserved := [label for label in labels if label in RESERVED_LABELS]:
        raise LeafscoutError(f"{reserved[0]!r} is built in: remove it from the recipe's `labels`")
    if unlisted := [label for label in used if label not in labels]:
        raise LeafscoutError(
            f"the label {unlisted[0]!r} is not in the recipe's `labels`: add it, or `rename` it"
        )
    if not used:
        raise LeafscoutError("no photograph has a label: put each in a folder that is named for its class")
    if len(labels) < 2:
        raise LeafscoutError(
            f"there is only the class {labels[0]!r}: add another, or use `leafscout learn` for one"
        )
    taught = labels_in([entry for entry in entries if entry.photo.split == "train"])
    if untaught := [label for label in labels if label not in taught and label not in known]:
        raise LeafscoutError(f"no training photograph shows {untaught[0]!r}: add some, or remove the class")
    return labels
