"""Every key of the farm's configuration file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from leafscout.core.redaction import keep_secret
from leafscout.core.settings import ConfigPath, Positive, ReadableFile, Settings
from leafscout.core.settings_file import override, read_toml, validate
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.service.config import ModelSettings
from leafscout.web.settings import Listen, SiteSettings

DEFAULT_LISTEN = "127.0.0.1:8660"


def _listed(urls: Any) -> Any:
    return [urls] if isinstance(urls, str) else urls


class NotifySettings(Settings):
    """The `[notify]` table."""

    urls: Annotated[tuple[SecretStr, ...], BeforeValidator(_listed)] = ()
    """Apprise's addresses."""
    link: str | None = None
    """The page's address as a phone reaches it."""
    group_minutes: Positive = 15.0
    silent_minutes: Positive = 1.0

    @field_validator("urls")
    @classmethod
    def _kept_secret(cls, urls: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        trimmed = dict.fromkeys(url.get_secret_value().strip() for url in urls)
        for url in trimmed:
            keep_secret(url)
        return tuple(map(SecretStr, trimmed))

    @field_validator("link")
    @classmethod
    def _a_folder(cls, link: str) -> str:
        link = link.strip().rstrip("/")
        return f"{link}/" if "://" in link else f"http://{link}/"


class PageSettings(SiteSettings):
    """The `[web]` table."""

    listen: Listen = DEFAULT_LISTEN


class FarmConfig(Settings):
    """The whole file."""

    state_dir: ConfigPath | None = None
    pictures_mb: Annotated[float, Field(ge=0.1)] = 2000.0
    advice: ReadableFile | None = None
    broker: BrokerSettings
    web: PageSettings = Field(default_factory=PageSettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    """For a scout's photographs."""


def load_farm_config(path: Path | None, flags: dict[str, Any]) -> FarmConfig:
    """Read the file, if there is one, under the flags. The broker is on this machine unless one is named."""
    tables = read_toml(path) if path else {}
    if isinstance(broker := tables.setdefault("broker", {}), dict):
        broker.setdefault("url", "mqtt://localhost")
    return validate(tables, FarmConfig, path, override(tables, flags))
