"""What the farm makes of the messages that reach it."""

import json
import sqlite3
import threading
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafscout.farm import gaps
from leafscout.outputs.messages import FindingCrop
from leafscout.outputs.mqtt.connection import Delivery
from testkit.farm import BenchFarm, ago, message, stats

JPEG = b"\xff\xd8\xff" + bytes(60_000)
VIEWS = (
    "/",
    "/findings?show=all",
    "/zones",
    "/map?show=all",
    "/cameras",
    "/photo",
    "/metrics",
    "/findings.csv",
)
SMALLEST = (
    "schema message_id finding_id state tracked reason time age_s label confidence identified box position"
)


@pytest.mark.parametrize("numbered", [True, False])
def test_the_latest_message_stands_in_whatever_order_they_come(farm, numbered):
    for number, order in enumerate(permutations(range(3))):
        story = [
            message(finding_id=str(number), state=state, sequence=3 * number + n + 1 if numbered else None)
            for n, state in enumerate(["new", "update", "end"])
        ]
        farm.find(*[story[n] for n in order * 2])
        assert story[2] in farm.findings()
    assert "18 messages about 6 findings" in farm.text("/cameras")


def test_the_api_pages_newest_first_without_a_repeat_or_a_hole(farm):
    sent = [message(time=ago(5000 - n // 2)) for n in range(1005)]
    farm.find(*sent)
    first = farm.client.get("/api/findings")
    rest = farm.client.get("/api/" + first.headers["Link"].partition(">")[0][1:])
    assert (len(first.json), "Link" in rest.headers) == (1000, False)
    assert first.json + rest.json == sent[::-1]


def test_old_and_reduced_messages_get_a_zone_and_advice(farm):
    whole = message()
    newer = "sequence", "stream", "review", "age_s", "sent_at", "reduced", "single_sighting"
    farm.take("dev/stats", stats({"zone": "north"}))
    farm.find({key: whole[key] for key in SMALLEST.split()})
    farm.find({key: value for key, value in message().items() if key not in newer})
    today = farm.text("/")
    assert "Late blight Act today" in today
    assert "north New 1 finding" in today
    assert "bay 2 New 1 finding" in today


def test_what_an_old_device_had_open_is_taken_from_its_summary(farm):
    found = message()
    farm.take("old/cam0/summary", {"open": [found]})
    for _ in range(2):
        farm.take("old/stats", {"cameras": {"cam0": {"status": "online"}}})
    assert [one["finding_id"] for one in farm.findings("show=to_do")] == [found["finding_id"]]
    farm.find(found | {"state": "end", "reason": "gone"}, device="old")
    assert farm.findings("show=to_do") == []


def test_a_wrong_clock_neither_buries_a_finding_nor_pins_it_on_top(farm):
    farm.find(message(time="2099-01-01T00:00:00Z", age_s=60, finding_id="ahead"))
    farm.find(message(time="1970-01-02T00:00:00Z", clock_trusted=False, tracked=False, finding_id="behind"))
    farm.find(message(time=ago(30), finding_id="right"))
    assert [one["finding_id"] for one in farm.findings("show=to_do")] == ["behind", "right", "ahead"]


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xff",
        b"[]",
        b"[" * 50_000,
        message(confidence=float("nan")),
        message(box=[float("inf")]),
        message(label="\ud800"),
        message(time="0001-01-01T00:00:00+12:00"),
        message(sequence=2**70),
        message(position={"lat": 91, "lon": 0}),
        message(review={"decision": "snoozed", "time": "now"}),
        message(source="x" * 70_000),
    ],
    ids=range(12),
)
def test_a_malformed_finding_is_passed_over(farm, payload):
    assert not farm.take("dev/cam0/detections", payload)
    assert farm.findings() == []


def test_a_strange_status_makes_no_device(farm):
    assert not farm.take("toaster/status", b"toasting")
    farm.wait()
    assert "Waiting for the first device" in farm.text("/")


_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from([ago(), "", " "]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["urgency", "lat"]), inner),
    max_leaves=3,
)


