"""`leafscout run` as a process, with a real Mosquitto."""

import json
import re
import socket
import subprocess
import time
import urllib.request
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

from testkit.broker import Broker, free_port, wait_for
from testkit.media import write_picture, write_video
from testkit.needs import ROOT, SPOTTER, leafscout, spotter
from testkit.service import Service, Uploads, stored, unsent
from testkit.spotter import MOLD, blotted, canopy

LEAF, CANOPY = blotted((200, 150)), canopy()
DARK = np.full_like(CANOPY, 8)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, persistent=True) as broker:
        yield broker


@pytest.fixture
def pictures(tmp_path):
    write_picture(tmp_path / "pictures" / "row 3" / "two é.jpg", blotted((100, 100), (300, 200)))
    write_picture(tmp_path / "pictures" / "well.jpg", CANOPY)
    return tmp_path / "pictures"


def retained(broker):
    """Return what a subscriber that comes now is told."""
    late = broker.subscribe()
    late.publish("marker", "")
    late.wait("marker")
    return {message.topic: message.text for message in late.messages if message.retained}


def assert_fit_their_schemas(messages):
    for message in messages:
        levels = message.topic.split("/")
        name = "camera-status" if levels[3:] == ["status"] else levels[-1]
        if levels[0] == "leafscout" and name not in ("crop", "picture"):
            schema = json.loads(files("leafscout.outputs.schemas").joinpath(f"{name}.json").read_text())
            payload = message.json if schema["type"] == "object" else message.text
            jsonschema.validate(payload, schema)
            assert "properties" not in schema or list(payload) == list(schema["properties"])


def test_each_detection_of_a_folder_of_photographs_arrives_as_one_finding(tmp_path, broker, pictures):
    write_picture(pictures / "mold.jpg", blotted((200, 150), colour=MOLD))
    heard = broker.subscribe()
    assert Service(tmp_path, "--source", pictures, "--broker", broker.url).finish() == 0
    keys = "label", "confidence", "identified", "box"
    expected = [
        [result["source"].removeprefix(f"{pictures}/"), *(detection[key] for key in keys)]
        for result in map(json.loads, spotter("detect", pictures, "--json").stdout.splitlines())
        for detection in result["detections"]
    ]
    assert len(expected) == 3
    assert [[finding[key] for key in ("source", *keys)] for finding in heard.findings()] == expected
    assert_fit_their_schemas(heard.messages)


def test_a_video_gives_one_tracked_finding_and_every_topic(tmp_path, broker):
    video = write_video(tmp_path / "row.mp4", [CANOPY] * 5 + [LEAF] * 25)
    heard = broker.subscribe()
    assert Service(tmp_path, "--source", video, "--broker", broker.url).finish() == 0
    heard.wait("dev/status", 2)
    new, end = heard.findings("leafscout/dev/cam0")
    assert (new["state"], new["tracked"], new["source"], new["position"]) == ("new", True, "row.mp4", None)
    assert (end["state"], end["reason"], end["finding_id"]) == ("end", "source_ended", new["finding_id"])
    assert new["advice"]["name"] == "Late blight"
    assert heard.texts("dev/status") == ["online", "stopped"]
    assert heard.texts("cam0/status") == ["online"]
    assert [len(message.json["open"]) for message in heard.on("summary")][-2:] == [1, 0]
    assert heard.on("stats")[-1].json["cameras"]["cam0"]["frames"] == 30
    assert {(m.topic.split("/")[-1], m.qos) for m in heard.messages} >= {
        ("detections", 1),
        ("stats", 0),
        ("frame", 0),
    }
    assert set(retained(broker)) == {f"leafscout/dev/{t}" for t in ("status", "cam0/status", "cam0/summary")}
    assert not heard.on("crop")
    assert len(list((tmp_path / "state" / "crops").glob(f"*{new['finding_id']}.jpg"))) == 1
    assert_fit_their_schemas(heard.messages)


def test_with_no_broker_messages_are_printed_and_a_bad_file_stops_no_other(tmp_path, pictures):
    (pictures / "broken.jpg").write_bytes(b"\xff\xd8\xff\xe0 half")
    service = Service(tmp_path, "--source", pictures, "--name", "bed")
    assert service.finish() == 1
    findings = service.printed_on("leafscout/dev/bed/detections")
    assert [(one["source"], one["tracked"], one["state"]) for one in findings] == [
        ("row 3/two é.jpg", False, "new")
    ] * 2
    assert findings == stored(service.state_dir)
    (line,) = service.log.splitlines()
    assert "broken.jpg" in line


