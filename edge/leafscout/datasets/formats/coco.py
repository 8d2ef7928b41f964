"""COCO: one JSON file for a set, or one for each split."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leafscout.core.errors import LeafscoutError, PictureError
from leafscout.core.labels import label_for
from leafscout.core.terminal import printable
from leafscout.datasets.formats.boxes import Annotations, from_pixels
from leafscout.datasets.layout import Layout, left_out, split_of_file


def read_coco(layout: Layout) -> Annotations:
    """Read each object's box, or else the box around its polygons."""
    found = Annotations()
    for path in layout.files(".json"):
        if b'"images"' not in (content := path.read_bytes()):
            continue
        try:
            document = json.loads(content)
            if "categories" in document:
                _read_document(document, path, layout, found)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise LeafscoutError(printable(f"{path} is not a COCO file ({why}): export it again")) from error
    return found


def _read_document(document: dict[str, Any], path: Path, layout: Layout, found: Annotations) -> None:
    names = {category["id"]: category.get("name") for category in document["categories"]}
    objects = defaultdict(list)
    for entry in document.get("annotations", ()):
        objects[entry["image_id"]].append(entry)
    for image in document["images"]:
        if not (picture := layout.find(image["file_name"], path)):
            left_out(image["file_name"], f"{path} names it, but it is not in {layout.root}")
            continue
        if split := split_of_file(path):
            found.splits[picture] = split
        try:
            boxes = [(_label(names, o["category_id"], path), *_points(o)) for o in objects[image["id"]]]
            size_wh = float(image.get("width") or 0), float(image.get("height") or 0)
            found.leaves[picture] = from_pixels(picture, size_wh, boxes)
        except (KeyError, TypeError, ValueError, PictureError) as error:
            why = f"in {path}, one of its objects has no known category or no box inside the picture"
            left_out(picture, error if isinstance(error, PictureError) else why)
            found.damaged.add(picture)


def _label(names: dict[Any, Any], category: Any, path: Path) -> str:
    if names[category] is None or not str(names[category]).strip():
        raise LeafscoutError(printable(f"category {category} of {path} has no name: give it one"))
    return label_for(str(names[category]))


def _points(entry: dict[str, Any]) -> tuple[Sequence[float], Sequence[float]]:
    if entry.get("bbox"):
        x, y, width, height = map(float, entry["bbox"])
        return (x, x + width), (y, y + height)
    values = [float(value) for polygon in entry["segmentation"] for value in polygon]
    return values[::2], values[1::2]
