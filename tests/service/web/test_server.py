import http.client
import json
from urllib.parse import urlencode, urlsplit

import pytest
from pydantic import ValidationError

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import load_advice
from leafscout.service.web import addon
from leafscout.service.web.settings import WebSettings
from leafscout.web.settings import TOKEN_VARIABLE
from testkit.fake_station import an_examined_frame
from testkit.media import quarters

TOKEN = "a long token"


def ask(page, path, form=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(page.url).netloc, timeout=60)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
    with connection.getresponse() as reply:
        reply.body = reply.read()
    return reply


def saved(page):
    return sorted(str(path.relative_to(page.saved)) for path in page.saved.rglob("*"))


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ({}, ("127.0.0.1", 8650)),
        ({"listen": 9000}, ("127.0.0.1", 9000)),
        ({"listen": ":9000"}, ("127.0.0.1", 9000)),
        ({"listen": "localhost"}, ("localhost", 8650)),
        ({"listen": "http://[::1]:81/"}, ("::1", 81)),
        ({"listen": "0.0.0.0", "token": TOKEN}, ("0.0.0.0", 8650)),
    ],
)
def test_where_it_listens(given, address):
    assert WebSettings(**given).address == address


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"listen": "0.0.0.0:80"}, TOKEN_VARIABLE),
        ({"listen": "[::]"}, TOKEN_VARIABLE),
        ({"listen": "station.example"}, TOKEN_VARIABLE),
        ({"listen": "0.0.0.0", "token": "short"}, "12 characters"),
        ({"listen": 99999}, "HOST:PORT"),
        ({"listen": "::"}, "HOST:PORT"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(given, remedy, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    with pytest.raises(ValidationError, match=remedy):
        WebSettings(**given)


def test_the_token_comes_from_a_file_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    (tmp_path / "token").write_text("another long token\r\n", encoding="utf-8-sig")
    assert WebSettings().secret() == TOKEN
    assert WebSettings(token_file=tmp_path / "token").secret() == "another long token"


def test_a_taken_port_gets_one_line(serve):
    first = serve()
    second = addon.WebPage(WebSettings(listen=urlsplit(first.url).port), load_advice())
    with pytest.raises(LeafscoutError, match="choose another with --web"):
        second.start(first.station)


def test_nothing_is_shown_or_saved_without_the_token(serve):
    page = serve(TOKEN)
    page.station.crops["f1"] = b"jpeg"
    for wrong in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "leafscout=é"}):
        for path in ("/", "/state", "/view?camera=cam0", "/crop?finding=f1"):
            assert ask(page, path, **wrong).status == 401
        assert ask(page, "/label", {"finding": "f1", "label": "healthy"}, **wrong).status == 401
    assert ask(page, "/login", {"token": "wrong"}).getheader("Set-Cookie") is None
    assert not saved(page)
    assert ask(page, "/crop?finding=f1", Authorization=f"Bearer {TOKEN}").body == b"jpeg"


@pytest.mark.parametrize(
    "headers",
    [{"Host": "other.example"}, {"Host": "["}, {"Origin": "http://other.example"}, {"Origin": "null"}],
)
def test_other_sites_are_refused(serve, headers):
    refused = 400 if headers.get("Host") == "[" else 403
    page = serve()
    page.station.crops["f1"] = b"jpeg"
    assert ask(page, "/state", **headers).status == refused
    assert ask(page, "/label", {"finding": "f1", "label": "healthy"}, **headers).status == refused
    assert not saved(page)


def test_a_picture_lies_under_its_latest_label_only(serve):
    page = serve()
    page.station.crops["f1"] = b"jpeg"
    for typed, label in [
        ("Late Blight", "late_blight"),
        ("Spray  residue", "spray_residue"),
        ("../../up/here", "up_here"),
        ("Échaudure", "échaudure"),
        ("healthy", "healthy"),
    ]:
        assert json.loads(ask(page, "/label", {"finding": "f1", "label": typed}).body) == {"label": label}
        assert saved(page) == [label, f"{label}/f1.jpg"]
    assert (page.saved / "healthy" / "f1.jpg").read_bytes() == b"jpeg"


@pytest.mark.parametrize(
    ("form", "why"),
    [
        ({"finding": "f1", "label": ".."}, "no letter or digit"),
        ({"finding": "f1"}, "no letter or digit"),
        ({"finding": "f1", "label": "x" * 61}, "at most 60"),
        ({"finding": "f1", "label": "x" * 5000}, "at most 4096"),
        ({"finding": "f2", "label": "healthy"}, "no longer kept"),
    ],
)
def test_a_label_that_cannot_be_saved_says_why(serve, form, why):
    page = serve()
    page.station.crops["f1"] = b"jpeg"
    reply = ask(page, "/label", form)
    assert (reply.status, saved(page)) == (413 if "4096" in why else 400, [])
    assert why in json.loads(reply.body)["error"]


def test_a_frame_is_encoded_only_when_asked_for_and_only_once(serve, monkeypatch):
    described = []
    monkeypatch.setattr(addon, "describe", lambda view, _: described.append(view) or {})
    page = serve()
    assert ask(page, "/view?camera=cam0").status == 204
    for _ in range(100):
        page.addon.on_frame(an_examined_frame(quarters()))
    assert not described
    assert [json.loads(ask(page, "/view?camera=cam0").body) for _ in range(3)] == [{"serial": 100}] * 3
    assert ask(page, "/view?camera=cam0&seen=100").status == 204
    assert len(described) == 1
