"""Finite sources, taking turns, settings, and sources that cannot be."""

import os
import sys
import threading

import numpy as np
import pytest
from pydantic import ValidationError

from leafscout.core import board
from leafscout.core.errors import LeafscoutError
from leafscout.inference.quality import measure_exposure
from leafscout.sources.camera import Cameras
from leafscout.sources.framing import apply_framing
from leafscout.sources.settings import CameraSettings
from testkit.broker import wait_for
from testkit.media import difference, quarters, write_picture, write_video

CLEAN = quarters()


def drain(*settings):
    frames = []
    with Cameras(settings) as cameras:
        while not cameras.finished:
            if got := cameras.poll(60):
                frames.append(got[1])
    return frames, *cameras


def test_a_video_keeps_every_frame(tmp_path):
    frames, camera = drain(CameraSettings(uri=write_video(tmp_path / "row.mp4", [CLEAN] * 50)))
    assert [(frame.source, frame.number) for frame in frames] == [("row.mp4", n) for n in range(50)]
    assert (camera.live, camera.finite, camera.tracked) == (False, True, True)
    assert (camera.status.state, camera.status.captured, camera.status.dropped) == ("finished", 50, 0)


def test_frames_that_would_not_be_looked_at_are_counted_and_not_converted(tmp_path):
    numbers = []
    with Cameras([CameraSettings(uri=write_video(tmp_path / "row.mp4", [CLEAN] * 50))]) as cameras:
        (camera,) = cameras
        while not cameras.finished:
            if got := cameras.poll(60):
                numbers.append(got[1].number)
                if got[1].number in (10, 20):
                    frame_s = got[1].offset_s / got[1].number
                    camera.idle_until_s = got[1].monotonic_s + 9.5 * frame_s
    assert [number for number in numbers if number not in (11, 12)] == [*range(11), 20, *range(30, 50)]
    assert camera.status.idle + len(numbers) == 50


def test_a_video_that_breaks_off_is_counted_as_unreadable(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (20, 48, 64, 3), np.uint8)
    path = write_video(tmp_path / "row.mkv", noise)
    os.truncate(path, path.stat().st_size // 2)
    frames, camera = drain(CameraSettings(uri=path))
    assert 0 < len(frames) < 20
    assert camera.status.unreadable == 1


def test_a_folder_s_pictures_stand_alone_and_a_broken_one_is_counted(tmp_path, caplog):
    for name in ("row3/a.jpg", os.fsdecode(b"\xe9.png")):
        write_picture(tmp_path / name, CLEAN)
    (tmp_path / "broken.jpg").write_text("?")
    (tmp_path / "clip.mp4").write_text("?")
    frames, camera = drain(CameraSettings(uri=tmp_path.as_uri()))
    assert [frame.source for frame in frames] == ["row3/a.jpg", "\\xe9.png"]
    assert (camera.tracked, camera.status.unreadable) == (False, 1)
    assert "broken.jpg: it is not a JPEG" in caplog.text
    assert "passing over 1 video(s)" in caplog.text


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_is_clockwise(tmp_path, rotation):
    (frame,), _ = drain(CameraSettings(uri=write_picture(tmp_path / "a.png", CLEAN), rotation=rotation))
    assert difference(frame.image_rgb, np.rot90(CLEAN, -rotation // 90)) == 0


def test_masks_may_overlap_and_leave_a_dark_frame_dark():
    settings = CameraSettings(uri="x", ignore=[[0, 0, 0.6, 1], [[0.2, 0], [0.7, 0], [0.7, 1], [0.2, 1]]])
    night = np.full_like(CLEAN, 9)
    night[:, :50] = 255
    assert measure_exposure(apply_framing(night, settings)).fault == "dark"
    assert night[0, 0, 0] == 255


def test_the_upcoming_pixels_are_those_of_the_next_poll(tmp_path):
    video = write_video(tmp_path / "row.mp4", [CLEAN] * 2)
    with Cameras([CameraSettings(uri=video, name=name) for name in "ab"]) as cameras:
        wait_for(lambda: all(camera.status.captured for camera in cameras))
        for _ in "ab":
            assert cameras.upcoming() is cameras.poll(60)[1].image_rgb
        while not cameras.finished:
            cameras.poll(60)
        assert cameras.upcoming() is None


def test_busy_cameras_take_turns_and_stop_with_frames_unread(tmp_path):
    video = write_video(tmp_path / "row.mp4", [CLEAN] * 40)
    threads, turns = threading.active_count(), ""
    with Cameras([CameraSettings(uri=video, name=name) for name in "abc"]) as cameras:
        for _ in range(9):
            wait_for(lambda: all(camera.status.captured > turns.count(camera.name) for camera in cameras))  # noqa: B023
            turns += cameras.poll(60)[0].name
    assert turns == "abcabcabc"
    assert all(camera.status.captured <= 4 for camera in cameras)
    wait_for(lambda: threading.active_count() <= threads, "the threads to end")


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("/dev/video977", "there is no camera at /dev/video977: plug it in"),
        ("977", "there is no camera at /dev/video977"),
        ("gone.mp4", "gone.mp4 does not exist"),
        ("x" * 300, "does not exist"),
        ("empty", "holds no pictures or videos"),
        ("clips", "holds videos but no pictures"),
        ("clips/broken.mp4", "damaged, unfinished or not a video"),
        ("watch://gone", "cannot watch gone"),
        ("csi://0", "needs a Jetson"),
        ("picamera://0", "apt install python3-picamera2"),
        ("usb://left", "is not a source: use csi://0"),
        ("drawn://row?speed=1", "write the drawn camera as"),
        ("rstp://admin:hush@127.0.0.1/live", "rstp://127.0.0.1/live is not a source"),
        ("rtsp:/admin:hush@127.0.0.1/live", "must start with rtsp://"),
        ("admin:hush@127.0.0.1/live", "must start with rtsp://"),
        ("rtsp://admin:hush/live", "no host, or a bad port"),
        ("rtsp://admin:1234/hush@127.0.0.1/live", "write it as %40"),
    ],
)
def test_a_source_that_cannot_be_is_one_clear_line(tmp_path, monkeypatch, capfd, uri, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(board, "is_jetson", lambda: False)
    monkeypatch.setitem(sys.modules, "picamera2", None)
    for folder in ("empty", "clips"):
        (tmp_path / folder).mkdir()
    (tmp_path / "clips/broken.mp4").write_text("?")
    with pytest.raises(LeafscoutError, match=message) as raised:
        Cameras([CameraSettings(uri=uri)])
    assert "hush" not in str(raised.value)
    assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "wrong",
    [
        {"rotate": 90},
        {"rotation": 45},
        {"name": "row/3"},
        {"name": "#"},
        {"interval_s": -1},
        {"fps": float("nan")},
        {"size": "big"},
        {"ignore": [[0, 0, 640, 480]]},
        {"ignore": [[[0, 0], [1, 1]]]},
        {"password": "hush", "password_env": "A"},
    ],
)
def test_wrong_settings_are_refused_without_showing_a_password(wrong):
    with pytest.raises(ValidationError) as raised:
        CameraSettings(uri="rtsp://admin:hush@127.0.0.1/live", **wrong)
    assert "hush" not in str(raised.value)


def test_settings_do_not_print_their_passwords():
    assert "hush" not in repr(CameraSettings(uri="rtsp://admin:hush@127.0.0.1/live", password="hush"))
