"""Every key of the configuration file. Each table is defined beside the code that it sets."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from leafscout.core.settings import ConfigPath, Positive, ReadableFile, Settings
from leafscout.core.settings_file import override, read_toml, validate
from leafscout.findings.finding import FindingSettings
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.geo.settings import Mount, PositionSettings
from leafscout.inference.engine import Backend, Precision
from leafscout.outputs.home_assistant import HomeAssistantSettings
from leafscout.outputs.messages import Permission
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.outputs.topics import checked_name
from leafscout.service.web.settings import WebSettings
from leafscout.sources.settings import CameraSettings

_NOT_A_RELATIVE_PATH = re.compile(r"\s*[A-Za-z][\w+]*://|\d+$|[/~]|$|[^/]*:.*@")


class CameraConfig(CameraSettings):
    """One of the `[[cameras]]`."""

    mount: Mount = Field(default_factory=Mount)


class ModelSettings(Settings):
    """The `[model]` table."""

    file: ConfigPath | None = None
    backend: Backend = "auto"
    precision: Precision = "int8"
    leaf_px: Positive | None = None


class Config(Settings):
    """The whole file."""

    device_id: Annotated[str, AfterValidator(checked_name)] | None = None
    state_dir: ConfigPath | None = None
    outbox_mb: Annotated[float, Field(ge=0.1)] = 500.0
    stats_s: Annotated[float, Field(ge=1)] = 10.0
    clock: Literal["auto", "trusted"] = "auto"
    commands: frozenset[Permission] = frozenset()
    advice: ReadableFile | None = None
    cameras: tuple[CameraConfig, ...] = ()
    broker: BrokerSettings | None = None
    model: ModelSettings = Field(default_factory=ModelSettings)
    findings: FindingSettings = Field(default_factory=FindingSettings)
    position: PositionSettings = Field(default_factory=PositionSettings)
    weather: WeatherSettings | None = None
    home_assistant: HomeAssistantSettings | None = None
    web: WebSettings | None = None

    @field_validator("cameras", mode="before")
    @classmethod
    def _numbered(cls, cameras: Any) -> Any:
        if not isinstance(cameras, (list, tuple)):
            raise ValueError("write [[cameras]], with two brackets, above each camera")
        return [{"name": f"cam{i}"} | one if isinstance(one, dict) else one for i, one in enumerate(cameras)]

    @field_validator("cameras")
    @classmethod
    def _named_apart(cls, cameras: tuple[CameraConfig, ...]) -> tuple[CameraConfig, ...]:
        names = [checked_name(camera.name) for camera in cameras]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two cameras are named {repeated[0]}: give each its own name")
        return cameras

    @field_validator("commands")
    @classmethod
    def _resumable(cls, commands: frozenset[Permission]) -> frozenset[Permission]:
        if "pause" in commands and "resume" not in commands:
            raise ValueError('a paused camera could never go on: add "resume"')
        return commands

    @field_validator("weather", "home_assistant")
    @classmethod
    def _with_broker(cls, table: Any, info: ValidationInfo) -> Any:
        if table is not None and info.data.get("broker", "faulty") is None:
            raise ValueError("this table works through a broker: add [broker] with its url")
        return table


def load_config(path: Path | None, overrides: Mapping[str, Any]) -> Config:
    """Tables in `overrides` are merged with the file's, and anything else replaces the file's value."""
    tables = read_toml(path) if path else {}
    if path and isinstance(cameras := tables.get("cameras"), list):
        tables["cameras"] = [_anchored(camera, path.absolute().parent) for camera in cameras]
    return validate(tables, Config, path, override(tables, overrides))


def _anchored(camera: Any, folder: Path) -> Any:
    """Read a source that is a relative path from the file's folder, like every other path in the file."""
    if not (isinstance(camera, dict) and isinstance(uri := camera.get("uri"), str)):
        return camera
    place = uri.removeprefix("watch://")
    if _NOT_A_RELATIVE_PATH.match(place):
        return camera
    return camera | {"uri": uri.removesuffix(place) + str(folder / place)}
