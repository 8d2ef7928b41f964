"""The classes that are taught, and the manifest that has them."""

import difflib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL, label_for
from leafscout.core.terminal import printable
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, Manifest

_log = logging.getLogger(__name__)


def extend_manifest(manifest: Manifest, taught: Iterable[str], harmless_names: Sequence[str]) -> Manifest:
    """Append the new labels, so that the old ones keep their numbers. A new label is a problem by default."""
    added = [label for label in taught if label not in (*manifest.labels, NO_LEAF_LABEL)]
    labels = (*manifest.labels, *added)
    harmless = {own_label(name, manifest) for name in harmless_names}
    if unknown := sorted(harmless - {*labels, NO_LEAF_LABEL}):
        raise LeafscoutError(
            f"--harmless {unknown[0]} is neither a subfolder nor a label: check its spelling"
        )
    harmless.add("healthy")
    for label in added:
        if "healthy" in label.split("_") and label not in harmless:
            raise LeafscoutError(
                f"{label} would be learned as a disease: rename it, or add --harmless {label}"
            )
        for similar in difflib.get_close_matches(label, manifest.labels, 1, 0.8):
            _log.warning("%s becomes a new class: if you meant %s, rename it", label, printable(similar))
    problems = tuple(label for label in (*manifest.problems, *added) if label not in harmless)
    if not problems:
        raise LeafscoutError(
            "every label would be harmless, so nothing could be found: keep one as a problem"
        )
    return replace(manifest, labels=labels, problems=problems)


def class_numbers(manifest: Manifest) -> Mapping[str, int]:
    """Return the class number of each label that can be taught."""
    return {NO_LEAF_LABEL: NO_LEAF} | {label: FIRST_LABEL + i for i, label in enumerate(manifest.labels)}


def own_label(name: str, manifest: Manifest) -> str:
    """Return the model's own spelling of a class's name, if it has one."""
    if name in manifest.labels:
        return name
    label = label_for(name)
    return next((own for own in manifest.labels if label_for(own) == label), label)
