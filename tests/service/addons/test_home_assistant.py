import json
import os
import subprocess

import pytest

from leafscout.findings.advice import load_advice
from leafscout.findings.review import ReviewRequest
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.inference.canopy import Canopy
from leafscout.outputs.catalogue import FindingPage
from leafscout.outputs.home_assistant import HomeAssistantSettings
from leafscout.outputs.messages import OpenFinding, Summary, encode
from leafscout.outputs.mqtt.connection import Connection
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.service.addons.home_assistant import HomeAssistant
from leafscout.service.addons.weather import Weather
from testkit.broker import Broker, wait_for
from testkit.fake_station import TIME, FakeStation, a_finding
from testkit.needs import ROOT, need

ODD_LABEL = 'mildiou "é🍅" \\n }} {{ 7 * 7 }} \''
WEATHER = WeatherSettings(humidity="h", sprayed_topic="sprayed")


def started(station, **options):
    addon = HomeAssistant(HomeAssistantSettings(), load_advice(), **options)
    addon.start(station)
    return addon


def announcement(station, **options):
    started(station, **options).on_connect()
    last = station.link.published[-1]
    assert last.retain
    return last.topic, json.loads(last.payload)


def as_home_assistant_shows(topic, announced, scenes):
    python = os.environ.get("HOME_ASSISTANT_PYTHON")
    need(python, "HOME_ASSISTANT_PYTHON, a Python that has the homeassistant package")
    asked = json.dumps({"topic": topic, "announcement": announced, "scenes": scenes})
    command = [python, "-I", ROOT / "testkit" / "home_assistant_check.py"]
    done = subprocess.run(command, input=asked, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_home_assistant_accepts_the_device_and_reads_its_topics(tmp_path):
    station = FakeStation(tmp_path, None, "serre n°1", ("{{row}} 3",), ("late_blight", ODD_LABEL))
    topics, camera = station.topics, station.camera_names[0]
    station.set_camera(camera, canopy=Canopy(0.62, 0.08))
    weather = Weather(WEATHER)
    weather.start(station)
    weather.tick()
    report = station.link.published[-1].payload

    def scene(device="online", sight="online", found=(), judged=TIME, weather=report):
        opened = tuple(
            OpenFinding("f", "m", TIME, label, 0.9, sure, (0, 0, 9, 9), None) for label, sure in found
        )
        summary = Summary(
            device="d", camera=camera, open=opened, last_judged=judged, clock_trusted=True, status=sight
        )
        return {
            topics.device("status"): device,
            topics.device("stats"): encode(station.stats()),
            topics.device("weather"): weather,
            topics.camera(camera, "status"): sight,
            topics.camera(camera, "summary"): encode(summary),
        }

    topic, announced = announcement(station, pictures=True, weather=WEATHER)
    announced["components"]["removed"] = {"platform": "sensor"}
    found = [("late_blight", True), ("late_blight", True), ("late_blight", False), (ODD_LABEL, True)]
    scenes = [scene(found=found), scene(weather=report.replace("unknown", "high"))]
    scenes += [scene(sight="blind", judged=None), scene(device="stopped"), scene(sight="blind", found=found)]
    diseased, clear, blind, stopped, night = as_home_assistant_shows(topic, announced, scenes)

    assert {name.removeprefix(f"{camera} "): state for name, state in diseased.items()} == {
        "problem": "ON",
        "open findings": "4",
        "unnamed findings": "1",
        "Late blight": "2",
        ODD_LABEL.capitalize(): "1",
        "camera": "online",
        "last judged": TIME,
        "green cover": "62.0",
        "yellow foliage": "8.0",
        "latest finding": "leafscout/serre n°1/{{row}} 3/crop",
        "Waiting messages": "3",
        "Frame rate": "5.0",
        "Board temperature": "None",
        "Late blight risk": "None",
        "Early blight risk": "None",
        "Leaf mold risk": "None",
        "TOMCAST sum": "0",
        "Sprayed": "sprayed",
    }
    assert (clear[f"{camera} problem"], clear["Leaf mold risk"]) == ("OFF", "high")
    assert [blind[f"{camera} {name}"] for name in ("problem", "camera", "last judged")] == [
        "unavailable",
        "blind",
        "None",
    ]
    assert night[f"{camera} problem"] == "ON"
    assert set(stopped.values()) == {"unavailable"}


def test_home_assistant_s_controls_decide_on_the_finding_that_it_shows(tmp_path):
    station = FakeStation(tmp_path)
    station.findings = lambda _: FindingPage([a_finding(finding_id="earlier")], None, 1)
    zoned = WeatherSettings(zones={'bay "2"': {"humidity": "h"}})
    addon, weather = started(station, review=True, weather=zoned), Weather(zoned)
    addon.on_message(a_finding(identified=False))
    addon.on_message(a_finding(finding_id="another", state="end"))
    addon.on_connect()
    weather.start(station)
    weather.tick()
    scene, topics = {one.topic: one.payload for one in station.link.published}, station.topics
    treated = OpenFinding("f", "m", TIME, "late_blight", 0.9, True, (0, 0, 9, 9), None, quiet=True)
    summary = Summary(
        device="d", camera="cam0", open=(treated,), last_judged=TIME, clock_trusted=True, status="online"
    )
    scene |= {topics.device("status"): "online", topics.camera("cam0", "summary"): encode(summary)}
    topic = next(topic for topic in scene if topic.endswith("/config"))
    (shown,) = as_home_assistant_shows(topic, json.loads(scene[topic]), [scene])

    assert (shown["cam0 finding to review"], shown["cam0 problem"]) == ("Late blight?", "OFF")
    assert shown['bay "2" TOMCAST sum'] == "0"
    names = "confirm", "correct to", "false alarm", "treated", "snooze for a day", "undo"
    requests = [ReviewRequest.parse(shown[f"cam0 {name}"]) for name in names]
    assert [(one.finding_id, one.decision) for one in requests] == [
        ("f1", decision)
        for decision in ("confirmed", "confirmed", "false_alarm", "treated", "snoozed", "undo")
    ]
    assert requests[1].label == "Late blight"


def test_names_that_spell_alike_stay_apart(tmp_path):
    names = ("row 1", "row_1", "行", "列")
    announced = [announcement(FakeStation(tmp_path, device=name, cameras=names)) for name in names]
    ids = [entity["unique_id"] for _, each in announced for entity in each["components"].values()]
    assert len({topic for topic, _ in announced}) == len(names)
    assert len(set(ids)) == len(names) * (3 + 8 * len(names))


def test_no_picture_unless_crops_are_published(tmp_path):
    _, announced = announcement(FakeStation(tmp_path))
    assert "image" not in {entity["platform"] for entity in announced["components"].values()}


@pytest.mark.parametrize("payload", ["", "[]", '{"components": {"old": 1}}'])
def test_a_strange_earlier_announcement_is_passed_over(tmp_path, payload):
    station = FakeStation(tmp_path)
    topic, _ = announcement(station)
    station.link.deliver(topic, payload, retained=True)
    assert len(station.link.published) == 1


def test_a_removed_camera_is_withdrawn_and_a_restarted_home_assistant_is_told(tmp_path):
    topic, earlier = announcement(FakeStation(tmp_path, cameras=("cam0", "gone")))
    with Broker(tmp_path) as broker:
        home = broker.subscribe(topic)
        home.publish(topic, json.dumps(earlier), retain=True)
        link = Connection(BrokerSettings(url=broker.url))
        link.on_connect.append(started(FakeStation(tmp_path, link)).on_connect)
        with link:
            _, present, withdrawing, last = (message.json for message in home.wait(topic, 4))
            home.publish("homeassistant/status", "online")
            wait_for(lambda: len(home.messages) == 5)
    gone = earlier["components"].keys() - present["components"].keys()
    assert len(gone) == 8
    assert all(list(withdrawing["components"][key]) == ["platform"] for key in gone)
    assert last == present == home.messages[-1].json
