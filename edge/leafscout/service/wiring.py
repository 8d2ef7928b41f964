"""Builds the add-ons that a configuration asks for, and keeps their faults from stopping detection."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from leafscout.findings.advice import AdviceBook
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Examined
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.outputs.footprints import FootprintLog, footprint_of, unread_footprint
from leafscout.service.addons.base import AddOn, Station
from leafscout.service.addons.home_assistant import HomeAssistant
from leafscout.service.config import Config
from leafscout.sources.frames import Frame

log = logging.getLogger(__name__)

T = TypeVar("T")


def build_addons(config: Config, advice: AdviceBook) -> list[AddOn]:
    """Return the add-ons in the order in which they are called. None has opened anything yet."""
    addons: list[AddOn] = [Footprints(int(config.position.log_mb * 1e6))]
    if config.weather:
        from leafscout.service.addons.weather import Weather

        watched = {camera.mount.zone or config.position.zone for camera in config.cameras}
        for zone in config.weather.zones.keys() - watched:
            log.warning("no camera is in the zone %r of [weather.zones]: check its spelling", zone)
        addons.append(Weather(config.weather))
    if config.home_assistant:
        pictures, review = config.findings.publish_crops, "review" in config.commands
        addons.append(
            HomeAssistant(
                config.home_assistant, advice, pictures=pictures, weather=config.weather, review=review
            )
        )
    if config.web:
        from leafscout.service.web.addon import WebPage

        leaf_px = {camera.name: camera.leaf_px or config.model.leaf_px for camera in config.cameras}
        addons.append(WebPage(config.web, advice, leaf_px))
    return addons


class Footprints(AddOn):
    """Logs the ground that each frame saw, for `leafscout survey`."""

    def __init__(self, cap_bytes: int) -> None:
        self._cap_bytes = cap_bytes

    def start(self, station: Station) -> None:
        self._log = FootprintLog(station.state_dir, self._cap_bytes)

    def on_frame(self, examined: Examined) -> None:
        self._log.add(footprint_of(examined), examined.frame.monotonic_s)

    def on_unread(self, camera: str, view: KeptPatch) -> None:
        self._log.add(unread_footprint(camera, view), view.frame.monotonic_s)

    def close(self) -> None:
        self._log.close()


class Guarded(AddOn):
    """Several add-ons as one. A hook that fails is logged once, and passed over."""

    def __init__(self, addons: Sequence[AddOn]) -> None:
        self._addons = addons
        self._started: list[AddOn] = []
        self._failed: set[str] = set()

    @property
    def keeps_running(self) -> bool:
        return any(addon.keeps_running for addon in self._started)

    def start(self, station: Station) -> None:
        for addon in self._addons:
            addon.start(station)
            self._started.append(addon)

    def enrich(self, finding: Finding, frame: Frame | None) -> Finding:
        for addon in self._started:
            finding = self._call(addon.enrich, finding, frame) or finding
        return finding

    def on_message(self, finding: Finding) -> None:
        for addon in self._started:
            self._call(addon.on_message, finding)

    def on_labelled(self, finding_id: str, label: str | None) -> None:
        for addon in self._started:
            self._call(addon.on_labelled, finding_id, label)

    def on_frame(self, examined: Examined) -> None:
        for addon in self._started:
            self._call(addon.on_frame, examined)

    def on_unread(self, camera: str, view: KeptPatch) -> None:
        for addon in self._started:
            self._call(addon.on_unread, camera, view)

    def on_connect(self) -> None:
        for addon in self._started:
            self._call(addon.on_connect)

    def tick(self) -> None:
        for addon in self._started:
            self._call(addon.tick)

    def close(self) -> None:
        for addon in reversed(self._started):
            self._call(addon.close)

    def _call(self, hook: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return hook(*arguments)
        except BrokenPipeError:
            raise
        except Exception:
            if hook.__qualname__ not in self._failed:
                self._failed.add(hook.__qualname__)
                log.exception("%s failed, and detection goes on without it", hook.__qualname__)
            return None
