"""What each view says."""

import io

import pytest

from leafscout.core.images import encode_jpeg
from leafscout.farm.views import Outbreak
from testkit.farm import BenchFarm, ago, message, stats
from testkit.spotter import Spotter, blotted, canopy

WEEK_S = 7 * 86400


def risk(hutton):
    return {"risk": {"hutton": {"level": hutton}, "tomcast": {"level": "low"}, "leaf_mold": {"level": "low"}}}


@pytest.mark.parametrize(
    ("camera", "said"),
    [
        ({}, "Nothing to do today"),
        ({"status": "blind", "problem": "blurred"}, "Blind dev / cam0. The picture is blurred"),
        ({"leaf_px": 30}, "Too far dev / cam0. Leaves are 30 px wide and need 60"),
        ({"leaf_px": None}, "No plant"),
        ({"leaf_px": None, "frames": 0}, "Unknown dev / cam0. No picture has come yet"),
        ({"status": "offline", "problem": "the source has ended"}, "Stopped"),
        ({"status": "offline", "problem": "no answer"}, "Silent dev / cam0. No pictures come: no answer"),
    ],
)
def test_today_is_calm_only_when_every_camera_can_see(farm, camera, said):
    farm.take("dev/stats", stats(camera))
    farm.wait()
    assert said in farm.text("/")
    assert ("Nothing to do" in farm.text("/")) == (not camera)
    farm.wait(700)
    assert "The device has stopped reporting" in farm.text("/")


def test_a_folder_that_nothing_fills_any_more_is_silent(farm):
    farm.take("dev/stats", stats(time=ago()))
    for hours, said in ((20, "1 of 1 watching"), (30, "bay 2 Silent")):
        farm.take("dev/cam0/summary", {"open": [], "last_judged": ago(hours * 3600)})
        farm.wait()
        assert said in farm.text("/")


def test_today_puts_the_urgent_first_and_keeps_what_a_drone_has_flown_past(farm):
    farm.find(*(message(label="leaf_mold") for _ in range(3)))
    farm.find(message(zone="row 9", state="end", reason="left_view", time=ago(WEEK_S)))
    farm.find(message(zone="last month", state="end", reason="left_view", time=ago(4 * WEEK_S)))
    farm.find(message(zone="cured", state="end", reason="gone"))
    rows = farm.client.get("/today.csv").text.splitlines()[1:]
    assert [row.split(",")[:4] for row in rows] == [
        ["same_day", "late_blight", "row 9", "1"],
        ["days", "leaf_mold", "bay 2", "3"],
    ]


@pytest.mark.parametrize(
    ("weeks", "trend"),
    [((0, 0, 1), "new"), ((1, 0, 1), ""), ((0, 1, 3), "spreading"), ((0, 1, 2), ""), ((0, 20, 25), "")],
)
def test_the_trend(weeks, trend):
    assert Outbreak("late_blight", weeks).trend == trend


def test_a_zone_has_its_weeks_its_canopy_and_its_own_weather(farm):
    farm.find(message(time=ago(WEEK_S)), *(message() for _ in range(4)))
    farm.decide(2, "false_alarm")
    farm.take("dev/weather", risk("low") | {"zones": {"bay 2": risk("high")}})
    farm.take("dev/stats", stats({"canopy": {"cover": 0.6, "yellow": 0.08}}))
    farm.wait()
    zones = farm.text("/zones")
    assert "Late blight Spreading 0 0 0 0 0 0 1 3" in zones
    assert " 8 Weather risk Late blight: high" in zones
    assert "Late blight High risk bay 2" in farm.text("/")
    farm.take("dev/status", b"offline")
    farm.wait()
    assert "Weather risk" not in farm.text("/zones")


def test_the_map_joins_findings_at_one_position_and_owns_up_to_the_rest(farm):
    farm.find(*(message(position={"lat": 52, "lon": 4}) for _ in range(2)), message())
    assert "2 findings, and 1 with no position" in farm.text("/map")
    assert "LB 2" in farm.text("/map")


@pytest.mark.parametrize(
    "query", ["show=nothing", "since=yesterday", "until=9999-12-31", "before=1", "before=a_b"]
)
def test_a_mistyped_filter_is_explained(farm, query):
    reply = farm.client.get(f"/api/findings?{query}")
    assert (reply.status_code, list(reply.json)) == (400, ["error"])


def test_a_scouts_photograph_is_answered_and_kept_once_if_it_has_a_zone(farm, monkeypatch):
    def upload(content, zone=""):
        return farm.client.post(
            "/photo", data={"photo": (io.BytesIO(content), "leaf.jpg"), "zone": zone}
        ).text

    monkeypatch.setattr("leafscout.Detector", Spotter)
    diseased = encode_jpeg(blotted((200, 150)))
    assert "No disease was found" in upload(encode_jpeg(canopy()), "bay 2")
    assert "It is too dark" in upload(encode_jpeg(canopy() // 30))
    assert "Cannot read leaf.jpg" in upload(b"not a picture")
    assert "Late blight" in upload(diseased)
    assert farm.findings() == []
    assert "pictures/" in upload(diseased, "bay 2") + upload(diseased, "bay 2")
    assert [(one["label"], one["zone"]) for one in farm.findings()] == [("late_blight", "bay 2")]


def test_with_a_token_only_the_health_check_is_open(tmp_path):
    farm = BenchFarm(tmp_path, web={"token": "a long enough token"})
    rules = [rule for rule in farm.client.application.url_map.iter_rules() if not rule.arguments]
    open_to_all = {
        rule.rule
        for rule in rules
        if farm.client.open(rule.rule, method=max(rule.methods - {"OPTIONS"})).status_code != 401
    }
    assert open_to_all == {"/healthz", "/login"}
