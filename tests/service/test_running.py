"""The loop, in this process."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from leafscout.core.errors import EngineError
from leafscout.outputs.crops import Crops
from leafscout.service.addons.base import AddOn
from leafscout.service.config import load_config
from leafscout.service.running import serve
from testkit.media import write_picture, write_video
from testkit.needs import ROOT, need_program
from testkit.service import stored
from testkit.spotter import Spotter, blotted, canopy

LEAF = blotted((200, 150))


def run(folder, videos, *addons, detector=None):
    cameras = [{"uri": write_video(folder / f"{i}.mp4", frames)} for i, frames in enumerate(videos)]
    config = load_config(None, {"cameras": cameras, "state_dir": folder / "state", "device_id": "dev"})
    return serve(config, addons, detector=detector or Spotter())


def folder_of(folder, images):
    for number, image in enumerate(images):
        write_picture(folder / "pictures" / f"{number}.jpg", image)
    return folder / "pictures"


def run_on(folder, source, detector=None):
    config = load_config(None, {"cameras": [{"uri": source}], "state_dir": folder / "state"})
    return serve(config, detector=detector or Spotter())


def sources_reported(folder):
    return [message["source"] for message in stored(folder / "state")]


def payloads(capsys, topic):
    lines = [line.split(" ", 1) for line in capsys.readouterr().out.splitlines()]
    return [payload for name, payload in lines if name == f"leafscout/dev/{topic}"]


def test_a_faulty_add_on_is_logged_once_and_loses_no_finding(tmp_path, caplog):
    class Faulty(AddOn):
        def enrich(self, finding, frame):
            raise KeyError("oops")

    assert run(tmp_path, [[LEAF] * 5], Faulty()) == 0
    assert [one["state"] for one in stored(tmp_path / "state")] == ["new", "end"]
    assert caplog.text.count("enrich failed") == 1


class Choking(Spotter):
    """It fails on a picture with a white corner."""

    def scan(self, image_rgb, leaf_px=None):
        if image_rgb[:4, :4].min() > 200:
            raise IndexError("unforeseen")
        return super().scan(image_rgb, leaf_px)


POISON = blotted((0, 0), colour=(255, 255, 255))


def test_a_picture_that_fails_the_examination_is_set_aside_and_the_rest_go_on(tmp_path, caplog):
    assert run_on(tmp_path, folder_of(tmp_path, [LEAF, POISON, LEAF]), Choking()) == 1
    assert sources_reported(tmp_path) == ["0.jpg", "2.jpg"]
    assert "1.jpg cannot be examined" in caplog.text


def test_frames_that_fail_make_a_camera_blind_and_leave_its_finding_whole(tmp_path, capsys, caplog):
    run(tmp_path, [[LEAF] * 5 + [POISON] * 20 + [LEAF] * 20], detector=Choking())
    assert payloads(capsys, "cam0/status") == ["online", "blind", "online"]
    assert [one["state"] for one in stored(tmp_path / "state")] == ["new", "end"]
    assert caplog.text.count("cannot be examined") == 1


def test_an_engine_that_fails_on_everything_ends_the_run_and_costs_no_picture(tmp_path):
    broken, pictures = Spotter(), folder_of(tmp_path, [LEAF])
    broken.scan = lambda *_: 1 / 0
    for _ in range(4):
        with pytest.raises(EngineError, match="start the service again"):
            run_on(tmp_path, pictures, broken)
    assert (run_on(tmp_path, pictures), sources_reported(tmp_path)) == (0, ["0.jpg"])


def test_a_second_run_on_a_folder_reports_only_what_is_new_to_its_model(tmp_path, caplog):
    pictures = folder_of(tmp_path, [LEAF, canopy()])
    run_on(tmp_path, pictures)
    (pictures / "0.jpg").rename(pictures / "renamed.jpg")
    write_picture(pictures / "new.jpg", LEAF)
    assert (run_on(tmp_path, pictures), run_on(tmp_path, pictures)) == (0, 0)
    assert sources_reported(tmp_path) == ["0.jpg", "new.jpg"]
    assert "passing over 3 picture(s)" in caplog.text
    other = Spotter()
    other.model = replace(other.model, parts={"learned": b""})
    run_on(tmp_path, pictures, other)
    assert sources_reported(tmp_path)[2:] == ["new.jpg", "renamed.jpg"]


def test_a_crash_between_a_finding_and_the_ledger_repeats_nothing(tmp_path):
    class Dying(AddOn):
        def on_frame(self, examined):
            raise SystemExit

    pictures = folder_of(tmp_path, [LEAF] * 2)
    config = load_config(None, {"cameras": [{"uri": pictures}], "state_dir": tmp_path / "state"})
    with pytest.raises(SystemExit):
        serve(config, [Dying()], detector=Spotter())
    run_on(tmp_path, pictures)
    assert sources_reported(tmp_path) == ["0.jpg", "1.jpg"]


def test_a_single_sighting_is_stored_with_its_picture(tmp_path):
    run(
        tmp_path,
        [[canopy(seed=1), blotted((200, 150), ground=canopy(seed=2)), canopy(seed=3), canopy(seed=4)]],
    )
    new, end = stored(tmp_path / "state")
    assert (new["single_sighting"], new["state"], end["reason"]) == (True, "new", "left_view")
    assert Crops(tmp_path / "state").read(new["finding_id"]).startswith(b"\xff\xd8")


def test_a_camera_is_blind_after_a_second_of_darkness_and_not_for_a_flicker(tmp_path, capsys):
    dark = np.zeros_like(LEAF)
    run(tmp_path, [[LEAF] * 5 + [dark] * 3 + [LEAF] * 5 + [dark] * 20 + [LEAF] * 20])
    assert payloads(capsys, "cam0/status") == ["online", "blind", "online"]


def test_a_source_that_ends_before_the_others_goes_offline(tmp_path, capsys):
    run(tmp_path, [[LEAF] * 3, [canopy()] * 100])
    assert payloads(capsys, "cam0/status") == ["online", "offline"]


def test_results_are_published_at_most_once_a_second(tmp_path, capsys):
    began_s = time.monotonic()
    run(tmp_path, [[LEAF] * 50])
    assert 1 <= len(payloads(capsys, "cam0/frame")) <= 1 + time.monotonic() - began_s


@pytest.mark.parametrize("source", ["video", "healthy stills"])
def test_the_watchdog_starves_while_the_engine_hangs(tmp_path, monkeypatch, source):
    def hear():
        heard = []
        with suppress(BlockingIOError):
            while True:
                heard.append(systemd.recv(999, socket.MSG_DONTWAIT))
        return any(b"WATCHDOG=1" in line for line in heard)

    class Hanging(Spotter):
        def scan(self, *arguments):
            hear()
            time.sleep(0.5)
            fed.append(hear())
            return super().scan(*arguments)

    fed = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0leafscout-test-{time.monotonic_ns()}")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        if source == "video":
            run(tmp_path, [[LEAF] * 3], detector=Hanging())
        else:
            run_on(tmp_path, folder_of(tmp_path, [canopy()] * 3), Hanging())
    assert (fed[0], fed[-1]) == (True, False), "only the first frame may be compiling an engine"


def test_the_unit_verifies_and_leaves_the_camera_its_socket(tmp_path):
    unit = (ROOT / "systemd" / "leafscout.service").read_text()
    here = unit.replace("/usr/local/bin/leafscout", str(Path(sys.executable).with_name("leafscout")))
    (tmp_path / "leafscout.service").write_text(here)
    command = need_program("systemd-analyze"), "verify", tmp_path / "leafscout.service"
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "leafscout" in done.stderr) == (0, False), done.stderr
    settings = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line and line[0] != "#")
    assert (settings["Type"], settings["User"]) == ("notify", "leafscout")
    assert "nvargus-daemon.service" in settings["After"]
    assert not settings.keys() & {
        "PrivateTmp",
        "DynamicUser",
        "PrivateDevices",
        "DeviceAllow",
        "ProtectClock",
    }


def test_the_farms_unit_verifies(tmp_path):
    unit = (ROOT / "systemd" / "leafscout-farm.service").read_text()
    (tmp_path / "farm.service").write_text(unit.replace("/usr/local/bin/leafscout", sys.executable))
    command = need_program("systemd-analyze"), "verify", tmp_path / "farm.service"
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "farm" in done.stderr) == (0, False), done.stderr


def test_the_shipped_schemas_are_those_of_the_message_types():
    from leafscout.outputs.schemas import __main__ as derived

    def keys(schema):
        return [
            list(part.get("properties", part.get("enum")))
            for part in (schema, *schema.get("$defs", {}).values())
        ]

    for name, schema in derived.schemas().items():
        shipped = json.loads(Path(derived.__file__).with_name(f"{name}.json").read_text())
        assert keys(shipped) == keys(schema), "run `python -m leafscout.outputs.schemas`"
