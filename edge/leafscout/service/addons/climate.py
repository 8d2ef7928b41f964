"""Listens to the sensors of a device or of one of its zones, and works out the risk there."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from leafscout.core.terminal import printable
from leafscout.findings.weather import rules
from leafscout.findings.weather.history import History, Standing
from leafscout.findings.weather.readings import ReadingError, SensorReading, read
from leafscout.findings.weather.rules import Risk
from leafscout.findings.weather.settings import Sensor, WeatherSettings
from leafscout.service.addons.base import Station

log = logging.getLogger(__name__)

_SPRAYED = {b"sprayed", b"press", b"on", b"true", b"1"}
_TIME_KEYS = "time", "Time", "timestamp", "ts", "last_seen", "last_updated", "received_at", "datetime"
_UNDATED_S = 900


class Climate:
    """The readings and the risk of one place."""

    def __init__(
        self,
        settings: WeatherSettings,
        wall_s: Callable[[], float],
        monotonic_s: Callable[[], float],
    ) -> None:
        self._settings, self._wall_s, self._monotonic_s = settings, wall_s, monotonic_s
        self._standing: dict[str, Standing] = {}
        """They lapse by the monotonic clock."""
        self._sprayed = threading.Event()
        self._last_heard: dict[str, bytes] = {}
        self._complained: set[str] = set()
        self._sampled: tuple[int, frozenset[str]] | None = None

    def start(self, station: Station, file_name: str) -> None:
        """Take up the history and the readings that still stand, and subscribe."""
        self._history = History(station.state_dir / file_name)
        for name, sensor in self._settings.sensors.items():
            if (saved := self._history.standing.get(name)) and station.clock_trusted:
                self._hold(name, saved.value, min(saved.until - self._wall_s(), sensor.valid_s))
            station.link.subscribe(sensor.topic, partial(self._on_reading, name, sensor))
        if self._settings.sprayed_topic:
            station.link.subscribe(self._settings.sprayed_topic, self._on_sprayed)
        self._assess()

    def sample(self, anyway: bool = False) -> bool:
        """Take a sample in each new slot, and whenever a sensor comes or goes. Say whether one was taken."""
        slot, standing = self._slot(), self._current()
        sprayed = self._sprayed.is_set()
        if sprayed:
            self._sprayed.clear()
            self._history.spray(slot)
        if due := anyway or sprayed or self._sampled != (slot, frozenset(standing)):
            self._sampled = slot, frozenset(standing)
            self._history.record(slot, standing)
            self._assess()
        return due

    def _assess(self) -> None:
        samples, now, settings = self._history.samples, self._slot(), self._settings
        self.risk = Risk(
            rules.hutton(samples, now),
            rules.tomcast(samples, now, self._history.sprayed, settings.tomcast_threshold),
            rules.leaf_mold(samples, now, settings.leaf_mold_hours),
        )

    def _slot(self) -> int:
        return int(self._wall_s() // rules.SLOT_S)

    def _current(self) -> dict[str, Standing]:
        """Return the readings that have not lapsed, timed by the wall clock."""
        now_s, wall_s = self._monotonic_s(), self._wall_s()
        held = self._standing.copy().items()
        return {
            name: Standing(value, wall_s + until - now_s) for name, (value, until) in held if until > now_s
        }

    def readings(self) -> dict[str, float | None]:
        """Return each sensor's value, or None if it has lapsed."""
        values = {name: reading.value for name, reading in self._current().items()}
        return {name: values.get(name) for name in self._settings.sensors}

    def _hold(self, name: str, value: float, for_s: float) -> None:
        self._standing[name] = Standing(value, self._monotonic_s() + for_s)

    def _on_reading(self, name: str, sensor: Sensor, topic: str, payload: bytes, retained: bool) -> None:
        try:
            reading = _read_retained(name, sensor, payload) if retained else read(name, sensor, payload)
        except ReadingError as error:
            self._complain(name, topic, str(error))
            return
        age_s = 0.0 if reading.taken_at is None else abs(self._wall_s() - reading.taken_at)
        repeated, self._last_heard[name] = self._last_heard.get(name) == payload, payload
        if reading.value is None:
            self._standing.pop(name, None)
        elif retained and reading.taken_at is None:
            # It may be a dead sensor's last word, so it stands briefly, and a replay does not renew it.
            held = self._current().get(name)
            if not (repeated or (held and held.value == reading.value)):
                self._hold(name, reading.value, min(sensor.valid_s, _UNDATED_S))
        elif age_s < sensor.valid_s:
            self._hold(name, reading.value, sensor.valid_s - age_s)
        elif not retained:
            self._complain(name, topic, f"its time is {age_s / 3600:.1f} h off: check both clocks and zones")

    def _complain(self, name: str, topic: str, problem: str) -> None:
        if name not in self._complained:
            self._complained.add(name)
            log.warning("ignoring %s on %s: %s", printable(name), topic, printable(problem))

    def _on_sprayed(self, topic: str, payload: bytes, retained: bool) -> None:
        if payload.strip().lower() not in _SPRAYED:
            return
        if retained:
            log.warning("ignoring the retained message on %s: publish a spraying without retain", topic)
        else:
            self._sprayed.set()


def _read_retained(name: str, sensor: Sensor, payload: bytes) -> SensorReading:
    """Without a `time_key`, date a message by the fields that sensors commonly have."""
    for key in () if sensor.time_key else _TIME_KEYS:
        with suppress(ReadingError):
            return read(name, sensor.model_copy(update={"time_key": key}), payload)
    return read(name, sensor, payload)
