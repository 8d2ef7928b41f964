"""A run's folder belongs to one recipe, one set of photographs and one starting point."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leafscout.core.errors import LeafscoutError
from leafscout.core.files import replacing
from leafscout.core.terminal import printable
from leafscout.inference.model import Model
from leafscout_training.corpus.entries import Entry
from leafscout_training.recipe import Recipe

FORMAT_VERSION = 1
_MOVABLE: dict[str, Any] = {
    "name": True,
    "sources": {"__all__": {"path"}},
    "plant_parts": {"boxes"},
    "leaf_parts": {"boxes"},
}


def claim(folder: Path, recipe: Recipe, entries: Sequence[Entry], start: Model | None) -> None:
    """Record what the folder is for, or refuse it if it holds another run. The sets may have moved since."""
    photos = hashlib.sha256()
    for entry in entries:
        photo, name = entry.photo, entry.photo.path.relative_to(entry.source.path).as_posix()
        photos.update(
            ascii((name, photo.path.stat().st_size, photo.label, photo.leaves, photo.split)).encode()
        )
    wanted = {
        "format": FORMAT_VERSION,
        "recipe": recipe.model_dump(mode="json", exclude=_MOVABLE),
        "photographs": photos.hexdigest(),
        "starting model": start and start.identity,
    }
    record, remedy = folder / "run.json", "delete it to start again, or name another folder with --run"
    if not record.exists():
        with replacing(record) as partial:
            partial.write_text(json.dumps(wanted, indent=1), encoding="utf-8")
    try:
        found = dict(json.loads(record.read_bytes()))
    except (TypeError, ValueError) as error:
        raise LeafscoutError(f"the run in {printable(folder)} is damaged: {remedy}") from error
    if differing := [key for key, value in wanted.items() if found.get(key) != value]:
        raise LeafscoutError(f"{printable(folder)} holds a run that differs in its {differing[0]}: {remedy}")


def drop_decoded_pictures(folder: Path) -> None:
    """Give back the gigabytes that only the training steps need."""
    for path in (*folder.glob("bank-*.npy"), *folder.glob("bank-*.rgba")):
        path.unlink()
