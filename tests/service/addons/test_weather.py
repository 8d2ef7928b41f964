import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.findings.weather import history
from leafscout.findings.weather.history import History, Standing
from leafscout.findings.weather.rules import Sample
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.service.addons.weather import Weather
from testkit.fake_station import FakeStation, a_finding, a_frame

SETTINGS = {
    "temperature": "t",
    "humidity": "h",
    "leaf_wetness": "w",
    "others": {"soil": {"topic": "s", "time_key": "at"}},
    "sprayed_topic": "sprayed",
}


class Farm:
    """The add-on, with sensors and clocks that the test moves."""

    def __init__(self, folder, settings=SETTINGS):
        self.settings = WeatherSettings(**settings)
        self.folder, self.wall_s = folder, datetime(2026, 7, 1).timestamp()
        self.boot()

    def boot(self):
        self.uptime_s = 0.0
        self.station = FakeStation(self.folder)
        self.link = self.station.link
        self.addon = Weather(self.settings, lambda: self.wall_s, lambda: self.uptime_s)
        self.addon.start(self.station)

    def wait(self, hours, **payloads):
        """The sensors report once an hour."""
        for step in range(round(hours * 12)):
            for topic, payload in payloads.items() if step % 12 == 0 else ():
                self.link.deliver(topic, payload)
            self.addon.tick()
            self.wall_s, self.uptime_s = self.wall_s + 300, self.uptime_s + 300

    @property
    def report(self):
        self.addon.tick()
        last = self.link.published[-1]
        assert (last.topic, last.retain) == ("leafscout/house1/weather", True)
        return json.loads(last.payload)

    @property
    def levels(self):
        return [risk["level"] for risk in self.report["risk"].values()]


@pytest.fixture
def farm(tmp_path):
    return Farm(tmp_path)


def test_history_and_readings_survive_a_kill(farm):
    farm.wait(30, t=22, h=95, w="ON")
    assert farm.levels[0] == "unknown"
    farm.boot()
    assert farm.report["readings"]["humidity"] == 95
    farm.wait(19, t=22, h=95, w="ON")
    assert farm.report["risk"]["hutton"] == {"level": "high", "days_met": 2}


def test_silent_sensors_lapse_into_unknown(farm):
    farm.wait(49, t=22, h=50, w="OFF")
    assert farm.levels == ["low"] * 3
    farm.wait(2)
    assert farm.levels == ["unknown"] * 3
    assert set(farm.report["readings"].values()) == {None}


def test_unavailable_ends_a_reading_at_once(farm):
    farm.wait(0.5, t=22, h=50)
    farm.link.deliver("h", "unavailable")
    assert farm.report["readings"] == {
        "temperature": 22,
        "humidity": None,
        "leaf_wetness": None,
        "soil": None,
    }


@pytest.mark.parametrize(("topic", "name", "key"), [("s", "soil", "at"), ("h", "humidity", "last_seen")])
def test_a_retained_reading_with_a_time_counts_if_it_is_recent(farm, topic, name, key):
    farm.link.deliver(topic, json.dumps({name: 31, key: farm.wall_s - 86400}), retained=True)
    assert set(farm.report["readings"].values()) == {None}
    farm.link.deliver(topic, json.dumps({name: 32, key: farm.wall_s - 60}), retained=True)
    farm.wait(1)
    assert farm.report["readings"][name] == 32


def test_a_retained_reading_without_a_time_stands_briefly_and_no_replay_renews_it(farm):
    farm.link.deliver("h", 50, retained=True)
    assert farm.report["readings"]["humidity"] == 50
    farm.wait(0.25)
    farm.link.deliver("h", 50, retained=True)
    assert farm.report["readings"]["humidity"] is None
    farm.link.deliver("h", 51, retained=True)
    assert farm.report["readings"]["humidity"] == 51


