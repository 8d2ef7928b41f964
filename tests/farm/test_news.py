"""Who is told what, and when."""

import pytest

from leafscout.farm import news
from testkit.farm import BenchFarm, ago, message, stats

GROUP_S = 15 * 60


class Phone:
    """Is told what is due, as an address's thread would tell it."""

    def __init__(self, farm):
        self.farm, self.told, self.sent_s = farm, 0, 0
        with farm.store.writing() as db:
            db.execute("REPLACE INTO recipients VALUES ('phone', 0, 0)")

    def after(self, seconds):
        farm, alert = self.farm, None
        farm.wait(seconds)
        with farm.store.writing() as db:
            if news.is_due(db, self.told, self.sent_s, farm.now_s, GROUP_S):
                alert = news.compose(db, self.told, news.latest(db), farm.book, "http://farm/")
                self.told, self.sent_s = news.latest(db), farm.now_s if alert else self.sent_s
                db.execute("UPDATE recipients SET told = ?", (self.told,))
        return alert


@pytest.fixture
def phone(farm):
    return Phone(farm)


def test_the_first_urgent_finding_goes_at_once_and_fifty_more_are_one_message(farm, phone):
    farm.find(message(position={"lat": 52.0116, "lon": 4.3571}))
    alert = phone.after(4)
    assert (alert.title, alert.urgent) == ("Late blight in bay 2", True)
    assert alert.body.endswith("Camera cam0 of dev, at 52.01160, 4.35710.\nhttp://farm/findings/1")
    for number in range(50):
        farm.find(message(zone=f"row {number % 10}"))
        assert phone.after(10) is None
    alert = phone.after(GROUP_S - 490)
    assert alert.title == "Late blight in 10 places"
    assert "row 0 (5), row 1 (5), row 2 (5), row 3 (5), and 6 more. Act today." in alert.body
    assert phone.after(GROUP_S) is None


def test_another_urgent_disease_or_one_after_a_false_alarm_does_not_wait(farm, phone):
    farm.find(message())
    phone.after(4)
    farm.find(message(label="mosaic_virus", identified=False))
    assert phone.after(4).title == "Possible tomato mosaic virus in bay 2"
    farm.decide(1, "false_alarm")
    farm.find(message(zone="bay 3"))
    assert phone.after(4).title == "Late blight in bay 3"


def test_a_finding_is_news_again_only_when_it_gets_worse(farm, phone):
    farm.find(message(finding_id="f", label="leaf_mold", sequence=1))
    assert phone.after(4) is None
    assert phone.after(60).urgent is False
    farm.find(message(finding_id="f", label="leaf_mold", sequence=2, state="update"))
    assert phone.after(GROUP_S) is None
    farm.find(message(finding_id="f", sequence=3, state="update"))
    assert phone.after(4).urgent
    treated = {"decision": "treated", "time": ago()}
    farm.find(message(finding_id="f", sequence=4, state="update", review=treated))
    assert phone.after(GROUP_S) is None
    farm.find(message(finding_id="f", sequence=5, state="update", review=treated | {"lapsed": True}))
    assert phone.after(4).urgent


def test_what_was_dealt_with_before_its_alert_is_left_out(farm, phone):
    farm.find(*(message(finding_id=name) for name in "abcd"))
    farm.decide(1, "treated")
    farm.decide(2, "false_alarm")
    farm.decide(3, "snoozed", until=ago(-3600))
    farm.find(message(finding_id="d", state="end", reason="gone"))
    assert phone.after(GROUP_S) is None
    assert phone.after(3600) is None
    assert phone.after(4).body.endswith("findings/3")


def test_a_new_address_is_not_told_the_past_nor_kept_waiting_by_it(farm, tmp_path):
    farm.find(message(zone="before"))
    farm = BenchFarm(tmp_path, notify={"urls": "json://127.0.0.1:9/never-called"})
    with farm.store.writing() as db:
        farm.alerts.enrol(db)
    farm.find(message(zone="after"))
    assert Phone(farm).after(4).title == "Late blight in after"


def test_a_backlog_is_one_quiet_message_and_last_months_is_none(farm, phone):
    farm.find(message(age_s=30 * 86400, zone="long ago"))
    farm.find(message(age_s=3 * 86400), message(age_s=None, clock_trusted=False))
    assert phone.after(4) is None
    alert = phone.after(60)
    assert (alert.title, alert.urgent) == ("Late blight in bay 2", False)
    assert "reported late" in alert.body


def test_a_silent_camera_is_told_once_and_a_blip_or_a_stop_is_not(farm, phone):
    for device in ("blip", "parked", "dead"):
        farm.take(f"{device}/stats", stats())
        farm.take(f"{device}/status", b"stopped" if device == "parked" else b"offline")
    assert phone.after(0) is None
    farm.take("blip/status", b"online")
    assert phone.after(61) is None
    alert = phone.after(4)
    assert alert.body.splitlines() == [alert.title, "http://farm/cameras"]
    assert alert.title.startswith("Camera cam0 of dead in bay 2 is silent.")
    farm.take("blip/status", b"stopped")
    assert phone.after(2 * GROUP_S) is phone.after(2 * GROUP_S) is None


def test_a_device_that_the_broker_has_forgotten_is_missed_until_it_is_retired(farm, tmp_path):
    farm.take("dev/stats", stats())
    farm = BenchFarm(tmp_path)
    farm.wait()
    farm.wait(20)
    assert "bay 2 Silent" in farm.text("/")
    farm.client.post("/retire", data={"device": "dev"})
    farm.wait()
    assert "Silent" not in farm.text("/")
    farm.take("dev/stats", stats())
    farm.wait()
    assert "1 of 1 watching" in farm.text("/")


def test_a_night_is_no_news_but_a_whole_day_of_darkness_is(farm, phone):
    alerts = []
    for _ in range(24):
        farm.now_s += 3600
        farm.take("dev/stats", stats({"status": "blind", "problem": "dark"}))
        alerts.append(phone.after(0))
    assert [hour for hour, alert in enumerate(alerts) if alert] == [21]


def test_losing_the_broker_is_one_alert_and_no_camera_is_said_to_watch(farm, phone):
    farm.take("dev/stats", stats())
    farm.hub.connection.connected.clear()
    assert phone.after(0) is phone.after(61) is None
    assert "cannot reach its broker" in phone.after(4).title
    assert "0 of 1 watching" in farm.text("/")
