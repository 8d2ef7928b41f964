"""Publishes the risk that the farm's sensors show, and puts it beside each finding."""

import dataclasses
import hashlib
import time
from collections.abc import Callable
from datetime import datetime, timezone

from leafscout.core.times import timestamp
from leafscout.findings.finding import Finding
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.outputs.messages import WeatherReport, ZoneWeather, encode
from leafscout.service.addons.base import AddOn, Station
from leafscout.service.addons.climate import Climate
from leafscout.sources.frames import Frame

_SAME_WEATHER_S = 3600
"""A picture taken longer ago than this is given no weather."""


class Weather(AddOn):
    """The clocks are arguments so that days can pass in a test."""

    def __init__(
        self,
        settings: WeatherSettings,
        wall_s: Callable[[], float] = time.time,
        monotonic_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self._wall_s, self._device = wall_s, Climate(settings, wall_s, monotonic_s)
        self._zones = {zone: Climate(settings.of_zone(zone), wall_s, monotonic_s) for zone in settings.zones}

    def start(self, station: Station) -> None:
        """Take up each place's history, and subscribe."""
        self._station = station
        self._device.start(station, "weather.sqlite3")
        for zone, climate in self._zones.items():
            climate.start(station, f"weather-{hashlib.sha256(zone.encode()).hexdigest()[:12]}.sqlite3")

    def tick(self) -> None:
        """Publish the report whenever a place has taken a sample."""
        self._sample(anyway=False)

    def on_connect(self) -> None:
        """Publish the report, retained."""
        station = self._station
        report = WeatherReport(
            device=station.topics.device_id,
            time=timestamp(datetime.fromtimestamp(self._wall_s(), timezone.utc)),
            clock_trusted=station.clock_trusted,
            risk=self._device.risk,
            readings=self._device.readings(),
            zones={zone: ZoneWeather(one.risk, one.readings()) for zone, one in self._zones.items()},
        )
        station.link.publish(station.topics.device("weather"), encode(report), qos=1, retain=True)

    def enrich(self, finding: Finding, frame: Frame | None) -> Finding:
        """Add the risk and the readings of its zone, unless the picture is from another time."""
        if frame and abs(self._wall_s() - frame.captured_at.timestamp()) > _SAME_WEATHER_S:
            return finding
        climate = self._zones.get(finding.zone or "", self._device)
        return dataclasses.replace(
            finding, weather=dataclasses.asdict(climate.risk), readings=climate.readings()
        )

    def close(self) -> None:
        """Save the latest readings, and a spraying that has just been reported."""
        self._sample(anyway=True)

    def _sample(self, anyway: bool) -> None:
        if sum(climate.sample(anyway) for climate in (self._device, *self._zones.values())):
            self.on_connect()
