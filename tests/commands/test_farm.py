"""`leafscout farm` as a process, with Mosquitto, a real service, a webhook and a browser."""

import json
import sys

import pytest

from leafscout.outputs.outbox import Outbox
from testkit.broker import Broker, wait_for
from testkit.browser import SCREENS, chromium, open_page, scrolls_sideways
from testkit.farm import FarmProcess, Webhook, message, stats
from testkit.needs import leafscout
from testkit.service import Service, Uploads, finding, stored
from testkit.spotter import blotted

DETECTIONS = "leafscout/dev/cam0/detections"
DEVICE = 'commands = ["review"]\nstats_s = 1\nclock = "trusted"\n[findings]\npublish_crops = true\n'
HOSTILE = "<img src=x onerror=alert(1)>\"'</script>{{ 7 * 7 }}" + "W" * 90


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, settings=["max_queued_messages 50"]) as broker:
        broker.device = broker.subscribe("nothing")
        yield broker


def test_a_kill_loses_neither_a_message_nor_an_alert_and_the_address_is_never_shown(tmp_path, broker):
    sent = [message() for _ in range(40)]
    with Webhook() as hook:
        hook.failing = True
        (config := tmp_path / "farm.toml").write_text(
            f'[notify]\nurls = ["{hook.url}"]\nlink = "farm.example:80"'
        )
        with FarmProcess(tmp_path, broker, "--config", config) as first:
            for payload in ("junk", json.dumps(sent[0])):
                broker.device.publish(DETECTIONS, payload)
            wait_for(lambda: "address 1 (JSON) fail" in first.log)
            shown = first.get("") + first.get("metrics")
        for one in sent:
            broker.device.publish(DETECTIONS, json.dumps(one))
        hook.failing = False
        with FarmProcess(tmp_path, broker, "--config", config) as second:
            wait_for(lambda: hook.alerts and len(second.findings()) == 40)
            assert second.metric("messages_malformed_total") == 1
            assert json.loads(second.get("healthz"))["ok"]
            second.process.terminate()
            assert second.process.wait(30) == 0
    (alert,) = hook.alerts
    assert (alert["title"], "\nhttp://farm.example:80/" in alert["message"]) == ("Late blight in bay 2", True)
    kept = b"".join(path.read_bytes() for path in (tmp_path / "farm").iterdir()).decode(errors="replace")
    assert "s3cr3t" not in first.log + second.log + shown + kept


def test_a_test_alert_says_which_address_took_it():
    with Webhook() as good, Webhook() as bad:
        bad.failing = True
        done = leafscout("farm", "--test-alert", "--notify", bad.url, "--notify", good.url)
    assert (done.returncode, done.stderr, len(good.alerts)) == (1, "", 1)
    assert done.stdout == "address 1 (JSON): not sent\naddress 2 (JSON): sent\n"
    assert "no address" in leafscout("farm", "--test-alert").stderr


def test_what_the_brokers_queue_dropped_is_fetched_and_a_decision_waits_for_the_device(tmp_path, broker):
    uploads = Uploads(tmp_path)
    words = "--source", uploads.uri, "--broker", broker.url
    with FarmProcess(tmp_path, broker):
        pass
    (tmp_path / "state").mkdir()
    with Outbox(tmp_path / "state", create=True) as outbox:
        outbox.add([finding(tracked=False) for _ in range(300)])
    everything = broker.subscribe("leafscout/dev/stats")
    with Service(tmp_path, *words, config=DEVICE) as device:
        uploads.add(blotted((200, 150)), times=4)
        wait_for(
            lambda: any(
                m.json["sequence"] > 300 and not m.json["outbox"]["depth"] for m in everything.messages
            )
        )
        with FarmProcess(tmp_path, broker) as farm:
            wait_for(lambda: len(farm.findings()) == 301)
            assert farm.metric("messages_lost") == 0
            page = farm.get("findings?since=2000-01-01&show=all")
            device.kill()
            broker.stop()
            number = next(n for n in range(301, 0, -1) if "pictures/" in farm.get(f"findings/{n}"))
            farm.get(f"review?finding={number}", {"decision": "treated"})
    assert "301 findings" in page
    broker.start()
    with FarmProcess(tmp_path, broker) as farm, Service(tmp_path, *words, config=DEVICE):
        wait_for(lambda: any(one["review"] for one in farm.findings()))
        wait_for(lambda: farm.metric("decisions_waiting") == 0)
        assert "on its way" not in farm.get(f"findings/{number}")
    assert [one["review"]["decision"] for one in stored(tmp_path / "state") if one["review"]] == ["treated"]


def test_every_view_fits_a_phone_and_a_desktop_and_text_stays_text(tmp_path, broker):
    reviews = broker.subscribe("leafscout/+/+/review")
    with FarmProcess(tmp_path, broker) as farm, chromium() as browser:
        broker.device.publish(
            "leafscout/dev/stats", json.dumps(stats({"status": "blind", "problem": HOSTILE}))
        )
        for text in (HOSTILE, "late_blight", "late_blight"):
            one = message(label=text, zone=text, position={"lat": 52, "lon": 4, "of": text})
            broker.device.publish(DETECTIONS, json.dumps(one))
        wait_for(lambda: len(farm.findings()) == 3 and "Blind" in farm.get(""))
        for count, screen in enumerate(SCREENS.values(), 1):
            with open_page(browser, farm.url, screen) as page:
                for path in ("findings/1", "findings", "zones", "map", "cameras", "photo", ""):
                    page.goto(farm.url + path)
                    assert not scrolls_sideways(page), path
                    assert page.locator("main img[src=x]").count() == 0
                page.click(".places a")
                page.locator("button[value=treated]").first.click()
                page.wait_for_selector(".decided")
                assert reviews.wait("review", count)[-1].json["decision"] == "treated"
                page.select_option("[name=show]", "treated")
                page.wait_for_selector(f"text=Treated: {count} finding")


@pytest.mark.parametrize(
    "words", [["--notify", "nosuch://s3cr3t/topic"], ["--notfy", "ntfy://s3cr3t"], ["--notify", "s3cr3t"]]
)
def test_a_mistyped_alert_address_is_refused_and_not_repeated(tmp_path, words):
    done = leafscout("farm", "--state-dir", tmp_path, *words)
    assert done.returncode in (1, 2)
    assert "s3cr3t" not in done.stderr + done.stdout
    assert "Traceback" not in done.stderr


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['apprise'] = None; from leafscout.cli import main; sys.exit(main())"
    done = leafscout("farm", command=[sys.executable, "-c", script])
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install '.[farm]'" in done.stderr