def test_findings_wait_for_the_next_run_that_has_a_broker(tmp_path, pictures, broker):
    away = Service(tmp_path, "--source", pictures, "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert away.finish() == 0
    assert "2 messages wait" in away.log
    assert Service(tmp_path, "--source", pictures / "well.jpg").finish() == 0
    heard = broker.subscribe()
    assert Service(tmp_path, "--source", pictures / "well.jpg", "--broker", broker.url).finish() == 0
    arrived = [unsent(message.json) for message in heard.wait("detections", 2)]
    assert arrived == list(map(unsent, stored(away.state_dir)))


def test_on_a_full_disk_findings_still_reach_the_broker(tmp_path, pictures, broker):
    heard = broker.subscribe()
    words = "run", "--source", pictures, "--broker", broker.url, "--state-dir", tmp_path / "state"
    no_room = "sh", "-c", 'ulimit -f 0; exec "$@"', "sh"
    command = [*no_room, *SPOTTER, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert len(heard.wait("detections", 2)) == 2
    assert (done.returncode, "free some space" in done.stderr, "Traceback" in done.stderr) == (0, True, False)


def test_a_camera_whose_topics_are_all_denied_is_named_and_stalls_no_other(tmp_path, pictures):
    uploads = Uploads(tmp_path)
    uploads.add(LEAF, 3)
    with Broker(tmp_path, acl="topic read #\ntopic write leafscout/dev/cam1/#", persistent=True) as broker:
        heard = broker.subscribe(lasting=True)
        with Service(
            tmp_path, "--source", pictures, "--source", uploads.uri, "--broker", broker.url
        ) as service:
            for topic in ("status", "stats", "cam0/status", "cam0/detections"):
                service.says(f"denied leafscout/dev/{topic} (")
            heard.wait("cam1/detections")
            assert not heard.findings("cam0")
            broker.acl = None
            broker.restart()
            heard.wait("cam0/detections", 2)
            wait_for(lambda: retained(broker).get("leafscout/dev/status") == "online")


def test_a_finding_outlives_a_kill_and_a_night_and_the_statuses_tell_the_truth(tmp_path, broker):
    uploads, heard = Uploads(tmp_path), broker.subscribe(lasting=True)
    words = "--source", uploads.uri, "--broker", broker.url
    uploads.add(LEAF, 3)
    with Service(tmp_path, *words):
        (new,) = heard.wait("detections")
        second = Service(tmp_path, *words)
        assert second.finish() == 1
        assert second.log == f"leafscout: another leafscout is already using {second.state_dir}: " + (
            "stop it, or choose another --state-dir\n"
        )
    wait_for(lambda: retained(broker)["leafscout/dev/status"] == "offline", "the last will")
    uploads.add(DARK, 6)
    with Service(tmp_path, *words) as service:
        wait_for(lambda: heard.texts("cam0/status")[-1] == "blind")
        broker.restart()
        wait_for(lambda: heard.texts("cam0/status")[-2:] == ["blind", "blind"], "the status again")
        assert [one["finding_id"] for one in heard.on("summary")[-1].json["open"]] == [new.json["finding_id"]]
        uploads.add(LEAF, 3)
        uploads.add(CANOPY, 5)
        wait_for(lambda: heard.findings()[-1]["state"] == "end")
        assert service.stop() == 0
    assert [(one["finding_id"], one["reason"]) for one in stored(service.state_dir)] == [
        (new.json["finding_id"], reason) for reason in (None, "gone")
    ]
    assert retained(broker)["leafscout/dev/status"] == "stopped"


@pytest.mark.parametrize("name", ["cam0", "other"])
def test_the_findings_of_a_camera_that_is_replaced_are_ended(tmp_path, pictures, name):
    uploads = Uploads(tmp_path)
    uploads.add(LEAF, 3)
    with Service(tmp_path, "--source", uploads.uri) as first:
        wait_for(lambda: first.printed_on("detections"))
    assert Service(tmp_path, "--source", pictures / "well.jpg", "--name", name).finish() == 0
    assert [one["reason"] for one in stored(first.state_dir)] == [None, "source_changed"]


def test_commands_are_obeyed_only_when_allowed_and_not_retained(tmp_path, broker):
    uploads, heard = Uploads(tmp_path), broker.subscribe()
    heard.publish("leafscout/dev/command", "pause", retain=True)
    words = "--source", uploads.uri, "--broker", broker.url
    uploads.add(CANOPY)
    with Service(tmp_path, *words, config='commands = ["pause", "resume", "picture"]') as service:
        service.says("ignoring the retained command")
        heard.wait("frame")
        heard.publish("leafscout/dev/cam0/command", "pause")
        wait_for(lambda: heard.texts("cam0/status")[-1] == "blind")
        heard.publish("leafscout/dev/command", "reboot")
        service.says("ignoring the command 'reboot'")
        heard.publish("leafscout/dev/command", "Resume\n")
        heard.publish("leafscout/dev/command", "picture")
        assert heard.wait("picture")[0].payload.startswith(b"\xff\xd8")
        assert heard.texts("cam0/status") == ["online", "blind", "online"]
    uploads.add(CANOPY)
    with Service(tmp_path, *words) as service:
        heard.wait("frame", 2)
        heard.publish("leafscout/dev/command", "picture")
        uploads.add(LEAF, 3)
        heard.wait("detections")
        assert len(heard.on("picture")) == 1


def test_position_weather_home_assistant_and_the_page_are_wired(tmp_path):
    uploads = Uploads(tmp_path)
    (tmp_path / "word").write_text("hunter2hunter2\n")
    with Broker(tmp_path, users={"scout": "hunter2hunter2"}) as broker:
        heard = broker.subscribe(login=("scout", "hunter2hunter2"))
        config = f"""
            clock = "trusted"
            broker = {{url = "{broker.url}", username = "scout", password_file = "word"}}
            position = {{lat = -33.5, lon = 18.25, zone = "bay 2"}}
            findings.publish_crops = true
            weather = {{humidity = "farm/humidity", others.soil = "farm/soil"}}
            [home_assistant]
            [[cameras]]
            uri = "watch://uploads"
        """
        with Service(tmp_path, "--web", "0", config=config) as service:
            heard.wait("/weather")
            heard.publish("farm/soil", "31.5")
            wait_for(lambda: heard.on("/weather")[-1].json["readings"]["soil"])
            uploads.add(LEAF, 3)
            finding = heard.wait("detections")[0].json
            with urllib.request.urlopen(re.search(r"http://\S+", service.log)[0] + "state") as answer:
                page = json.load(answer)
            assert heard.wait("crop")[0].payload.startswith(b"\xff\xd8")
            assert service.stop() == 0
    assert (finding["position"]["lat"], finding["position"]["of"], finding["zone"]) == (
        -33.5,
        "station",
        "bay 2",
    )
    assert finding["readings"] == {"humidity": None, "soil": 31.5}
    assert finding["finding_id"] in page["latest"]
    assert heard.on("/config")[0].topic.startswith("homeassistant/device/")
    assert "Traceback" not in service.log
    assert "hunter2" not in service.log + repr(heard.messages)
    assert_fit_their_schemas(heard.messages)


def test_systemd_hears_of_readiness_progress_and_a_clean_stop(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0leafscout-test-{time.monotonic_ns()}")
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode(), "WATCHDOG_USEC": "400000"}
        with Service(tmp_path, "--source", Uploads(tmp_path).uri, env=env) as service:
            lines = iter(lambda: systemd.recv(999).decode(), None)
            for expected in (
                "READY=1",
                "WATCHDOG=1",
                "WATCHDOG=1",
                "STATUS=1 of 1 cameras online, 0 messages waiting",
            ):
                assert expected in lines
            service.process.terminate()
            assert "STOPPING=1" in lines
            assert service.finish() == 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "give --source"),
        (("--source", "/dev/video97"), "/dev/video97"),
        (("--source", "nowhere"), "nowhere"),
        (("--source", "pictures", "--model", "pictures/well.jpg"), "copy or export it again"),
        (("--source", "pictures", "--broker", "http://me:hunter2@host"), "mqtt://HOST:PORT"),
        (("--source", "pictures", "--device-id", "a/#"), "without / + or #"),
        (("--source", "pictures", "--state-dir", "pictures/well.jpg"), "--state-dir"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, pictures, words, said):
    done = leafscout("run", "--state-dir", "state", *words, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, said in line, "hunter2" in line) == (1, True, False)


def test_check_starts_and_writes_nothing_and_flags_override_the_file(tmp_path, pictures):
    (tmp_path / "a.toml").write_text(
        'device_id = "file"\nstate_dir = "state"\n[broker]\nurl = "old"\nprefix = "farm/a"\n'
        '[[cameras]]\nuri = "pictures"'
    )
    done = leafscout("run", "--config", tmp_path / "a.toml", "--check", "--broker", "me:hunter2@localhost:1")
    assert (done.returncode, done.stderr) == (0, "")
    for shown in ("farm/a/file/", "mqtt://localhost:1\n", "cam0: pictures", str(tmp_path / "state")):
        assert shown in done.stdout
    assert not (tmp_path / "state").exists()
