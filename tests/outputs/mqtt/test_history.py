"""What a subscriber needs in order to lose nothing: numbers, history on request, and pictures."""

import json

import pytest

from leafscout.outputs.crops import Crops
from leafscout.outputs.messages import FindingCrop
from leafscout.outputs.outbox import Outbox
from testkit.broker import Broker
from testkit.service import Running, Uploads, finding
from testkit.spotter import Spotter


def station(folder, broker, **config):
    return Running(folder, Uploads(folder).uri, Spotter(), broker={"url": broker.url}, **config)


def fill(folder, findings, sent):
    (folder / "state").mkdir()
    with Outbox(folder / "state", create=True) as outbox:
        outbox.add(findings, sent=sent)
    Crops(folder / "state").save(findings[0].finding_id, b"picture" * 300)


def ask(farm, **request):
    count = len(farm.on("/history"))
    farm.publish("leafscout/dev/history/request", json.dumps(request))
    return farm.wait("/history", count + 1)[-1].json


@pytest.mark.parametrize(("limit", "count"), [(None, 450), (600, 4)])
def test_a_gap_is_fetched_page_by_page_and_raises_no_alert(tmp_path, limit, count):
    fill(tmp_path, findings := [finding(f"cam{i % 2}") for i in range(count)], sent=True)
    with Broker(tmp_path, settings=[f"max_packet_size {limit + 200}"] if limit else []) as broker:
        farm, fetched, first = broker.subscribe(), [], 2
        with station(tmp_path, broker):
            farm.wait("dev/status")
            for nonsense in ("[]", '{"first": 0, "last": 1e99}', "x" * 600):
                farm.publish("leafscout/dev/history/request", nonsense)
            while first <= count:
                page = ask(farm, first=first, last=10**9, pictures=True)
                assert len(page["messages"]) <= 200
                fetched, first = fetched + page["messages"], page["last"] + 1
            assert ask(farm, first=first, last=first + 5)["messages"] == []
    assert [(one["sequence"], one["message_id"]) for one in fetched] == [
        (number, one.message_id) for number, one in enumerate(findings[1:], 2)
    ]
    assert farm.findings() == farm.on("/finding_crop") == []


def test_a_picture_waits_with_its_finding_goes_once_and_can_be_fetched_again(tmp_path):
    new = finding()
    fill(tmp_path, [new, finding(state="end", finding_id=new.finding_id)], sent=False)
    with Broker(tmp_path) as broker:
        farm = broker.subscribe()
        with station(tmp_path, broker, findings={"publish_crops": True}):
            farm.wait("/detections", 2)
            ask(farm, first=1, last=2, pictures=True)
    kinds = [one.topic.rpartition("/")[2] for one in farm.messages]
    assert [kind for kind in kinds if kind in ("finding_crop", "detections", "history")] == [
        *("finding_crop", "detections", "detections"),
        *("finding_crop", "history"),
    ]
    assert FindingCrop(**farm.on("/finding_crop")[0].json).content == b"picture" * 300


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("setting", ["max_packet_size 1800", "message_size_limit 1800"])
def test_a_picture_that_the_broker_will_not_take_holds_no_finding_up(tmp_path, version, setting):
    fill(tmp_path, [finding(), finding()], sent=False)
    with Broker(tmp_path, settings=[setting]) as broker:
        farm, config = broker.subscribe(), {"broker": {"url": broker.url, "version": version}}
        with Running(
            tmp_path, Uploads(tmp_path).uri, Spotter(), findings={"publish_crops": True}, **config
        ) as one:
            one.wait_for(lambda: len({message["message_id"] for message in farm.findings()}) == 2)
    assert not any(message["reduced"] for message in farm.findings())
