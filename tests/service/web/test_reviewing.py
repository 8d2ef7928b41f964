"""A grower's presses in real Chromium, on the real service, heard through a real broker."""

import json
import re
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from leafscout.findings.advice import load_advice
from leafscout.outputs.outbox import Outbox
from testkit.broker import Broker, wait_for
from testkit.browser import PHONE, SCREENS, open_page, says, scrolls_sideways
from testkit.media import write_picture
from testkit.service import Service, finding
from testkit.spotter import blotted


@contextmanager
def finished_run(folder, *words, pictures=2, stay_s=600, commands=()):
    """Yield a service whose source, a folder with one finding in each picture, has already ended."""
    for number in range(pictures):
        write_picture(folder / "walk" / f"{number}.jpg", blotted((120 + 200 * number, 150), radius=40))
    config = f"commands = {list(commands)}\n[web]\nlisten = 0\nstay_s = {stay_s}"
    with Service(folder, "--source", folder / "walk", *words, config=config) as service:
        service.says("the page stays")
        url = re.search(r"the page is at (\S+)", service.log)[1]
        yield SimpleNamespace(service=service, url=url, labelled=service.state_dir / "labelled")
    assert "Traceback" not in service.log


def press(card, name):
    card.get_by_role("button", name=name, exact=True).click()


def shows(card, text):
    card.filter(has_text=text).wait_for()


def labels(run):
    return sorted(path.parent.name for path in run.labelled.rglob("*.jpg"))


@pytest.mark.parametrize("screen", SCREENS)
def test_every_decision_reaches_the_farm(browser, tmp_path, screen):
    with Broker(tmp_path) as broker:
        farm = broker.subscribe()

        def heard(decision):
            wait_for(lambda: (farm.on("/detections")[-1].json["review"] or {}).get("decision") == decision)
            return farm.on("/detections")[-1].json

        with (
            finished_run(tmp_path, "--broker", broker.url) as run,
            open_page(browser, run.url, SCREENS[screen]) as page,
        ):
            says(page, "#finished", "The source has ended")
            page.get_by_role("link", name="Findings", exact=True).click()
            card, other = page.locator(".finding").first, page.locator(".finding").last

            press(card, "Confirm")
            shows(card, "✓ Confirmed")
            assert heard("confirmed")["finding_id"] == card.get_attribute("id")
            assert "Act today" in card.inner_text()
            assert labels(run) == ["late_blight"]

            card.get_by_text("Correct", exact=True).click()
            card.locator("select").select_option("leaf_mold")
            assert not scrolls_sideways(page)
            press(card, "Save")
            shows(card.locator("h3"), "Leaf mold")
            assert load_advice().labels["leaf_mold"].confirm in card.text_content()
            assert labels(run) == ["leaf_mold"]

            press(card, "Treated")
            shows(card, "✓ Treated")
            assert heard("treated")["label"] == "leaf_mold"

            card.get_by_text("Snooze", exact=True).click()
            press(card, "A week")
            shows(card, "Snoozed until")
            assert heard("snoozed")["review"]["until"]

            press(other, "False alarm")
            shows(other, "✓ False alarm")
            assert heard("false_alarm")["reason"] == "dismissed"
            assert labels(run) == ["healthy", "leaf_mold"]
            press(other, "Undo")
            shows(other, "Act today")
            assert labels(run) == ["leaf_mold"]
            assert run.service.stop() == 0


def test_the_labelled_picture_follows_decisions_over_mqtt(browser, tmp_path):
    with Broker(tmp_path) as broker:
        farm = broker.subscribe()
        with (
            finished_run(tmp_path, "--broker", broker.url, pictures=1, commands=["review"]) as run,
            open_page(browser, f"{run.url}findings") as page,
        ):
            press(card := page.locator(".finding"), "Confirm")
            shows(card, "✓ Confirmed")
            steps = [
                ({"decision": "treated"}, ["late_blight"]),
                ({"decision": "confirmed", "label": "leaf_mold"}, ["leaf_mold"]),
                ({"decision": "false_alarm"}, ["healthy"]),
                *(({"decision": "undo"}, [label]) for label in ("leaf_mold", "late_blight", "late_blight")),
                ({"decision": "undo"}, []),
            ]
            for count, (decision, filed) in enumerate(steps, 1):
                request = json.dumps(decision | {"finding_id": card.get_attribute("id")})
                farm.publish("leafscout/dev/cam0/review", request)
                assert (farm.wait("/receipt", count)[-1].json["problem"], labels(run)) == (None, filed)


