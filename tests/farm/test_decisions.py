"""A decision holds at once, reaches its device, and is in the treatment record."""

import csv
import io

import pytest

from testkit.farm import BenchFarm, ago, message, stats


def record(farm, query=""):
    return list(csv.DictReader(io.StringIO(farm.client.get(f"/findings.csv?{query}").text[1:])))


def receipt(farm, **more):
    assert farm.take("dev/cam0/receipt", farm.sent[-1][1] | more)


def test_a_decision_is_sent_again_after_a_restart_until_a_receipt_comes(farm, tmp_path):
    farm.find(found := message())
    farm.take("dev/status", b"offline")
    farm.wait()
    assert "is told when it is back" in farm.decide(1, "treated").text
    for _ in range(3):
        farm.wait(400)
    ((topic, request),) = farm.sent
    assert (topic, request["finding_id"]) == ("leafscout/dev/cam0/review", found["finding_id"])

    farm = BenchFarm(tmp_path)
    assert farm.findings("show=to_do") == []
    farm.take("dev/stats", stats())
    farm.wait(2000)
    receipt(farm)
    farm.wait(2000)
    assert farm.sent == [(topic, request)]
    assert farm.findings("show=to_do") == []


def test_decisions_about_one_finding_go_one_at_a_time(farm):
    farm.find(message())
    farm.take("dev/stats", stats())
    for decision in ("false_alarm", "undo"):
        farm.decide(1, decision)
    assert len(farm.findings("show=to_do")) == 1
    farm.wait()
    assert len(farm.sent) == 1
    receipt(farm)
    farm.wait()
    assert [request["decision"] for _, request in farm.sent] == ["false_alarm", "undo"]


def test_a_decision_waits_for_review_to_be_turned_on_and_says_how(farm):
    farm.find(message())
    farm.take("dev/stats", stats(commands=[], publish_crops=False))
    farm.wait()
    assert "commands = [&#34;review&#34;]" in farm.decide(1, "false_alarm").text
    assert "publish_crops = true" in farm.text("/findings?show=all")
    farm.wait()
    assert farm.sent == []
    farm.take("dev/stats", stats())
    farm.wait()
    assert len(farm.sent) == 1


def test_a_treatment_that_the_device_refuses_stays_in_the_record(farm):
    farm.find(message())
    farm.take("dev/stats", stats())
    farm.decide(1, "treated")
    farm.wait()
    receipt(farm, problem="it has no such finding")
    assert "did not take it: it has no such finding" in farm.text("/findings/1")
    assert [row["decision"] for row in record(farm, "show=treated")] == ["treated"]


def test_a_correction_changes_the_advice_and_the_task(farm):
    farm.find(message(label="leaf_mold", identified=False))
    assert "Act today" in farm.decide(1, "confirmed", label="Late Blight").text
    assert "Act today in bay 2" in farm.text("/")


@pytest.mark.parametrize(
    "fields",
    [
        {"decision": "undo"},
        {"decision": "burn"},
        {"decision": "confirmed", "label": "Healthy"},
        {"decision": "snoozed", "until": ago(60)},
    ],
)
def test_a_senseless_decision_is_refused(farm, fields):
    farm.find(message())
    assert farm.decide(1, **fields).status_code == 400
    assert farm.decide(2, "treated").status_code == 404


def test_a_snooze_runs_out_and_a_treated_finding_that_grows_comes_back(farm):
    farm.find(message(finding_id="snoozed"), message(finding_id="treated", severity=0.1))
    farm.decide(1, "snoozed", until=ago(-3600))
    farm.decide(2, "treated")
    farm.find(message(finding_id="treated", state="update", severity=0.2))
    farm.wait(3000)
    assert farm.findings("show=to_do") == []
    farm.find(message(finding_id="treated", state="update", severity=0.3))
    farm.wait(1000)
    assert len(farm.findings("show=to_do")) == 2


def test_the_record_has_every_treatment_that_was_not_taken_back(farm):
    first, second, mistake = ({"decision": "treated", "time": ago(days * 86400)} for days in (9, 2, 1))
    reviews = None, first, first | {"lapsed": True}, second, mistake, second
    farm.find(*(message(finding_id="f", sequence=n, review=review) for n, review in enumerate(reviews, 1)))
    (row,) = record(farm, "show=treated")
    assert row["treated"].split("; ")[1:] == [row["decided"]]


def test_treating_a_whole_list_spares_what_came_after_it_was_shown(farm):
    farm.find(message(), message(), message(zone="other"))
    assert 'name="through" value="3">Mark all 2 ' in farm.client.get("/findings?zone=bay 2").text
    farm.find(message())
    farm.client.post("/treated?zone=bay 2&show=to_do", data={"through": 3})
    assert [row["standing"] for row in record(farm)] == ["to_do", "to_do", "treated", "treated"]


def test_a_message_cannot_put_a_formula_in_any_sheet(farm):
    farm.find(message(zone="=1+1", label="\0@cmd", position={"lat": -33.5, "lon": 18.5}))
    farm.take("dev/stats", stats({"zone": "=1+1"}))
    farm.wait()
    for view in ("today", "findings", "zones", "cameras"):
        sheet = farm.client.get(f"/{view}.csv").text
        assert sheet.count("'=1+1") == sheet.count("=1+1") > 0
    assert (record(farm)[0]["label"], record(farm)[0]["lat"]) == ("'@cmd", "-33.5")
