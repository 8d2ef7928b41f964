"""Decisions in the running service: from the page's side, and through a real broker."""

import json
from importlib.resources import files

import jsonschema
import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.findings.review import ReviewRequest
from leafscout.outputs.catalogue import FindingQuery
from leafscout.service.journal import Journal
from testkit.broker import Broker
from testkit.media import write_picture, write_video
from testkit.service import Running, Uploads, stored
from testkit.spotter import Spotter, blotted, canopy

LEAF = blotted((200, 150))
REVIEW = "leafscout/dev/cam0/review"


def outline(messages):
    return [(one["state"], one["reason"], one["review"] and one["review"]["decision"]) for one in messages]


def test_a_dismissed_place_stays_quiet_through_a_restart_and_an_absence_until_it_is_undone(tmp_path):
    uploads = Uploads(tmp_path)
    with Running(tmp_path, uploads.uri, Spotter()) as service:
        (new,) = service.show(uploads, LEAF, 3)
        assert outline(service.decide(new, "false_alarm")) == [("end", "dismissed", "false_alarm")]
        assert service.decide(new, "false_alarm") == []
    with Running(tmp_path, uploads.uri, Spotter()) as service:
        for image in (LEAF, canopy(), LEAF):
            assert service.show(uploads, image, 7) == []
        assert outline(service.decide(new, "undo")) == [("update", None, None)]
        assert service.station.lessons.all() == []
        assert outline(service.show(uploads, canopy(), 7)) == [("end", "gone", None)]
    assert [one["sequence"] for one in stored(service.state_dir)] == [1, 2, 3, 4]


def test_findings_that_have_ended_or_were_never_tracked_can_be_reviewed(tmp_path):
    write_picture(tmp_path / "pictures" / "a.jpg", LEAF)
    cameras = [{"uri": write_video(tmp_path / "row.mp4", [LEAF] * 5)}, {"uri": str(tmp_path / "pictures")}]
    with Running(tmp_path, "", Spotter(), cameras=cameras) as service:
        station = service.station
        service.wait_for(lambda: station.finished)
        ended, alone = (vars(station.findings(FindingQuery(camera=n)).findings[0]) for n in ("cam0", "cam1"))
        corrected = service.decide(ended, "confirmed", label="leaf_mold")
        assert outline(corrected) == [("update", None, "confirmed"), ("end", "source_ended", "confirmed")]
        assert corrected[-1]["advice"]["name"] == "Leaf mold"
        assert outline(service.decide(alone, "treated")) == [("update", None, "treated")]
        assert [(one.label, one.effect) for one in station.lessons.all()] == [("leaf_mold", "guards")]
        with pytest.raises(LeafscoutError, match="has no finding"):
            service.decide({"finding_id": "nothing"}, "treated")


def test_a_decision_that_a_crash_interrupted_is_carried_out_by_the_next_run(tmp_path):
    uploads = Uploads(tmp_path)
    with Running(tmp_path, uploads.uri, Spotter()) as service:
        (new,) = service.show(uploads, LEAF, 3)
    Journal(service.state_dir).enter(ReviewRequest(finding_id=new["finding_id"], decision="treated"), "cam0")
    with Running(tmp_path, uploads.uri, Spotter()) as service:
        service.wait_for(lambda: service.station.finding(new["finding_id"]).is_quiet())


def test_decisions_come_through_the_broker_once_each_and_wait_for_an_absent_device(tmp_path):
    def send(decision, retain=False, **more):
        farm.publish(
            REVIEW, json.dumps({"finding_id": new["finding_id"], "decision": decision, **more}), retain
        )

    uploads = Uploads(tmp_path)
    with Broker(tmp_path) as broker:
        farm, config = broker.subscribe(), {"broker": {"url": broker.url}, "home_assistant": {}}
        with Running(tmp_path, uploads.uri, Spotter(), **config) as service:
            (new,) = service.show(uploads, LEAF, 3)
            send("false_alarm", retain=True)
            assert "is off" in farm.wait("/receipt")[0].json["problem"]
        config["commands"] = ["review"]
        with Running(tmp_path, uploads.uri, Spotter(), **config):
            farm.wait("/latest")
            farm.publish(REVIEW, b"\xff{")
            send("confirmed")
            farm.wait("/receipt", 2)
        send("treated", time="2027-01-01T06:00Z", request_id="a")
        for _ in range(2):
            send("snoozed", until="2999-01-01", request_id="b")
        for _ in range(2):
            send("undo", request_id="c")
        with Running(tmp_path, uploads.uri, Spotter(), **config):
            assert [one.json["problem"] for one in farm.wait("/receipt", 7)[1:]] == [None] * 6
            farm.wait("/detections", 5)
            stats = farm.wait("/stats")[-1].json
    reviews = [one["review"] and one["review"]["decision"] for one in farm.findings()]
    assert reviews == [None, "confirmed", "treated", "snoozed", "treated"]
    assert farm.findings()[-1]["review"]["time"] == "2027-01-01T06:00:00.000Z"
    assert [one["quiet"] for one in farm.on("/summary")[-1].json["open"]] == [True]
    assert farm.on("/latest")[-1].json["summary"] == "Late blight (treated)"
    assert (stats["commands"], stats["stream"]) == (["review"], new["stream"])
    for name in ("detections", "receipt", "latest", "stats"):
        schema = json.loads((files("leafscout.outputs.schemas") / f"{name}.json").read_text())
        jsonschema.validate(farm.on(f"/{name}")[-1].json, schema)
