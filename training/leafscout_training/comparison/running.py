"""Trains, tests and times one system at a time."""

import statistics
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from leafscout.core.errors import LeafscoutError
from leafscout.datasets.splits import cross_validation
from leafscout_training.comparison.pictures import converted
from leafscout_training.comparison.study import Budget, System, Trial, digest, spaced
from leafscout_training.comparison.table import Design, Row, Score, Timing
from leafscout_training.corpus.entries import Entry

_TIMED, _WARM_UP = 30, 3
_TIMING_SAMPLE = 400


@dataclass(frozen=True)
class Comparison:
    """The pictures, and what every system may spend on them."""

    entries: Sequence[Entry]
    folder: Path
    budget: Budget
    pictures: str = "colour"
    folds: int | None = None
    seeds: int = 1

    @cached_property
    def design(self) -> Design:
        """Describe the pictures, and refuse them if they cannot be compared on."""
        labels = tuple(sorted({str(entry.photo.label) for entry in self.entries}))
        for entries in self._splits:
            taught = {entry.photo.label for entry in entries if entry.photo.split == "train"}
            if len(taught) < 2 or len({entry.photo.split for entry in entries}) < 3:
                raise LeafscoutError(
                    "too few pictures: a comparison needs two classes to train on, and pictures "
                    "to validate and test on" + (" in each of the --folds" if self.folds else "")
                )
        sets: dict[str, Counter[str]] = {entry.source.path.name: Counter() for entry in self.entries}
        for entry in self._splits[0]:
            sets[entry.source.path.name][str(entry.photo.split)] += 1
        facts = [
            sorted((e.source.path.name, e.photo.path.stem, e.photo.label, e.photo.split) for e in entries)
            for entries in self._splits
        ]
        counts = {name: dict(splits) for name, splits in sets.items()}
        return Design(sets=counts, labels=labels, folds=self.folds, digest=digest(facts))

    def measure(self, name: str, system: System) -> Row:
        """Train and test a system, once for each seed and fold."""
        started, cache = time.monotonic(), self.folder / "work"
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        hits = {column: np.zeros((self.seeds, len(self._splits)), int) for column in self.design.sets}
        totals: Counter[str] = Counter()
        for fold, split in enumerate(self._splits):
            entries = tuple(converted(split, self.pictures, cache))
            columns = np.array([entry.source.path.name for entry in entries if entry.photo.split == "test"])
            totals.update(columns.tolist())
            for seed in range(self.seeds):
                folder = cache / f"{self.pictures}-fold{fold}-seed{seed}-{digest(self.budget)}"
                trial = Trial(entries, self.design.labels, self.budget, seed, device, cache, folder)
                trained = system.train(trial)
                shares = trained.predict(trial.paths("test"))
                right = (shares.argmax(1) == trial.answers("test")) & (shares.max(1) > 0)
                for column, counts in hits.items():
                    counts[seed, fold] = right[columns == column].sum()
        return Row(
            system=name,
            pictures=self.pictures,
            scores={
                column: Score(total=total, hits=hits[column].tolist()) for column, total in totals.items()
            },
            size_bytes=trained.size_bytes,
            training=trained.training,
            pretrained=trained.pretrained,
            device=torch.cuda.get_device_name() if device.type == "cuda" else "CPU",
            seconds=round(time.monotonic() - started, 1),
        )

    def time(self, system: System) -> Timing:
        """Time one test picture at a time on the CPU. A network's time does not depend on its weights,
        so it keeps random ones; an estimator is fitted to a sample."""
        by_split = {
            split: [entry for entry in self._splits[0] if entry.photo.split == split]
            for split in ("train", "val", "test")
        }
        sample = (*spaced(by_split["train"], _TIMING_SAMPLE), *spaced(by_split["val"], _WARM_UP))
        paths = [entry.photo.path for entry in spaced(by_split["test"], _TIMED)]
        budget = replace(self.budget, steps=0, pretrained=False)
        with TemporaryDirectory() as name:
            folder = Path(name)
            trained = system.train(
                Trial(sample, self.design.labels, budget, 0, torch.device("cpu"), folder, folder)
            )
            seconds = []
            for path in paths[:1] * _WARM_UP + paths:
                started = time.perf_counter()
                trained.predict([path])
                seconds.append(time.perf_counter() - started)
        return Timing(
            milliseconds=1000 * statistics.median(seconds[_WARM_UP:]), threads=torch.get_num_threads()
        )

    @cached_property
    def _splits(self) -> list[Sequence[Entry]]:
        if not self.folds:
            return [self.entries]
        return [
            [replace(entry, photo=photo) for entry, photo in zip(self.entries, photos, strict=True)]
            for photos in cross_validation([entry.photo for entry in self.entries], self.folds)
        ]
