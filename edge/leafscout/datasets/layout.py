"""What a set's files and folder names say: which pictures there are, their splits, classes and groups."""

import csv
import io
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import TOMATO_LABELS, label_for
from leafscout.core.terminal import printable
from leafscout.datasets.photos import Split
from leafscout.sources.listing import is_stray, list_pictures, walk

log = logging.getLogger("leafscout.data")

_SPLIT_NAME = re.compile(r"(?i)(train|val|test)(?:ing|id|idation)?[\W_]*(?:\d{4}|set|data|images)?")
_SPLIT_OF: dict[str, Split] = {"train": "train", "val": "val", "test": "test"}
_NO_CLASS = frozenset({"images", "img", "imgs", "jpegimages", "photos", "pictures"})
_ORIGINAL_OF_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}|([0-9a-f-]{36})___.*")
"""Roboflow's augmented copies, and those of PlantVillage, start with the name of their original."""


def split_named(name: str) -> Split | None:
    """Return the split that a folder's name stands for, such as `valid` or `train2017`."""
    match = _SPLIT_NAME.fullmatch(name.strip())
    return _SPLIT_OF[match[1].lower()] if match else None


def split_of_file(path: Path) -> Split | None:
    """Return the split that ends a file's name, as in `instances_val2017.json`."""
    return split_named(re.split(r"[\W_]", path.stem)[-1])


def read_text(path: Path) -> str:
    """Read a text file, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LeafscoutError(f"{printable(path)} is not UTF-8 text: save it as UTF-8") from error


def read_rows(table: Path) -> Iterator[list[str]]:
    """Yield the cells of a table, whether commas, semicolons or tabs part them."""
    text = read_text(table)
    for row in csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count), skipinitialspace=True):
        yield [cell.strip() for cell in row]


def left_out(what: object, why: object) -> None:
    """Tell the user of a file that is not used."""
    log.warning("%s", printable(f"left out {what}: {why}"))


class Layout:
    """The files of one set."""

    def __init__(self, root: Path) -> None:
        self.root, self.pictures = root, list_pictures(root)
        self._files = [path for name in walk(root) if not is_stray((path := root / name).name)]
        self._known = frozenset(self.pictures)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.pictures:
            self._by_stem[path.stem.casefold()].append(path)

    def files(self, *suffixes: str) -> list[Path]:
        """Return the files that end in one of these suffixes, in any case."""
        return [path for path in self._files if path.suffix.lower() in suffixes]

    def folders(self, path: Path) -> tuple[str, ...]:
        """Return the names of the folders between the root and a file."""
        return path.parts[len(self.root.parts) : -1]

    def split(self, path: Path) -> Split | None:
        """Return the split of the innermost folder that names one."""
        return next(filter(None, map(split_named, reversed(self.folders(path)))), None)

    def find(self, name: str, named_in: Path) -> Path | None:
        """Return the picture that a file names, which may give the path that it had on another machine.

        A file in one split's folder never means a picture in another's. Among pictures of one name,
        the folders of `name` and of `named_in` decide.
        """
        written = PurePosixPath(name.strip().replace("\\", "/"))
        if (exact := named_in.parent / written) in self._known:
            return exact
        alike = (
            path for key in (written.name, written.stem) for path in self._by_stem.get(key.casefold(), ())
        )
        own = self.split(named_in)
        candidates = [path for path in dict.fromkeys(alike) if not own or self.split(path) in (own, None)]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        split = own or split_of_file(named_in)

        def fit(path: Path) -> tuple[int, ...]:
            folders = set(self.folders(path))
            named, near = len(folders & set(written.parts)), len(folders & set(self.folders(named_in)))
            spelt = (
                written.name in (path.name, path.stem),
                path.name == written.name,
                path.stem == written.stem,
            )
            return named, self.split(path) == split, near, *spelt, -len(folders)

        best, second = sorted(candidates, key=fit, reverse=True)[:2]
        if fit(best) == fit(second):
            raise LeafscoutError(printable(f"{named_in} may mean {best} or {second}: rename one of them"))
        return best

    def listed_splits(self) -> dict[Path, Split]:
        """Read lists of pictures such as VOC's `ImageSets/Main/val.txt` and YOLO's `train.txt`."""
        splits: dict[Path, Split] = {}
        for path in self.files(".txt"):
            split = split_named(path.stem.removeprefix("autosplit_"))
            if split and path.stem.casefold() not in self._by_stem:
                names = filter(str.strip, read_text(path).splitlines())
                splits |= {picture: split for name in names if (picture := self.find(name, path))}
        return splits

    def classes(self) -> dict[Path, str]:
        """Return the label of each picture's class folder.

        Class folders lie at the depth where known labels do. Without any, they are the first below
        the folders that wrap the whole set.
        """
        label_of = cache(label_for)
        chains = {
            folder: [label_of(n) for n in self.folders(folder / "_") if _may_be_class(n)]
            for folder in {path.parent for path in self.pictures}
        }
        nested = [chain for chain in chains.values() if chain]
        known = Counter(depth for c in nested for depth, label in enumerate(c) if label in TOMATO_LABELS)
        depth = min(known, key=lambda d: (-known[d], d), default=0)
        while not known and nested and all(c[depth + 1 :] and c[depth] == nested[0][depth] for c in nested):
            depth += 1
        return {path: chain[: depth + 1][-1] for path in self.pictures if (chain := chains[path.parent])}

    def groups(self) -> dict[Path, str]:
        """Read `groups.csv`, and put augmented copies with their original."""
        groups = {
            path: match[1] or match[2]
            for path in self.pictures
            if (match := _ORIGINAL_OF_COPY.fullmatch(path.stem))
        }
        for table in (path for path in self.files(".csv") if path.name.lower() == "groups.csv"):
            for name, group in _read_groups(table):
                if picture := self.find(name, table):
                    groups[picture] = " ".join(group.casefold().split())
        return groups


def _may_be_class(name: str) -> bool:
    return not split_named(name) and name.casefold() not in _NO_CLASS


def _read_groups(table: Path) -> list[tuple[str, str]]:
    rows = read_rows(table)
    for row in rows:
        if {"file", "group"} <= set(headings := [cell.lower() for cell in row]):
            file, group = headings.index("file"), headings.index("group")
            return [(r[file], r[group]) for r in rows if len(r) > max(file, group) and r[file] and r[group]]
    raise LeafscoutError(f"{printable(table)} has no columns `file` and `group`: add that line of headings")
