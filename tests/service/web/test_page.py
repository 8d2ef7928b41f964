from dataclasses import replace
from datetime import datetime, timedelta, timezone

import cv2
import pytest

from leafscout.core.images import encode_jpeg
from leafscout.findings.advice import load_advice
from leafscout.inference.results import Detection
from leafscout.sources.drawn import draw_scene
from testkit.browser import PHONE, SCREENS, open_page, says, scrolls_sideways
from testkit.fake_station import a_finding, an_examined_frame
from testkit.media import noisy

MARKUP = "<img src=x onerror=alert(1)> & \"'" + "w" * 28
BOX = (160, 90, 320, 270)


@pytest.fixture(scope="module")
def image_rgb():
    return draw_scene((640, 360), leaf_px=160).image_rgb


def show_finding(site, image_rgb, label="late_blight", camera="cam0", **changes):
    site.addon.on_frame(
        an_examined_frame(image_rgb, [Detection(label, 0.93, True, BOX)], [BOX, (0, 0, 99, 99)], camera)
    )
    advice = load_advice().for_finding(label, True)
    finding = a_finding(label=label, camera=camera, advice=advice, **changes)
    site.station.messages.append(finding)
    site.station.crops[finding.finding_id] = encode_jpeg(image_rgb[90:270, 160:320])


@pytest.mark.parametrize("screen", SCREENS)
def test_boxes_lie_on_the_picture_and_lead_to_the_list(browser, serve, image_rgb, screen):
    site = serve()
    show_finding(site, image_rgb)
    with open_page(browser, site.url, SCREENS[screen]) as page:
        says(page, "#boxes span", "Late blight 93%")
        picture, box = (page.locator(each).bounding_box() for each in ("#picture", "#boxes div"))
        assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(0.25, abs=0.005)
        assert box["height"] / picture["height"] == pytest.approx(0.5, abs=0.005)
        assert page.locator("#patches div").count() == 2
        assert not scrolls_sideways(page)
        page.click("#latest .finding")
        page.get_by_text("Advice", exact=True).click()
        says(page, ".advice:visible", "FRAC M05")
        assert not scrolls_sideways(page)


def test_meters_and_health_follow_the_device(browser, serve, image_rgb):
    site = serve()
    site.addon.on_frame(an_examined_frame(image_rgb))
    with open_page(browser, site.url) as page:
        says(page, "#focus", "Sharp")
        says(page, "#exposure", "Good")
        says(page, "#health", "connected")
        says(page, "#leaf-size", "In range")
        site.addon.on_frame(an_examined_frame(image_rgb, leaf_px=40))
        says(page, "#leaf-size", "Too far away")
        says(page, "#leaf-px", "about 40 px wide. Disease shows from 70 px")
        site.addon.on_frame(an_examined_frame(noisy(cv2.GaussianBlur(image_rgb, (0, 0), 12), 8)))
        says(page, "#focus", "Blurred")
        assert int(page.inner_text("#focus-share").partition("%")[0]) < 40
        site.addon.on_frame(an_examined_frame(image_rgb // 16))
        says(page, "#exposure", "Too dark")
        site.addon.on_frame(an_examined_frame(image_rgb // 32 + 245, leaf_px=20))
        says(page, "#exposure", "Too bright")
        assert page.inner_text("#leaf-size") == page.inner_text("#focus") == "Cannot tell"

        site.station.broker_problem = "cannot reach the broker"
        site.station.set_camera("cam0", status="offline", problem="no frame for 5 s")
        says(page, "#notice", "offline: no frame for 5 s")
        says(page, "#health", "cannot reach the broker")
        site.addon.close()
        says(page, "#lost", "does not answer")


def test_a_verdict_has_its_age_and_is_not_green_once_the_camera_is_offline(browser, serve, image_rgb):
    site, examined = serve(), an_examined_frame(image_rgb)
    taken = datetime.now(timezone.utc) - timedelta(hours=3.5)
    site.addon.on_frame(replace(examined, frame=replace(examined.frame, captured_at=taken, time_from="exif")))
    with open_page(browser, site.url) as page:
        says(page, "#verdict.good", "Healthy")
        says(page, "#age", "3 hours ago")
        site.station.set_camera("cam0", status="offline")
        says(page, "#verdict.warn", "Not seen now")
        says(page, "#age", "last picture 3 hours ago")


def test_names_and_labels_stay_text(browser, serve, image_rgb):
    site = serve(device=MARKUP, cameras=("cam0", MARKUP), problems=(MARKUP,))
    show_finding(site, image_rgb, MARKUP, MARKUP, zone=MARKUP)
    with open_page(browser, site.url, PHONE) as page:
        page.locator("#cameras button").nth(1).click()
        for selector in ("#boxes span", "#device", "#cameras", "#latest", "#health"):
            says(page, selector, MARKUP)
        assert not scrolls_sideways(page)
        assert page.locator("img[src=x]").count() == 0
        page.click("#latest .finding")
        says(page, "#findings h3", MARKUP)
        assert not scrolls_sideways(page)
        assert page.locator("img[src=x]").count() == 0


def test_the_token_is_asked_for_once(browser, serve):
    site = serve("a long token")
    with open_page(browser, f"{site.url}findings?show=open", PHONE) as page:
        for token, selector, text in (
            ("wrong", "#wrong", "not the token"),
            ("a long token", "#device", "house1"),
        ):
            page.fill("#token", token)
            page.press("#token", "Enter")
            says(page, selector, text)
        page.reload()
        says(page, "#device", "house1")
        assert page.url == f"{site.url}findings?show=open"
