"""CVAT for images: one `annotations.xml` for a set."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.core.terminal import printable
from leafscout.datasets.formats.boxes import Annotations, from_pixels, number
from leafscout.datasets.layout import Layout, left_out, split_named

_AREAS = ("box", "polygon", "ellipse", "mask")


def read_cvat(layout: Layout) -> Annotations:
    """Read the box around each shape that has an area, and a picture's tag if it has just one."""
    found = Annotations()
    for path in layout.files(".xml"):
        if b"<annotations" not in (content := path.read_bytes()):
            continue
        try:
            root = ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            raise LeafscoutError(printable(f"{path} is damaged ({error}): export it again")) from error
        if root.find("track") is not None:
            raise LeafscoutError(f"{printable(path)} holds a video's tracks: export it as CVAT for images")
        for image in root.findall("image"):
            _read_image(image, path, layout, found)
    return found


def _read_image(image: ElementTree.Element, path: Path, layout: Layout, found: Annotations) -> None:
    name, subset = image.get("name", ""), image.get("subset", "")
    # A project keeps each subset's pictures in a folder, which their names leave out.
    if not (picture := layout.find(f"{subset}/{name}" if subset else name, path)):
        left_out(name, f"{path} names it, but it is not in {layout.root}")
        return
    if split := split_named(subset):
        found.splits[picture] = split
    try:
        boxes = [
            (label_for(shape.attrib["label"]), *_points(shape)) for shape in image if shape.tag in _AREAS
        ]
        size_wh = number(image.get("width") or "0"), number(image.get("height") or "0")
        found.leaves[picture] = from_pixels(picture, size_wh, boxes)
        if len(tags := {label_for(tag.attrib["label"]) for tag in image.findall("tag")}) == 1:
            found.labels[picture] = tags.pop()
    except (KeyError, ValueError, LeafscoutError) as error:
        left_out(picture, f"in {path}, a shape lacks {error}" if isinstance(error, KeyError) else error)
        found.damaged.add(picture)


def _points(shape: ElementTree.Element) -> tuple[Sequence[float], Sequence[float]]:
    def numbers(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        values = [float(value) for value in shape.attrib["points"].replace(";", ",").split(",")]
        return values[::2], values[1::2]
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return (x, x + width), (y, y + height)
    turn = math.radians(number(shape.get("rotation") or "0"))
    cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, rx, ry = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
        dx, dy = rx * cos + ry * sin, rx * sin + ry * cos
    return (x - dx, x + dx), (y - dy, y + dy)
