"""The report, in real Chromium."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from leafscout.core.images import encode_jpeg
from leafscout.inference.canopy import Canopy
from leafscout.survey import report
from testkit.browser import SCREENS, chromium, open_page, scrolls_sideways
from testkit.media import quarters
from testkit.needs import need_program
from testkit.surveys import a_footprint, a_sighting, write_survey

JPEG = encode_jpeg(quarters())
MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;" + "w" * 120


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    sightings = [a_sighting(2 * n, 0, label="early_blight") for n in range(20)]
    sightings += [
        a_sighting(0, 9),
        a_sighting(9, 9, identified=False),
        a_sighting(19, 9, label="mosaic_virus"),
    ]
    sightings += [a_sighting(0, 0, position=None, label=MARKUP, source=MARKUP, camera=MARKUP, zone=MARKUP)]
    frames = [a_footprint(2 * n, 4) for n in range(20)] + [a_footprint(30, 9, "no_leaf", "too_far")]
    write_survey(folder, sightings, [*frames, replace(frames[0], position=None, source=MARKUP)], JPEG)
    return (folder / "report.html").rename(tmp_path_factory.mktemp("mail") / "report.html").as_uri()


@pytest.mark.parametrize("screen", SCREENS.values(), ids=SCREENS)
def test_it_opens_offline_fits_the_screen_and_keeps_names_as_text(browser, address, screen):
    with open_page(browser, address, screen, offline=True) as page:
        assert page.inner_text("h1").startswith("24 findings. ")
        assert page.locator("#counts tbody td:nth-child(3)").all_inner_texts()[0] == "1"
        assert page.locator("#counts a").all_inner_texts()[0] == "Late blight"
        assert "Late blight? 1" in page.inner_text("#counts")
        assert all(words in page.inner_text("#ground") for words in ("Seen healthy", "Too high", "Not seen"))
        assert page.locator("svg a[href^='#f']").count() == 23
        page.click(".names summary")
        assert page.inner_text("#f24").count(MARKUP) == 4
        assert page.inner_text(".names li") == MARKUP
        assert not scrolls_sideways(page)


def test_only_an_identified_disease_that_is_no_virus_gets_a_fungicide(browser, address):
    with open_page(browser, address) as page:
        sprayed = ["FRAC" in page.text_content(f"section:has(#f{number})") for number in (21, 22, 23)]
        assert sprayed == [True, False, False]


@pytest.mark.parametrize("screen", SCREENS.values(), ids=SCREENS)
def test_sent_by_itself_a_numbered_mark_leads_to_its_picture_and_a_phones_map(browser, address, screen):
    with open_page(browser, address, screen) as page:
        assert page.text_content("#m20 text") == "20"
        page.click("#m20")
        assert page.url.endswith("#f20")
        page.locator("#f20 img").evaluate("image => image.decode()")
        assert page.locator("#f20 img").evaluate("image => image.naturalWidth") == 96
        assert page.get_attribute("#f20 a[href^=geo]", "href").startswith("geo:45.0000000,9.00048")


def test_paper_has_every_finding_its_advice_and_the_zones(browser, address, tmp_path):
    with open_page(browser, address) as page:
        page.pdf(path=tmp_path / "report.pdf")
    text = subprocess.check_output([need_program("pdftotext"), tmp_path / "report.pdf", "-"], text=True)
    assert all(f"{number}. Early blight" in text for number in range(1, 21))
    assert all(words in text for words in ("FRAC", "Treatment zones", "Z3"))


def test_a_thousand_pictures_fit_in_a_mail(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    write_survey(tmp_path, [a_sighting(3 * (n % 40), n // 10) for n in range(1000)], jpeg=encode_jpeg(noise))
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 1000
    assert (tmp_path / "report.html").stat().st_size < 10e6


def test_the_map_zooms_pans_and_filters_with_a_true_scale(browser, address):
    def centre_x(number):
        return page.locator(f".pin:has(#m{number})").evaluate("pin => pin.getScreenCTM().e")

    with open_page(browser, address) as page:
        before_px = centre_x(6) - centre_x(1)
        page.get_by_label("Zoom in").click()
        ten_metres_px, left_px = centre_x(6) - centre_x(1), centre_x(1)
        assert ten_metres_px == pytest.approx(2 * before_px, abs=1)
        bar_m = float(page.text_content(".scale text").removesuffix(" m"))
        assert page.locator(".scale rect").bounding_box()["width"] / bar_m == pytest.approx(
            ten_metres_px / 10, rel=0.02
        )
        page.mouse.move(300, 250)
        page.mouse.down()
        page.mouse.move(400, 250, steps=2)
        page.mouse.up()
        assert centre_x(1) == pytest.approx(left_px + 100, abs=1)
        page.get_by_label("Show Early blight").uncheck()
        assert [page.is_visible(mark) for mark in ("#m10", "#m22")] == [False, True]


def test_past_the_limit_every_disease_keeps_a_card_and_the_rest_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_CARDS", 4)
    write_survey(tmp_path, [*(a_sighting(n, 0) for n in range(9)), a_sighting(0, 9, label="leaf_mold")])
    html = (tmp_path / "report.html").read_text()
    assert html.count("<article") == 4
    assert 'id="f10"' in html
    assert "Another 6," in html


HEALTHY, HIGH = a_footprint(0, 0), a_footprint(0, 0, "no_leaf", "too_far", half_m=15)
BLURRED = replace(HEALTHY, verdict="no_leaf", reason="blurred", outline=())
GREEN = replace(HIGH, reason="no_plant", canopy=Canopy(0.6, 0.1))


@pytest.mark.parametrize(
    ("frames", "headline"),
    [
        ([HEALTHY], "No disease found. 9.0 m² was judged, or 100% of the ground in view."),
        (
            [HEALTHY, HIGH],
            "Only 9.0 m² was judged, or 1% of the ground in view, so disease is not ruled out.",
        ),
        (
            [HEALTHY, GREEN],
            "Only 9.0 m² was judged, or 1% of the ground in view, so disease is not ruled out.",
        ),
        ([HEALTHY, *[BLURRED] * 9], "Only 1 of 10 pictures could be judged, so disease is not ruled out."),
        ([HIGH], "No leaf could be judged, so disease is not ruled out."),
    ],
)
def test_the_headline_says_how_much_was_judged(tmp_path, frames, headline):
    write_survey(tmp_path, footprints=frames)
    assert f"<h1>{headline}</h1>" in (tmp_path / "report.html").read_text()
