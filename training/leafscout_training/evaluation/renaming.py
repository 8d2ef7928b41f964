"""From a set's own class names to a model's labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL, label_for
from leafscout.core.terminal import printable
from leafscout.datasets.photos import Photo


def read_renames(pairs: Sequence[str], in_sets: Collection[str], in_model: Collection[str]) -> dict[str, str]:
    """Read pairs such as "Tomato blight=late_blight". A name that is nowhere is taken for a typing error."""
    renames = {}
    for pair in pairs:
        old, equals, new = pair.rpartition("=")
        if not equals:
            raise LeafscoutError(printable(f"--map {pair} names no label: write it as CLASS=LABEL"))
        for name, known, whose in ((old, in_sets, "sets"), (new, {*in_model, NO_LEAF_LABEL}, "model")):
            if label_for(name) not in known:
                choices = ", ".join(sorted(known))
                raise LeafscoutError(
                    printable(f"'{name}' is not a class of the {whose}: choose from {choices}")
                )
        renames[label_for(old)] = label_for(new)
    return renames


def renamed(photo: Photo, renames: Mapping[str, str]) -> Photo:
    """Return a photograph under the new names. If its boxes now agree, their label becomes its own."""
    leaves = tuple(replace(leaf, label=renames.get(leaf.label, leaf.label)) for leaf in photo.leaves)
    if photo.label:
        return replace(photo, label=renames.get(photo.label, photo.label), leaves=leaves)
    agreed = len({leaf.label for leaf in leaves}) == 1
    return replace(photo, label=leaves[0].label if agreed else None, leaves=leaves)
