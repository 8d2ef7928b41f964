from types import SimpleNamespace

import pytest

from leafscout.findings.advice import load_advice
from leafscout.service.web.addon import WebPage
from leafscout.service.web.settings import WebSettings
from leafscout.web.settings import TOKEN_VARIABLE
from testkit.browser import chromium
from testkit.fake_station import FakeStation


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start the page on a free port of loopback, before a fake station."""
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    pages = []

    def start(token=None, listen=0, **station_options):
        station = FakeStation(tmp_path, **station_options)
        pages.append(WebPage(WebSettings(listen=listen, token=token), load_advice()))
        pages[-1].start(station)
        return SimpleNamespace(addon=pages[-1], url=pages[-1].url, station=station)

    yield start
    for page in pages:
        page.close()