def test_an_answer_goes_to_the_card_that_was_pressed(browser, tmp_path):
    with finished_run(tmp_path) as run, open_page(browser, f"{run.url}findings") as page:
        slow, quick = page.locator(".finding").first, page.locator(".finding").last
        held = []
        page.route("**/review?*", lambda route: held.append(route), times=1)
        press(slow, "Treated")
        quick.get_by_text("Correct", exact=True).click()
        quick.locator("select").select_option(label="Something else…")
        quick.get_by_label("New label").fill("<b>Spray</b> residue")
        press(quick, "Save")
        shows(quick, "✓ Confirmed")
        assert "✓" not in slow.inner_text()
        held[0].continue_()
        shows(slow, "✓ Treated")
        assert "✓ Treated" not in quick.inner_text()
        assert labels(run) == ["b_spray_b_residue"]

        slow.get_by_text("Correct", exact=True).click()
        slow.locator("select").select_option("no_leaf")
        press(slow, "Save")
        shows(slow, "✓ False alarm")
        assert labels(run) == ["b_spray_b_residue", "no_leaf"]

        run.service.stop()
        press(quick, "Treated")
        shows(quick, "no answer")


def test_all_findings_can_be_paged_through_and_filtered(browser, tmp_path):
    (tmp_path / "state").mkdir()
    old = [
        finding(state="end", reason="gone", label=label, advice=load_advice().for_finding(label, True))
        for label in ["late_blight", "leaf_mold"] * 30
    ]
    with Outbox(tmp_path / "state", create=True) as outbox:
        outbox.add(old, ("cam0", ""), sent=True)
    with finished_run(tmp_path, pictures=1) as run, open_page(browser, f"{run.url}findings", PHONE) as page:

        def walk():
            seen = page.eval_on_selector_all(".finding", "cards => cards.map(card => card.id)")
            if not page.locator("[rel=next]").count():
                return seen
            with page.expect_navigation():
                page.click("[rel=next]")
            return seen + walk()

        assert walk()[1:] == [one.finding_id for one in reversed(old)]
        for name, value in (("Disease", "late_blight"), ("State", "ended")):
            with page.expect_navigation():
                page.get_by_label(name).select_option(value)
        says(page, "#total", "30 findings")
        assert "Act today" in page.locator(".finding").first.inner_text()
        assert walk() == [one.finding_id for one in reversed(old[::2])]


def test_lessons_are_taught_listed_exported_and_undone(browser, tmp_path):
    with finished_run(tmp_path) as run, open_page(browser, f"{run.url}findings", PHONE) as page:
        press(page.locator(".finding").first, "False alarm")
        says(page, ".finding", "✓ False alarm")
        page.get_by_role("link", name="Teach").click()
        clear = page.get_by_role("button", name="These are healthy")
        assert clear.is_disabled()
        page.locator(".patches label").first.click()
        clear.click()
        page.locator(".lesson").nth(1).wait_for()
        assert not scrolls_sideways(page)

        with page.expect_download() as download:
            page.get_by_role("link", name="Export all 2").click()
        assert [name.partition("/")[0] for name in zipfile.ZipFile(download.value.path()).namelist()] == [
            "healthy"
        ] * 2

        for left in (1, 0):
            press(page.locator(".lesson").first, "Undo")
            page.locator(".lesson").nth(left).wait_for(state="detached")
        assert labels(run) == []
        page.goto(f"{run.url}findings?show=unreviewed")
        says(page, "#total", "2 findings")


def test_a_script_that_runs_a_finite_source_ends(tmp_path):
    with finished_run(tmp_path, stay_s=0.5) as run:
        assert run.service.finish() == 0
