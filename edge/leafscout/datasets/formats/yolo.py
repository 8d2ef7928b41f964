"""YOLO: a text file for each picture, and the classes' names in `data.yaml` or `classes.txt`."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.core.terminal import printable
from leafscout.datasets.formats.boxes import Annotations, leaf_around, number
from leafscout.datasets.layout import Layout, left_out, read_text, split_named
from leafscout.datasets.photos import Leaf, Split

_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")


@dataclass(frozen=True)
class _Description:
    names: dict[int, str]
    splits: dict[tuple[str, ...], Split] = field(default_factory=dict)
    """By the ends of their folders' paths."""
    has_keypoints: bool = False


def read_yolo(layout: Layout) -> Annotations:
    """Read boxes and polygons, from `labels` folders or from beside the pictures."""
    found, texts = Annotations(), {text.with_suffix(""): text for text in layout.files(".txt")}
    apart = {picture: text for picture in layout.pictures if (text := texts.get(_in_labels(picture)))}
    paired = {picture: text for picture in layout.pictures if (text := texts.get(picture.with_suffix("")))}
    if not (apart or paired):
        return found
    described = _descriptions(layout)
    for picture, text in (paired | apart).items():
        description = next(
            (described[folder] for folder in text.absolute().parents if folder in described), None
        )
        if description is None and picture in apart:
            raise LeafscoutError(
                f"{printable(layout.root)} has YOLO labels but no names: add its data.yaml or classes.txt"
            )
        if description is None:  # A note beside a picture.
            continue
        try:
            found.leaves[picture] = _read_leaves(text, description)
        except (LeafscoutError, OSError) as error:
            left_out(picture, error)
            found.damaged.add(picture)
        for ending, split in description.splits.items():
            if picture.parent.parts[-len(ending) :] == ending:
                found.splits[picture] = split
    return found


def _in_labels(picture: Path) -> Path:
    parts = list(picture.with_suffix("").parts)
    for place in reversed(range(len(parts) - 1)):
        if parts[place].lower() == "images":
            return Path(*parts[:place], "Labels" if parts[place][0] == "I" else "labels", *parts[place + 1 :])
    return Path()


def _descriptions(layout: Layout) -> dict[Path, _Description]:
    """Return what holds below each folder. One split's folder finds its set's description above it."""
    described: dict[Path, _Description] = {}
    for path in layout.files(".txt", ".names", ".labels"):
        if path.name.lower() in _NAME_LISTS:
            names = enumerate(filter(str.strip, read_text(path).splitlines()))
            described[path.absolute().parent] = _Description(
                {index: label_for(name) for index, name in names}
            )
    above = layout.root.absolute().parent.glob("*.y*ml") if split_named(layout.root.absolute().name) else ()
    for path in sorted((*above, *layout.files(".yaml", ".yml")), key=lambda path: path.stem == "data"):
        if "names" in (text := read_text(path)) and (description := _read_yaml(path, text)):
            described[path.absolute().parent] = description
    return described


def _read_yaml(path: Path, text: str) -> _Description | None:
    try:
        fields: Any = yaml.load(text, yaml.BaseLoader)  # All values stay text: a class may be called `no`.
        if not isinstance(fields, dict) or "names" not in fields:
            return None
        names = fields["names"]
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        labels = {int(index): label_for(name) for index, name in numbered}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise LeafscoutError(
            f"cannot read the `names` in {printable(path)}: write them as `names: [healthy, late_blight]`"
        ) from error
    folders = [
        (tuple(part for part in PureWindowsPath(folder).parts if part not in ("..", "\\")), split)
        for key, value in fields.items()
        if (split := split_named(key))
        for folder in (value if isinstance(value, list) else [value])
        if isinstance(folder, str) and folder
    ]
    # A folder that serves as both `train` and `val` is no split.
    splits = {end: split for end, split in folders if [other for other, _ in folders].count(end) == 1}
    return _Description(labels, splits, has_keypoints=bool(fields.get("kpt_shape")))


def _read_leaves(text: Path, description: _Description) -> list[Leaf]:
    leaves = []
    for place, line in enumerate(read_text(text).splitlines(), 1):
        try:
            leaves += _read_line(line, description) if line.strip() else []
        except ValueError as error:
            raise LeafscoutError(
                f"line {place} of {text} is not a class from 0 to {len(description.names) - 1} "
                "and a box or polygon in shares from 0 to 1"
            ) from error
    return leaves


def _read_line(line: str, description: _Description) -> list[Leaf]:
    # A comma is the decimal mark unless the line has points, or no spaces to part its numbers.
    commas_part = "." in line or len(line.split()) == 1
    index, *values = map(number, (line.replace(",", " ") if commas_part else line).split())
    if description.has_keypoints:
        values = values[:4]
    if index not in description.names or len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError(line)
    label = description.names[int(index)]
    if len(values) > 5:
        return leaf_around(label, values[::2], values[1::2])
    x, y, width, height = values[:4]  # A fifth value is a detector's confidence.
    return leaf_around(label, (x - width / 2, x + width / 2), (y - height / 2, y + height / 2))
