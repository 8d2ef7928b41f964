import http.client
import json
import subprocess
import sys
from urllib.parse import urlencode, urljoin, urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import load_advice
from leafscout.service.web import addon, camera
from leafscout.service.web.settings import WebSettings
from leafscout.web.settings import TOKEN_VARIABLE
from testkit.fake_station import a_finding, an_examined_frame
from testkit.media import quarters

TOKEN = "a long token"


def ask(page, path, form=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(page.url).netloc, timeout=60)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
    with connection.getresponse() as reply:
        reply.body = reply.read()
    return reply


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
        for path in (
            "/",
            "/state",
            "/view?camera=cam0",
            "/crop?finding=f1",
            "/findings",
            "/teach",
            "/lessons.zip",
            "/metrics",
        ):
            assert ask(page, path, **wrong).status == 401
        for path in ("/review?finding=f1", "/clear", "/forget?lesson=1"):
            assert ask(page, path, {"decision": "false_alarm"}, **wrong).status == 401
    assert ask(page, "/login", {"token": "wrong"}).getheader("Set-Cookie") is None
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
    assert ask(page, "/review?finding=f1", {"decision": "false_alarm"}, **headers).status == refused


def test_every_answer_forbids_framing_and_embedding(serve):
    page = serve(TOKEN)
    for path in ("/", "/healthz", "/static/base.css", "/nowhere"):
        reply = ask(page, path, Accept="text/html")
        assert "frame-ancestors 'none'" in reply.getheader("Content-Security-Policy")
        assert reply.getheader("Cross-Origin-Resource-Policy") == "same-origin"


@pytest.mark.parametrize(
    "wanted", ["//other.example/", "http://other.example/", "/\\other.example", "/a\r\nB: c"]
)
def test_the_login_leads_to_no_other_site(serve, wanted):
    page = serve(TOKEN)
    reply = ask(page, "/login", {"token": TOKEN, "next": wanted})
    assert reply.status == 303
    assert urljoin(f"{page.url}login", reply.getheader("Location")).startswith(page.url)
    assert ask(page, "/state", Cookie=reply.getheader("Set-Cookie").partition(";")[0]).status == 200


@pytest.mark.parametrize(
    ("form", "status", "why"),
    [
        ({"decision": "confirmed", "label": ".."}, 400, "no letter or digit"),
        ({"decision": "confirmed", "label": "x" * 61}, 400, "at most 60"),
        ({"decision": "confirmed", "label": "x" * 5000}, 413, "at most 4096"),
        ({"decision": "burn"}, 400, "decision"),
        ({"decision": "snoozed"}, 400, "until"),
    ],
)
def test_a_decision_that_cannot_be_taken_says_why(serve, form, status, why):
    reply = ask(serve(), "/review?finding=f1", form)
    assert reply.status == status
    assert why in json.loads(reply.body)["error"]


def test_the_health_check_tells_a_stranger_only_whether_all_is_well(serve):
    page = serve(TOKEN)
    page.station.set_camera("cam0", status="blind", problem="dark")
    assert ask(page, "/healthz").status == 200
    page.station.set_camera("cam0", status="offline", problem="no frame for 5 s")
    reply = ask(page, "/healthz")
    assert (reply.status, json.loads(reply.body)) == (503, {"ok": False})
    told = json.loads(ask(page, "/healthz", Authorization=f"Bearer {TOKEN}").body)
    assert told["problems"] == ["cam0 is offline: no frame for 5 s"]


def test_prometheus_reads_the_metrics(serve):
    name = 'row "3"\\'
    page = serve(cameras=(name,))
    for state in ("new", "update"):
        page.addon.on_message(a_finding(camera=name, state=state))
        page.addon.on_frame(an_examined_frame(quarters(), camera=name))
    families = text_string_to_metric_families(ask(page, "/metrics").body.decode())
    samples = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert all(name.startswith("leafscout_") for name, *_ in samples)
    assert samples["leafscout_findings_total", name, "late_blight"] == 1
    assert samples["leafscout_verdicts_total", name, "healthy"] == 2
    assert samples["leafscout_frames_total", name] == 9
    assert samples["leafscout_camera_status", name, "online"] == 1
    assert samples["leafscout_outbox_messages",] == 3


def test_closing_frees_the_port_at_once(serve):
    first = serve()
    kept_open = http.client.HTTPConnection(urlsplit(first.url).netloc)
    kept_open.request("GET", "/healthz")
    kept_open.getresponse().read()
    first.addon.close()
    assert ask(serve(listen=urlsplit(first.url).port), "/healthz").status == 200


def test_a_command_that_serves_no_page_does_not_import_flask():
    check = "import sys, leafscout.cli, leafscout.service.running; sys.exit('flask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_frame_is_encoded_only_when_asked_for_and_only_once(serve, monkeypatch):
    described = []
    monkeypatch.setattr(camera, "describe", lambda view, _: described.append(view) or {})
    page = serve()
    assert ask(page, "/view?camera=cam0").status == 204
    for _ in range(100):
        page.addon.on_frame(an_examined_frame(quarters()))
    assert not described
    assert [json.loads(ask(page, "/view?camera=cam0").body) for _ in range(3)] == [{"serial": 100}] * 3
    assert ask(page, "/view?camera=cam0&seen=100").status == 204
    assert len(described) == 1
