import argparse
import re

import pytest

from leafscout.commands import run
from leafscout.core.errors import LeafscoutError
from leafscout.findings.finding import FindingSettings
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.service.config import CameraConfig, Config, ModelSettings, load_config
from testkit.needs import ROOT


def load(folder, text, **overrides):
    (folder / "a.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(folder / "a.toml", overrides)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('\ndevice-id = "a"', "line 2: device-id: unknown key; did you mean device_id?"),
        (
            '[[cameras]]\nuri = "a"\n[[cameras]]\nurl = "b"',
            "line 4: cameras[2].url: unknown key; did you mean uri?",
        ),
        ('[[cameras]]\nuri = "a"\nrotation = 45', "line 3: cameras[1].rotation: should be 0, 90, 180 or 270"),
        ('[[cameras]]\nname = "a"', "line 1: cameras[1].uri: missing"),
        ('[cameras]\nuri = "a"', "line 1: cameras: write [[cameras]]"),
        ('[[cameras]]\nuri = "a"\n[[cameras]]\nuri = "b"\nname = "cam0"', "two cameras are named cam0"),
        (
            '[broker]\nurl = "a"\nstate_dir = "b"',
            "line 3: broker.state_dir: unknown key; it belongs at the top",
        ),
        ("publish_crops = true", "it belongs under [findings]"),
        ('broker = "mqtt://me:hunter2@a"', "line 1: broker: should be a table, with the keys url"),
        ('[broker]\nurl = "mqtt://me:hunter2@a:x"', "line 2: broker.url: write the broker's address"),
        ('[broker]\nurl = "a"\npassword = "hunter2"', "a password needs a username"),
        ('[broker]\nurl = "a"\npasword = "hunter2"', "did you mean password?"),
        ('[broker]\nurl = "a"\npassword = hunter2', "not valid TOML: Invalid value (at line 3"),
        ('[broker]\nurl = "a"\nusername = "b"\npassword_env = "NOT_SET"', "the environment has no NOT_SET"),
        ('[broker]\nurl = "a"\nca_file = "a.toml"', "begin the url with mqtts://"),
        ('[broker]\nurl = "mqtts://a"\nca_file = "gone.pem"', "line 3: broker.ca_file: cannot read"),
        ("[home_assistant]", "add [broker]"),
        ('commands = ["pause"]', 'add "resume"'),
        ("outbox_mb = nan", "line 1: outbox_mb: should be a finite number"),
        ('device_id = "a"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_names_the_place_and_the_fix_and_no_password(tmp_path, text, said):
    with pytest.raises(LeafscoutError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(str(tmp_path / "a.toml"))
    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_fault_in_a_flag_is_not_blamed_on_the_file(tmp_path):
    with pytest.raises(LeafscoutError, match=r"^broker\.url: write"):
        load(tmp_path, '[broker]\nurl = "a"', broker={"url": "http://a"})


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = 'device_id = "serre-é"\n[broker]\nurl = "a"\nversion = 5\n'
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == load(tmp_path, text)


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("row.mp4", "{}/row.mp4"),
        ("watch://in", "watch://{}/in"),
        ("0", "0"),
        ("/a", "/a"),
        ("csi://0", "csi://0"),
    ],
)
def test_a_relative_source_lies_beside_the_file(tmp_path, uri, expected):
    assert load(tmp_path, f'[[cameras]]\nuri = "{uri}"').cameras[0].uri == expected.format(tmp_path)


@pytest.mark.parametrize(("words", "precision"), [([], "fp32"), (["--precision", "int8"], "int8")])
def test_only_a_flag_that_is_given_overrides_the_file(tmp_path, words, precision):
    parser = argparse.ArgumentParser()
    run.configure(parser)
    overrides = run._overrides(parser.parse_args([*words, "--source", "a", "--source", "b"]))
    config = load(tmp_path, '[model]\nprecision = "fp32"\n[[cameras]]\nuri = "c"', **overrides)
    assert config.model.precision == precision
    assert [(camera.name, camera.uri) for camera in config.cameras] == [("cam0", "a"), ("cam1", "b")]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("host", "mqtt://host:1883"),
        ("MQTTS://a:b/c@host/", "mqtts://host:8883"),
        ("mqtt://[::1]:9", "mqtt://[::1]:9"),
    ],
)
def test_broker_addresses(url, address):
    settings = BrokerSettings(url=url)
    assert settings.address == address
    assert "b/c" not in repr(settings)


def test_the_example_is_valid_as_it_is_and_with_every_line_turned_on(tmp_path, monkeypatch):
    monkeypatch.setenv("ROW3_PASSWORD", "word")
    (tmp_path / "broker-password").write_text("word")
    (tmp_path / "token").write_text("0123456789abcdef")
    example = (ROOT / "systemd" / "leafscout.toml").read_text()
    assert len(load(tmp_path, example).cameras) == 1
    assert len(load(tmp_path, re.sub(r"(?m)^#(?=\S)", "", example)).cameras) == 2


def test_every_key_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("configuration.md", "cameras.md"))
    tables = Config, BrokerSettings, CameraConfig, ModelSettings, FindingSettings
    keys = [key for table in tables for key in table.model_fields]
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", manual)] == []
