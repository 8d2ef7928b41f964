"""Pascal VOC, in which PlantDoc comes: an XML file for each picture."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.datasets.formats.boxes import Annotations, from_pixels, number
from leafscout.datasets.layout import Layout, left_out
from leafscout.datasets.photos import Leaf


def read_voc(layout: Layout) -> Annotations:
    """Pair files by their own names first, since the name inside one is often out of date."""
    found = Annotations()
    for path in layout.files(".xml"):
        picture = None
        with suppress(LeafscoutError):  # Two pictures of one stem: the name inside decides.
            picture = layout.find(path.name, path)
        try:
            root = ElementTree.parse(path).getroot()
            if root.tag != "annotation":
                continue
            if not (picture := picture or layout.find(root.findtext("filename", ""), path)):
                raise LeafscoutError("its picture is missing")
            found.leaves[picture] = _read_leaves(root, picture)
        except (ElementTree.ParseError, LeafscoutError, LookupError, OSError, ValueError) as error:
            left_out(path, error)
            found.damaged.update([picture] if picture else [])
    return found


def _read_leaves(root: ElementTree.Element, picture: Path) -> list[Leaf]:
    boxes = []
    for entry in root.findall("object"):
        texts = [entry.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
        if not all(texts):
            raise ValueError("an object has no whole `bndbox`")
        edges = [number(str(text)) for text in texts]
        boxes.append((label_for(entry.findtext("name", "")), edges[::2], edges[1::2]))
    size_wh = number(root.findtext("size/width") or "0"), number(root.findtext("size/height") or "0")
    return from_pixels(picture, size_wh, boxes)
