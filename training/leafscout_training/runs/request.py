"""From the command line and a recipe file to one complete recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.core.settings_file import read_file
from leafscout_training.recipe import Recipe, Schedule, Source


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    output: Path
    sets: Sequence[Path] = ()
    recipe_file: Path | None = None
    root: Path | None = None
    """Of the recipe's relative paths. By default, the recipe's own folder."""
    start: Path | None = None
    """The model file to fine-tune."""
    run_folder: Path | None = None
    steps: int | None = None
    harmless: Sequence[str] = ()

    @property
    def folder(self) -> Path:
        """Where the run keeps its state."""
        return self.run_folder or self.output.with_name(f"{self.output.name.removesuffix('.leafscout')}.run")

    def recipe(self) -> Recipe:
        """Read the file, if there is one, and apply the options. Names become labels, and paths absolute."""
        recipe = _read(self.recipe_file) if self.recipe_file else Recipe()
        root = self.root or (self.recipe_file.parent if self.recipe_file else Path())
        sources = [_tidied(source, root) for source in recipe.sources]
        named = {source.path for source in sources}
        sources += [
            Source(path=path) for path in dict.fromkeys(map(Path.resolve, self.sets)) if path not in named
        ]
        if not sources:
            raise LeafscoutError("name a folder of photographs, or a --recipe that has [[sources]]")
        names = {source.path.name for source in sources}
        for key, table in recipe.mining_tables.items():
            if unknown := sorted(table.shares.keys() - names):
                raise LeafscoutError(f"{key}.shares names {unknown[0]!r}, which is no source's folder")
        changes: dict[str, object] = {"sources": tuple(sources), "labels": _labels(recipe.labels)}
        if "name" not in recipe.model_fields_set:
            changes["name"] = self.output.stem
        if self.harmless or "harmless" in recipe.model_fields_set:
            given = recipe.harmless if "harmless" in recipe.model_fields_set else ()
            changes["harmless"] = _labels([*given, *self.harmless])
        changes |= _with_steps(recipe, self.steps) if self.steps else {}
        return recipe.model_copy(update=changes)


def _read(path: Path, extending: tuple[Path, ...] = ()) -> Recipe:
    if path.resolve() in extending:
        raise LeafscoutError(f"{path} extends itself, perhaps through other recipes: remove one `extends`")
    recipe = read_file(path, Recipe)
    own = {key: getattr(recipe, key) for key in recipe.model_fields_set - {"extends"}}
    for key, parts in recipe.part_tables.items():
        own[key] = parts.model_copy(update={"boxes": path.parent / parts.boxes})
    base = _read(path.parent / recipe.extends, (*extending, path.resolve())) if recipe.extends else Recipe()
    return base.model_copy(update=own)


def _with_steps(table: BaseModel, steps: int) -> dict[str, Schedule]:
    """Return a table's schedules, and theirs in turn, with this many steps."""
    return {
        key: value.model_copy(update={"steps": steps, **_with_steps(value, steps)})
        for key, value in table
        if isinstance(value, Schedule)
    }


def _labels(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(label_for, names)))


def _tidied(source: Source, root: Path) -> Source:
    changes = {
        "path": (root / source.path.expanduser()).resolve(),
        "label": source.label and label_for(source.label),
        "rename": {label_for(old): label_for(new) for old, new in source.rename.items()},
    }
    return source.model_copy(update=changes)
