"""The one way to write HTML: Jinja templates, in which every value is escaped unless it is marked safe.

A package keeps its own files in `templates` and `static`. Those that pages share lie in this package's.
"""

import base64
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from leafscout.core.terminal import printable

_SHARED = "leafscout.core"


def templates(*packages: str, **filters: Callable[..., Any]) -> jinja2.Environment:
    """Return the packages' templates, and the shared ones. A page extends `layout.html`."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, _SHARED)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "embedded": embedded, **filters}
    return environment


def static_files(package: str) -> dict[str, Path]:
    """Return a package's styles, scripts and pictures, and the shared ones, by name."""
    folders = (Path(str(files(name))) / "static" for name in (_SHARED, package))
    return {path.name: path for folder in folders for path in folder.glob("*.*")}


def static_text(package: str, *names: str) -> str:
    """Return styles or scripts as one text, for a page that must hold everything itself."""
    paths = static_files(package)
    return "\n".join(paths[name].read_text(encoding="utf-8") for name in names)


def embedded(jpeg: bytes) -> str:
    """Return a picture as an address that holds it."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
