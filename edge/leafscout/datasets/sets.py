"""Reads a set of photographs, in whichever format it came."""

from pathlib import Path

from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.datasets.formats.boxes import Annotations
from leafscout.datasets.formats.coco import read_coco
from leafscout.datasets.formats.cvat import read_cvat
from leafscout.datasets.formats.roboflow import read_class_tables
from leafscout.datasets.formats.voc import read_voc
from leafscout.datasets.formats.yolo import read_yolo
from leafscout.datasets.layout import Layout
from leafscout.datasets.photos import Photo

_UNREAD = {
    '"shapes"': "LabelMe's JSON",
    '"coordinates"': "Create ML's JSON",
    '"rectanglelabels"': "Label Studio's JSON",
    "xmin": "a table of boxes",
}
"""What marks the formats that have no reader."""


def read_set(folder: Path) -> list[Photo]:
    """Return the photographs of class folders, of an export with annotations or of a plain folder.

    They come in name order. One whose annotations are damaged is left out, with a warning.
    """
    if not folder.is_dir():
        remedy = "name the folder that holds the set" if folder.exists() else "check the path"
        raise LeafscoutError(f"{printable(folder)} is not a folder: {remedy}")
    layout, found = Layout(folder), Annotations()
    for read in (read_class_tables, read_cvat, read_voc, read_coco, read_yolo):
        found |= read(layout)
    classes = found.labels if found.labels or found.leaves or found.damaged else layout.classes()
    if not (classes or found.leaves or found.damaged):
        _refuse_unread_annotations(layout)
    splits, groups = found.splits | layout.listed_splits(), layout.groups()
    photos = []
    for path in layout.pictures:
        if path not in found.damaged:
            leaves = tuple(found.leaves.get(path, ()))
            label = leaves[0].label if len({leaf.label for leaf in leaves}) == 1 else classes.get(path)
            photos.append(
                Photo(path, label, leaves, splits.get(path) or layout.split(path), groups.get(path))
            )
    return photos


def _refuse_unread_annotations(layout: Layout) -> None:
    for path in layout.files(".json", ".csv"):
        content = path.read_bytes()
        for mark, kind in _UNREAD.items():
            if mark.encode() in content:
                raise LeafscoutError(
                    f"{printable(path)} is {kind}, which is not read: export the set as COCO, YOLO or VOC"
                )
