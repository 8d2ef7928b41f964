"""`leafscout demo`, as a user runs it."""

import json
import re
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from testkit.broker import wait_for
from testkit.media import write_picture
from testkit.needs import ROOT, SPOTTER, leafscout, need_module, spotter
from testkit.spotter import BLIGHT, MOLD, Spotter, blotted


@pytest.fixture(autouse=True)
def amqtt():
    need_module("amqtt")


def test_a_folder_ends_by_itself_and_every_detection_arrives(tmp_path):
    paths = [
        write_picture(tmp_path / f"{n}.png", blotted((200, 150), colour=c))
        for n, c in enumerate([BLIGHT, MOLD])
    ]
    done = spotter("demo", "--source", tmp_path, "--json", "--backend", "cpu")
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    findings = [message["payload"] for message in messages if message["topic"].endswith("/detections")]
    expected = [(p.name, d.label, list(d.box)) for p in paths for d in Spotter().detect(p).detections]
    assert [(f["source"], f["label"], f["box"]) for f in findings] == expected != []
    assert done.returncode == 0


def test_a_missing_camera_is_one_line():
    done = leafscout("demo", "--source", "/dev/video977")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "there is no camera at /dev/video977" in done.stderr


def test_the_farm_page_shows_the_drawn_stations_and_the_real_service(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as out, subprocess.Popen([*SPOTTER, "demo"], stdout=out, stderr=out, cwd=ROOT) as demo:
        try:
            url = wait_for(lambda: re.search(r"the farm page is at (\S+)", log.read_text()))[1]
            wanted = "House 1", "Spreading", "Too far", "Blind", "High risk", "of 5 watching", "pictures/"
            fetch = build_opener(ProxyHandler({})).open
            wait_for(lambda: all(map(fetch(url).read().decode().__contains__, wanted)))
        finally:
            demo.terminate()
    assert (demo.returncode, "Traceback" in log.read_text()) == (0, False)