def test_a_spraying_is_remembered_and_a_retained_one_is_ignored(farm):
    farm.wait(13, t=22, h=95, w=1)
    farm.link.deliver("sprayed", "PRESS", retained=True)
    farm.link.deliver("sprayed", "OFF")
    assert farm.report["risk"]["tomcast"]["dsv"] == 2
    farm.link.deliver("sprayed", "PRESS")
    farm.addon.close()
    farm.boot()
    assert farm.report["risk"]["tomcast"]["dsv"] == 0


def test_risk_goes_beside_a_finding_and_changes_nothing_else(farm):
    farm.wait(7, t=22, h=95)
    plain = a_finding()
    enriched = farm.addon.enrich(plain, a_frame(wall_s=farm.wall_s))
    assert enriched.weather["leaf_mold"] == {"level": "high", "humid_hours": 7}
    assert enriched == a_finding(weather=enriched.weather, readings=farm.report["readings"])
    assert farm.addon.enrich(plain, a_frame(wall_s=farm.wall_s - 86400)) == plain


def test_a_clock_that_jumps_erases_nothing(farm):
    farm.wait(7, h=95)
    true_s = farm.wall_s
    for farm.wall_s in (0, 2 * true_s):
        farm.wait(1, h=50)
        assert farm.levels == ["unknown"] * 3
    farm.wall_s = true_s
    assert farm.levels[2] == "high"


def test_a_bad_sensor_is_named_once(farm, caplog):
    farm.wait(3, t=72)
    assert [record.message for record in caplog.records] == [
        "ignoring temperature on t: 72 °C is not an air temperature: check the sensor and `unit`"
    ]


def test_a_sensor_with_a_wrong_clock_is_named(farm, caplog):
    farm.link.deliver("s", json.dumps({"soil": 31, "at": farm.wall_s + 7200}))
    assert farm.report["readings"]["soil"] is None
    assert "2.0 h off" in caplog.text


def test_a_damaged_file_is_reported_and_risk_goes_on(tmp_path, caplog):
    (tmp_path / "weather.sqlite3").write_text("not a database" * 100)
    farm = Farm(tmp_path)
    farm.wait(7, h=95)
    assert farm.levels[2] == "high"
    assert len(caplog.records) == 1


def test_the_history_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT_SLOTS", 3)
    kept = History(tmp_path / "w")
    for slot in range(10):
        kept.record(slot, {})
    assert list(kept.samples) == list(History(tmp_path / "w").samples) == [7, 8, 9]


VERSION_1 = """
    CREATE TABLE samples (slot INTEGER UNIQUE, temperature REAL, humidity REAL, leaf_wetness REAL);
    CREATE TABLE standing (name TEXT PRIMARY KEY, value REAL, until REAL);
    CREATE TABLE sprayings (slot INTEGER);
    INSERT INTO samples VALUES (5, 21.5, NULL, 1);
    INSERT INTO standing VALUES ('temperature', 21.5, 6900);
    INSERT INTO sprayings VALUES (2), (4);
    PRAGMA user_version = 1;
"""


def test_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "w")) as database:
        database.executescript(VERSION_1)
        old = History(tmp_path / "w")
        database.execute("PRAGMA user_version = 2")
    assert (old.samples, old.sprayed) == ({5: Sample(21.5, None, 1)}, 4)
    assert old.standing == {"temperature": Standing(21.5, 6900)}
    with pytest.raises(LeafscoutError, match="upgrade leafscout"):
        History(tmp_path / "w")


def test_a_zone_has_its_own_risk_and_history_and_borrows_the_sensors_that_it_lacks(tmp_path):
    farm = Farm(tmp_path, {"temperature": "t", "humidity": "h", "zones": {"../bay 2": {"humidity": "h2"}}})
    farm.wait(25, t=18, h=50, h2=95)
    farm.boot()
    zone = farm.report["zones"]["../bay 2"]
    assert (farm.levels[2], zone["risk"]["leaf_mold"]["level"]) == ("low", "high")
    assert zone["readings"] == {"temperature": 18, "humidity": 95}
    found = [farm.addon.enrich(a_finding(zone=name), None) for name in ("../bay 2", "bay 3", None)]
    assert [one.readings["humidity"] for one in found] == [95, 50, 50]
