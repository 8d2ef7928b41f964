"""Roboflow's multi-label export: a `_classes.csv` in each folder, with a column of 0 and 1 for each class."""

from pathlib import Path

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.core.terminal import printable
from leafscout.datasets.formats.boxes import Annotations
from leafscout.datasets.layout import Layout, left_out, read_rows

_MARKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


def read_class_tables(layout: Layout) -> Annotations:
    """Give each picture its one class. Those with several are left out, since no one label is right."""
    found = Annotations()
    for table in layout.files(".csv"):
        if table.name.lower() != "_classes.csv":
            continue
        several = 0
        for name, labels in _read_table(table):
            if not (picture := layout.find(name, table)):
                left_out(name, f"{table} names it, but it is not in {layout.root}")
            elif len(labels) > 1:
                found.damaged.add(picture)
                several += 1
            elif labels:
                found.labels[picture] = labels.pop()
        if several:
            left_out(f"{several} picture(s) of {table}", "each has several classes")
    return found


def _read_table(table: Path) -> list[tuple[str, set[str]]]:
    rows = read_rows(table)
    headings = next((row for row in rows if "filename" in map(str.lower, row)), None)
    if headings is None:
        raise LeafscoutError(f"{printable(table)} has no column `filename`: export it again")
    records = [dict(zip(map(str.lower, headings), row, strict=False)) for row in rows if any(row)]
    # A column with no 0 or 1 in it holds somebody's notes.
    classes = {name for record in records for name, cell in record.items() if cell and cell.lower() in _MARKS}
    labelled = []
    for record in records:
        name, cells = record.get("filename", ""), {key: record.get(key, "") for key in classes - {""}}
        if odd := [cell for cell in cells.values() if cell.lower() not in _MARKS]:
            raise LeafscoutError(printable(f"{table} has {odd[0]!r} in the row of {name}: write 0 or 1"))
        labels = {label_for(heading) for heading, cell in cells.items() if _MARKS[cell.lower()]}
        labelled.append((name, labels - {"unlabeled"}))
    return labelled