def test_no_value_in_any_field_breaks_a_view(farm):
    @given(_ANYTHING)
    def send(value):
        plain = message(position={"lat": 52, "lon": 4})
        farm.take(
            "dev/cam0/detections", *(plain | {"finding_id": f"{key}{value}", key: value} for key in plain)
        )
        farm.take(
            "dev/stats",
            *(stats(**{key: value}) for key in stats()),
            *(stats({key: value}) for key in ("status", "zone")),
        )
        for topic in (
            "dev/weather",
            "dev/history",
            "dev/cam0/receipt",
            "dev/cam0/finding_crop",
            "dev/cam0/summary",
        ):
            farm.take(topic, json.dumps(value).encode())

    send()
    farm.wait()
    assert all(farm.text(view) for view in VIEWS)
    assert all(farm.text(f"/findings/{number}") for number in range(1, 400, 7))


def test_nothing_is_acknowledged_until_it_is_on_the_disk(farm):
    acknowledged, stop = [], threading.Event()
    stop.set()
    for payload in (json.dumps(message(source="x" * 20_000)).encode(), b"junk"):
        farm.hub.connection.on_delivery(
            Delivery(
                "leafscout/dev/cam0/detections",
                payload,
                False,
                lambda: acknowledged.append(len(farm.findings())),
            )
        )
    with farm.store.writing() as db:
        db.execute("PRAGMA max_page_count = 1")
    farm.hub.turn(stop)
    assert (acknowledged, farm.client.get("/healthz").status_code) == ([], 503)
    with farm.store.writing() as db:
        db.execute("PRAGMA max_page_count = 100000")
    farm.hub.turn(stop)
    assert (acknowledged, farm.client.get("/healthz").status_code) == ([1, 1], 200)
    assert "leafscout_farm_messages_malformed_total 1.0" in farm.text("/metrics")


def test_the_gaps_are_exactly_the_numbers_that_have_not_come(farm):
    @given(st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=1))
    def check(numbers):
        with farm.store.writing() as db:
            for number, came in numbers:
                gaps.expect(db, "dev", "s", number, came)
            missing = [
                n
                for first, last in db.execute("SELECT first, last FROM gaps")
                for n in range(first, last + 1)
            ]
            db.rollback()
        assert missing == [n for n in range(1, max(numbers)[0] + 1) if (n, True) not in numbers]

    check()


def test_a_gap_is_asked_for_and_what_the_device_lacks_is_counted_as_lost(farm):
    sent = [message(sequence=n, stream="s") for n in range(1, 10)]
    farm.find(sent[0], sent[4])
    farm.take("dev/stats", stats(sequence=9, outbox={"depth": 2}))
    farm.wait()
    farm.wait()
    farm.take("dev/history", {"stream": "s", "first": 2, "last": 4, "messages": [sent[1], "junk", sent[3]]})
    asked = [(topic, request["first"], request["last"]) for topic, request in farm.sent]
    assert asked == [("leafscout/dev/history/request", 2, 4), ("leafscout/dev/history/request", 6, 7)]
    assert len(farm.findings()) == 4
    assert "4 messages still to come from the device. 1 message never came" in farm.text("/cameras")


def test_a_device_with_a_new_state_directory_is_not_taken_for_repeats(farm):
    farm.find(message(sequence=1, stream="old"), message(sequence=1, stream="new"))
    assert len(farm.findings()) == 2


def test_a_better_picture_replaces_the_first_and_the_oldest_make_room(tmp_path):
    farm = BenchFarm(tmp_path, pictures_mb=0.15)
    for name, ending in (("a", b""), ("b", b""), ("b", b"better"), ("c", b"")):
        assert farm.take("dev/cam0/finding_crop", vars(FindingCrop.of(name, JPEG + ending)))
    assert not farm.take("dev/cam0/finding_crop", vars(FindingCrop.of("d", b"<svg>")))
    farm.find(*(message(finding_id=name) for name in "abc"))
    assert ["pictures/" in farm.client.get(f"/findings/{n}").text for n in (1, 2, 3)] == [False, True, True]
    assert farm.client.get("/pictures/3.jpg").data == JPEG + b"better"


def test_a_later_releases_file_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "farm.sqlite3").execute("PRAGMA user_version = 99").close()
    with pytest.raises(Exception, match="upgrade leafscout"):
        BenchFarm(tmp_path)
