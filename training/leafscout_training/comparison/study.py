"""What all systems share: the pictures, their split, and the folder where work is kept."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from leafscout.core.arrays import Floats, Image, Ints
from leafscout.core.files import replacing
from leafscout.datasets.photos import Split
from leafscout.sources.pictures import load_picture
from leafscout_training.corpus.entries import Entry

Describe: TypeAlias = Callable[[Sequence[Path]], NDArray[Any]]
"""From pictures to an array with a row for each."""

_Value = TypeVar("_Value")
_CHUNK = 64


@dataclass(frozen=True)
class Budget:
    """How much training each network gets."""

    steps: int
    batch: int
    side_px: int | None = None
    """In place of each network's own picture size."""
    pretrained: bool = True
    frozen: bool = False
    """Backbones do not learn."""
    stand_ins: tuple[tuple[str, str], ...] = ()
    """Pairs of timm names: a backbone, and the one that takes its place."""

    @property
    def steps_from_scratch(self) -> int:
        """For the papers' own networks, and for a head that learns alone."""
        return 3 * self.steps

    def backbone(self, name: str) -> str:
        """Return the timm model to use for `name`."""
        return dict(self.stand_ins).get(name.partition(".")[0], name)


@dataclass(frozen=True)
class Trial:
    """One split of the pictures, and one seed. Trials that share a `cache` list the same pictures."""

    entries: tuple[Entry, ...]
    labels: tuple[str, ...]
    budget: Budget
    seed: int
    device: torch.device
    cache: Path
    folder: Path
    """For this trial's weights and logs."""

    def paths(self, split: Split) -> list[Path]:
        """Return the pictures of a split."""
        return [entry.photo.path for entry in self.entries if entry.photo.split == split]

    def answers(self, split: Split) -> Ints:
        """Return the place in `labels` of each picture's label."""
        return np.array(
            [self.labels.index(str(e.photo.label)) for e in self.entries if e.photo.split == split], int
        )

    def remembered(self, name: str, describe: Describe) -> Describe:
        """Describe every picture once, for all folds, seeds and processes, and look it up from then on."""
        paths = [entry.photo.path for entry in self.entries]
        stored = self.cache / f"{name}-{digest(paths)}.npy"
        with alone_with(stored):
            if not stored.exists():
                _store(stored, paths, describe)
        table, row_of = np.load(stored, mmap_mode="r"), {path: row for row, path in enumerate(paths)}

        def look_up(wanted: Sequence[Path]) -> NDArray[Any]:
            known = all(path in row_of for path in wanted)
            return np.asarray(table[[row_of[path] for path in wanted]]) if known else describe(wanted)

        return look_up


@dataclass(frozen=True)
class Trained:
    """A system that is ready to answer."""

    predict: Callable[[Sequence[Path]], Floats]
    """Pictures x labels. A row of zeros gives no label."""
    size_bytes: int
    training: str
    pretrained: str
    """The name of the weights that it started from, if any."""


class System(Protocol):
    """Anything that can have a row in the table."""

    def train(self, trial: Trial) -> Trained:
        """Learn from the `train` split. The `val` split may choose among settings."""


def chunks(paths: Sequence[Path]) -> Iterator[Sequence[Path]]:
    """Yield as many pictures at a time as a network takes in a batch."""
    return (paths[first : first + _CHUNK] for first in range(0, len(paths), _CHUNK))


def spaced(values: Sequence[_Value], count: int) -> list[_Value]:
    """Return up to `count` values, evenly spaced."""
    return [values[place] for place in np.linspace(0, len(values) - 1, min(count, len(values)), dtype=int)]


def map_pictures(function: Callable[[Image], _Value], paths: Sequence[Path]) -> list[_Value]:
    """Decode each picture and apply `function`, on all cores."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda path: function(load_picture(path)), paths))


def digest(facts: object) -> str:
    """Return a short name that changes when `facts` do."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


@contextmanager
def alone_with(path: Path) -> Iterator[None]:
    """Keep other processes waiting while this one makes `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def _store(stored: Path, paths: Sequence[Path], describe: Describe) -> None:
    sample = describe(paths[:1])
    with replacing(stored) as partial:
        table = np.lib.format.open_memmap(partial, "w+", sample.dtype, (len(paths), *sample.shape[1:]))
        done = 0
        for chunk in chunks(paths):
            table[done : done + len(chunk)] = describe(chunk)
            done += len(chunk)
        table.flush()
