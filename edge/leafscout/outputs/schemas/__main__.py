"""Derives the schemas from the types that make the messages."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from leafscout.findings.advice import Advice
from leafscout.findings.finding import Finding
from leafscout.findings.review import ReviewRequest
from leafscout.findings.weather.rules import Risk
from leafscout.inference.results import Detection, Result
from leafscout.outputs.messages import (
    CameraStatus,
    Command,
    DeviceStatus,
    FindingCrop,
    HistoryPage,
    HistoryRequest,
    Latest,
    Receipt,
    Stats,
    Summary,
    WeatherReport,
)

_CONFIG = ConfigDict(json_schema_serialization_defaults_required=True)
_REQUESTS = ReviewRequest, HistoryRequest


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Finding(Finding):
    """One message about one diseased region."""

    advice: Advice | None  # type: ignore[assignment]
    weather: Risk | None  # type: ignore[assignment]
    readings: dict[str, float | None] | None


def _printed(example: Detection | Result, **given: Any) -> Any:
    """Return a result's type with the fields that `as_json` gives, in that order, and any that are added."""
    kind = type(example)
    types = {field.name: field.type for field in dataclasses.fields(kind)} | given
    fields = [(name, types[name]) for name in dict.fromkeys([*example.as_json(), *given])]
    return dataclasses.make_dataclass(kind.__name__, fields, namespace={"__doc__": kind.__doc__})


def schemas() -> dict[str, dict[str, Any]]:
    """Return each schema by its name. All allow more fields, which later releases may add."""
    detection = _printed(Detection("", 0, False, (0, 0, 0, 0)))
    result = Result(None, 0, 0, "no_leaf", None, None)
    kinds = {
        "detections": _Finding,
        "summary": Summary,
        "frame": _printed(result, detections=list[detection], time=str),  # type: ignore[valid-type]
        "stats": Stats,
        "weather": WeatherReport,
        "status": DeviceStatus,
        "camera-status": CameraStatus,
        "command": Command,
        "review": ReviewRequest,
        "receipt": Receipt,
        "latest": Latest,
        "finding_crop": FindingCrop,
        "history": HistoryPage,
        "history-request": HistoryRequest,
    }
    return {name: _schema(name, kind) for name, kind in kinds.items()}


def _schema(name: str, kind: Any) -> dict[str, Any]:
    # A dataclass takes its configuration only from a type around it.
    adapter = TypeAdapter(list[kind], config=_CONFIG)
    wrapped = adapter.json_schema(mode="validation" if kind in _REQUESTS else "serialization")
    schema, parts = wrapped["items"], wrapped.get("$defs", {})
    if "$ref" in schema:
        schema = parts.pop(schema["$ref"].rpartition("/")[2])
    if dataclasses.is_dataclass(kind):  # In the payload's order: pydantic lists keyword-only fields last.
        schema["properties"] = {f.name: schema["properties"][f.name] for f in dataclasses.fields(kind)}
    for part in (schema, *parts.values()):
        part.pop("additionalProperties", None)
        for field in part.get("properties", {}).values():
            field.pop("title", None)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**head, **schema, "title": f"leafscout {name}", **({"$defs": parts} if parts else {})}


if __name__ == "__main__":
    for title, content in schemas().items():
        Path(__file__).with_name(f"{title}.json").write_text(json.dumps(content, indent=1) + "\n")
