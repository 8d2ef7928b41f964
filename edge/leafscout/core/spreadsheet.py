"""CSV for spreadsheets, in which other people's text stays text."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a file line by line. It starts with the mark by which Excel knows UTF-8."""
    writer = csv.writer(SimpleNamespace(write=str))
    yield "\ufeff" + writer.writerow(columns)
    for row in rows:
        yield writer.writerow([cell(row.get(column)) for column in columns])


def cell(value: object) -> object:
    """Return a value as a spreadsheet should be given it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.8f}".rstrip("0").rstrip(".")
    if isinstance(value, str):
        text = value.replace("\0", "")  # Python 3.10 cannot write it.
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text  # It would be run.
    return value
