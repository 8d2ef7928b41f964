"""Decisions, against the tracker and without the service."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import load_advice
from leafscout.findings.deciding import decide, taught_by
from leafscout.findings.georeferencing import Georeferencer
from leafscout.findings.pipeline import Equipment, Pipeline
from leafscout.findings.review import ReviewRequest
from leafscout.geo.settings import PositionSettings
from leafscout.sources.frames import Frame
from testkit.service import finding
from testkit.spotter import MOLD, Spotter, blotted, canopy

ADVICE, MANIFEST = load_advice(), Spotter().model.manifest
LEAF, TOMORROW = blotted((200, 150)), (datetime.now(timezone.utc) + timedelta(days=1)).isoformat()


def decided(latest, decision, earlier=(), in_view=False, **more):
    request = ReviewRequest.parse({"finding_id": latest.finding_id, "decision": decision, **more})
    return decide(request, latest, earlier, in_view, MANIFEST, ADVICE)


class Camera(Spotter):
    """Takes a picture every five minutes, of leaves whose `severity` can be set."""

    def __init__(self):
        super().__init__()
        self.severity, self._now_s = 0.2, 0
        equipment = Equipment(self, Georeferencer(PositionSettings()), ADVICE)
        self.pipeline = Pipeline(equipment, "cam0", stills=True)
        (self.first,) = self.sees(LEAF)

    def _predict(self, candidate):
        prediction = super()._predict(candidate)
        prediction.maps[2] *= self.severity
        return prediction

    def sees(self, image, times=12):
        messages = []
        for _ in range(times):
            self._now_s += 300
            frame = Frame(image, "uploads", 0, self._now_s, datetime.now(timezone.utc))
            messages += self.pipeline.examine(frame).findings
        return messages

    def decide(self, decision, **more):
        (message,) = decided(self.first, decision, in_view=True, **more)
        self.pipeline.revise(message)
        return message


@pytest.mark.parametrize("more", [{"decision": "treated"}, {"decision": "snoozed", "until": TOMORROW}])
def test_a_finding_that_is_dealt_with_is_silent_until_it_grows(more):
    camera = Camera()
    assert camera.decide(**more).is_quiet()
    camera.pipeline.examiner.interrupt()
    camera.severity = 0.3
    assert camera.sees(LEAF) == []
    camera.severity = 0.4
    (update,) = camera.sees(LEAF)
    assert (update.state, update.review.decision, update.is_quiet()) == ("update", more["decision"], False)


def test_a_snooze_runs_out_once():
    camera = Camera()
    snoozed = camera.decide("snoozed", until=TOMORROW)
    assert camera.pipeline.end_snoozes(None) == []
    camera.decide("snoozed", time="2020-01-01T00:00Z", until="2020-01-02T00:00Z")
    (update,) = camera.pipeline.end_snoozes(None)
    assert (update.review.lapsed, update.finding_id) == (True, snoozed.finding_id)
    assert camera.pipeline.end_snoozes(None) == []


@pytest.mark.parametrize("typed", ["leaf_mold", "Leaf mould", "Tomato___Leaf_Mold"])
def test_a_corrected_name_sticks_with_its_advice(typed):
    camera = Camera()
    corrected = camera.decide("confirmed", label=typed)
    camera.severity = 0.5
    later = camera.sees(LEAF) + camera.sees(canopy())
    assert [one.state for one in later] == ["update", "end"]
    for message in (corrected, *later):
        assert (message.label, message.identified) == ("leaf_mold", True)
        assert message.advice == ADVICE.for_finding("leaf_mold", True)


@pytest.mark.parametrize(("severity", "colour"), [(0.4, {}), (0.2, {"colour": MOLD})])
def test_a_dismissed_leaf_is_a_new_finding_when_it_changes(severity, colour):
    camera = Camera()
    camera.decide("false_alarm")
    assert camera.sees(LEAF) == []
    camera.severity = severity
    new = camera.sees(blotted((200, 150), **colour))[0]
    assert (new.state, new.review) == ("new", None)
    assert new.finding_id != camera.first.finding_id


def test_a_dismissed_leaf_does_not_end_again_and_hides_no_other():
    camera = Camera()
    camera.decide("false_alarm")
    (other,) = camera.sees(blotted((200, 150), (400, 60)))
    assert [one.finding_id for one in camera.pipeline.end_all("source_ended")] == [other.finding_id]


DECISIONS = [{"decision": name} for name in ("confirmed", "false_alarm", "treated")]
DECISIONS += [{"decision": "confirmed", "label": "gray spot"}, {"decision": "snoozed", "until": TOMORROW}]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(DECISIONS), max_size=5), st.sampled_from(["open", "ended", "untracked"]))
def test_undo_retraces_any_decisions(decisions, kind):
    ended = {"state": "end", "reason": "gone"} if kind == "ended" else {"state": "update"}
    latest, earlier = finding(identified=False, tracked=kind != "untracked", **ended), []
    for one in decisions:
        if messages := decided(latest, earlier=earlier, in_view=kind == "open", **one):
            assert messages[0].state == ("end" if one["decision"] == "false_alarm" else "update")
            earlier, latest = [*earlier, latest], messages[-1]
    while earlier:
        latest = decided(latest, "undo", earlier, kind == "open")[-1]
        assert replace(latest, message_id="") == replace(earlier.pop(), message_id="")
    assert taught_by([latest]) is None
    with pytest.raises(LeafscoutError, match="no decision to take back"):
        decided(latest, "undo")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"decision": "delete"}, "decision: Input should be"),
        ({"decision": "confirmed", "label": "Healthy"}, "no disease"),
        ({"decision": "confirmed", "label": "?!"}, "a letter or a digit"),
        ({"decision": "confirmed", "label": "x" * 99}, "at most 64"),
        ({"decision": "treated", "label": "leaf_mold"}, "only `confirmed`"),
        ({"decision": "snoozed"}, "needs `until`"),
        ({"decision": "snoozed", "until": "Tuesday"}, "write a time"),
        ({"decision": "snoozed", "until": "2020-01-01"}, "has passed"),
    ],
)
def test_a_bad_decision_names_its_fault(more, words):
    with pytest.raises(LeafscoutError, match=words):
        decided(finding(), **more)
