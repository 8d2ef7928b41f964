"""Reading a TOML file into a pydantic model, with errors that name the line, the key and the fix."""

import difflib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from leafscout.core.errors import LeafscoutError
from leafscout.core.redaction import keep_secrets_of
from leafscout.core.terminal import printable

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

M = TypeVar("M", bound=BaseModel)
Place = Sequence[int | str]

_LARGEST_BYTES = 1_000_000
_HEADER = re.compile(r"\s*(\[\[?)([^\[\]=,]+)\]\]?\s*(#.*)?$")
_KEY = re.compile(r"""\s*([\w."' -]+?)\s*=""")
_QUOTED_OR_ODD_SPACE = re.compile(
    r"""(#[^\n]*|"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*')"""
    r"|[\xa0\u2000-\u200b\u202f\u3000\ufeff]",
    re.DOTALL,
)


def read_file(path: Path, model: type[M]) -> M:
    """Read and validate a file. Paths in it are relative to its folder."""
    return validate(read_toml(path), model, path)


def read_toml(path: Path) -> dict[str, Any]:
    """Return a file's tables."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
        if len(content) > _LARGEST_BYTES:
            raise LeafscoutError(f"{path} is too large to be a settings file: check the path")
        tables: dict[str, Any] = tomllib.loads(_with_plain_spaces(content.decode("utf-8-sig")))
    except OSError as error:
        raise LeafscoutError(f"cannot read {path} ({error.strerror}): check the path") from None
    except UnicodeError:
        raise LeafscoutError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise LeafscoutError(
            f'{path} is not valid TOML: {error}; write key = "text" or key = 1.5, and each key once'
        ) from None
    _keep_secrets_in(tables)
    return tables


def _with_plain_spaces(text: str) -> str:
    """Text from a web page or a word processor has no-break spaces. Those inside quotes are meant."""
    return _QUOTED_OR_ODD_SPACE.sub(lambda found: found[1] or " ", text)


def _keep_secrets_in(value: object) -> None:
    if isinstance(value, str):
        keep_secrets_of(value)
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            _keep_secrets_in(inner)


def override(tables: dict[str, Any], overrides: Mapping[str, Any]) -> list[Place]:
    """Merge tables into `tables`, and let any other value replace the one there. Return the places."""
    flags: list[Place] = []
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(tables.get(key), dict)
        tables[key] = tables[key] | value if both_tables else value
        flags += [(key, inner) for inner in value] if both_tables else [(key,)]
    return flags


def validate(tables: Mapping[str, Any], model: type[M], path: Path | None, flags: Sequence[Place] = ()) -> M:
    """Build the model, or name the first fault. No value is repeated, since it may be a password.

    `flags` are the places whose values came from the command line, and not from the file.
    """
    try:
        return model.model_validate(tables, context={"folder": path.absolute().parent if path else Path()})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is what to mend.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = fault["loc"]
    if fault["type"] == "extra_forbidden":
        problem = f"unknown key; {_suggest(model, place)}"
    elif fault["type"] == "missing":
        problem = "missing: add it"
    elif fault["type"] == "model_type":
        problem = f"should be a table, with the keys {', '.join(_keys(model, place))}"
    else:
        problem = re.sub(r"^(Value error, |Input )", "", fault["msg"])
    if any(tuple(flag) == place[: len(flag)] for flag in flags):
        path = None
    line = _line_of(path, place) if path else None
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    where = [f"{path}, line {line}" if line else path, key]
    raise LeafscoutError(printable(": ".join(str(part) for part in (*where, problem) if part)))


def _suggest(model: type[BaseModel], place: Place) -> str:
    word, known = str(place[-1]), _keys(model, place[:-1])
    if len(place) > 1 and word in model.model_fields:
        return "it belongs at the top of the file, above every [table]"
    if close := difflib.get_close_matches(word.lower(), known, 1):
        return f"did you mean {close[0]}?"
    for table in model.model_fields:
        if word in _keys(model, [table]):
            return f"it belongs under [{table}]"
    return f"use one of {', '.join(known)}" if known else "remove it"


def _keys(model: type[BaseModel], place: Place) -> list[str]:
    """Return the keys of the table at a place. An index, or a name in a dictionary, changes nothing."""
    table: type[BaseModel] | None = model
    for part in place:
        if table and isinstance(part, str) and part in table.model_fields:
            table = _model_in(table.model_fields[part].annotation)
    return list(table.model_fields) if table else []


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _line_of(path: Path, place: Place) -> int | None:
    """Return the line of the key or table that comes closest to a place. tomllib keeps no positions."""
    lines: dict[tuple[int | str, ...], int] = {}
    counts: dict[str, int] = {}
    table: list[int | str] = []
    for number, line in enumerate(_with_plain_spaces(path.read_text("utf-8-sig")).split("\n"), 1):
        if header := _HEADER.match(line):
            first, *rest = _names(header[2])
            if header[1] == "[[":
                counts[first] = counts.get(first, -1) + 1
            table = [first, *([counts[first]] if first in counts else []), *rest]
            lines.setdefault((first,), number)
            lines.setdefault(tuple(table), number)
        elif key := _KEY.match(line):
            lines.setdefault((*table, *_names(key[1])), number)
    return next(filter(None, (lines.get(tuple(place[:n])) for n in range(len(place), 0, -1))), None)


def _names(dotted: str) -> list[str]:
    return [name.strip(" \"'") for name in dotted.split(".")]
