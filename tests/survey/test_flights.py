"""The whole command on simulated flights, with a toy model that knows brown from green."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL.ExifTags import Base
from shapely.geometry import shape

from leafscout.cli import main
from leafscout.commands import survey as command
from leafscout.core import terminal
from leafscout.findings.georeferencing import view_of
from leafscout.findings.review import Review
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.geo.pose import Pose
from leafscout.geo.settings import Mount, PositionSettings
from leafscout.inference.canopy import Canopy
from leafscout.inference.results import Candidate
from leafscout.outputs.footprints import FootprintLog, read_footprints, unread_footprint
from leafscout.outputs.outbox import Outbox
from leafscout.service import running
from leafscout.service.config import load_config
from testkit.fake_station import a_finding, a_frame
from testkit.flight import (
    HEMISPHERES,
    Shot,
    distance_m,
    lat_lon,
    lawnmower,
    save_photo,
    save_shot,
    write_subtitles,
)
from testkit.media import write_video
from testkit.needs import leafscout
from testkit.painted import painted_detector, painted_model
from testkit.surveys import HOME, a_footprint, features, painted_view, places, rows, write_survey

TARGETS = [(0.2, 0.4), (0.9, 0.5), (1.1, 2.1), (-0.4, 1.7)]
SMALL = (1024, 768)


@pytest.fixture(autouse=True)
def toy_model(monkeypatch):
    monkeypatch.setattr(command, "open_detector", lambda _: painted_detector(painted_model(range_px=32)))


def survey(*words):
    return main(["survey", *map(str, words)])


def fly(folder, shots, targets=TARGETS, origin=HOME, drift_m=0.0):
    drifts = np.random.default_rng(0).normal(0, drift_m, (len(shots), 2))
    for number, (shot, drift) in enumerate(zip(shots, drifts, strict=True)):
        save_shot(folder / f"DJI_{number:04}.JPG", painted_view(shot, targets), shot, origin, drift=drift)
    return folder


def assert_each_once(output, targets, origin=HOME, within_m=0.25):
    found = places(output)
    assert len(found) == len(rows(output)) == len(targets)
    for target in targets:
        assert min(distance_m(lat_lon(origin, *target), place) for place in found) < within_m


def state_at(output, east, north):
    point = shapely.Point(lat_lon(HOME, east, north)[::-1])
    areas = features(output, "coverage.geojson")
    return [area["properties"]["state"] for area in areas if shape(area["geometry"]).contains(point)]


@pytest.mark.parametrize("origin", HEMISPHERES.values(), ids=HEMISPHERES)
def test_each_target_appears_once_within_a_quarter_metre(tmp_path, origin):
    assert survey(fly(tmp_path / "in", lawnmower(2, 3, size_wh=SMALL), origin=origin), "-o", tmp_path) == 0
    assert_each_once(tmp_path, TARGETS, origin)
    assert all(row["of"] == "leaf" and int(row["seen"]) > 1 for row in rows(tmp_path))
    assert all((tmp_path / row["picture"]).is_file() for row in rows(tmp_path))


def test_a_receiver_that_wanders_does_not_multiply_the_targets(tmp_path):
    shots, targets = lawnmower(2, 4, 0.6, size_wh=SMALL), [(0.3, 0.4), (0.2, 1.6)]
    survey(fly(tmp_path / "in", shots, targets, drift_m=0.25), "-o", tmp_path)
    assert_each_once(tmp_path, targets, within_m=0.6)


def test_healthy_unseen_and_too_high_are_told_apart(tmp_path, caplog):
    shots = [Shot(0, 0), Shot(0, 3), Shot(5, 3, height=4)]
    survey(fly(tmp_path / "in", shots, [(0, 0)]), "-o", tmp_path)
    states = [state_at(tmp_path, *point) for point in ((0, 0), (0, 3), (5, 3), (0, 1.5))]
    assert states == [["diseased"], ["healthy"], ["too_high"], []]
    assert [row["reason"] for row in rows(tmp_path, "pictures.csv")] == ["", "", "too_far"]
    assert "1 picture from too far" in caplog.text


@pytest.fixture
def video(tmp_path):
    """Out along a row and back, so that each target passes twice."""
    out = [Shot(0, north, size_wh=SMALL) for north in np.arange(-1.5, 3.8, 0.15)]
    shots = out + out[::-1]
    write_subtitles(tmp_path / "DJI_0001.SRT", shots, HOME, fps=5)
    return write_video(tmp_path / "DJI_0001.MP4", (painted_view(shot, TARGETS[::2]) for shot in shots), fps=5)


def test_a_video_with_subtitles(tmp_path, video):
    assert survey(video, "-o", tmp_path / "out") == 0
    assert_each_once(tmp_path / "out", TARGETS[::2])
    assert rows(tmp_path / "out", "unconfirmed.csv") == []


def test_a_video_whose_frames_are_too_far_apart_to_confirm_a_leaf(tmp_path, video):
    assert survey(video, "-o", tmp_path / "out", "--interval", 1.5) == 0
    assert_each_once(tmp_path / "out", TARGETS[::2])


def test_the_state_directory_of_a_run(tmp_path, video, monkeypatch):
    detector = painted_detector(painted_model(range_px=32))
    detector.engine.prepare = lambda *_: None
    monkeypatch.setattr(running, "Detector", lambda *_, **__: detector)
    assert (
        main(["run", "--source", str(video), "--state-dir", str(tmp_path / "state"), "--device-id", "d"]) == 0
    )
    assert survey(tmp_path / "state", "-o", tmp_path / "out") == 0
    assert_each_once(tmp_path / "out", TARGETS[::2])
    assert all(row["picture"] and row["camera"] == "cam0" for row in rows(tmp_path / "out"))
    assert state_at(tmp_path / "out", 0, 4.2) == ["healthy"]
    assert rows(tmp_path / "out", "unconfirmed.csv") == []
    survey(tmp_path / "state", "-o", tmp_path / "none", "--since", "2999-01-01")
    assert rows(tmp_path / "none") == rows(tmp_path / "none", "pictures.csv") == []


def test_masked_ground_is_not_healthy(tmp_path, video):
    states = {}
    for name, ignore in {"open": [], "masked": [[0, 0, 0.4, 1]]}.items():
        detector = painted_detector(painted_model(range_px=32))
        detector.engine.prepare = lambda *_: None
        config = load_config(
            None, {"cameras": [{"uri": video, "ignore": ignore}], "state_dir": tmp_path / name}
        )
        assert (
            running.serve(config, detector=detector) == survey(tmp_path / name, "-o", tmp_path / "out") == 0
        )
        states[name] = [state_at(tmp_path / "out", east, 4.2) for east in (-0.8, 0.8)]
    assert states == {"open": [["healthy"], ["healthy"]], "masked": [[], ["healthy"]]}


def test_the_ground_of_a_patch_that_was_never_read_is_not_healthy(tmp_path):
    image_rgb, patch = np.zeros((300, 400, 3), np.uint8), (300, 130, 340, 170)
    mount = Mount(height_m=2, fov_deg=90, heading_deg=0)
    ground = view_of(Pose(*HOME), (400, 300), mount, PositionSettings(), range_px=1)
    view = KeptPatch.of(Candidate(patch, patch, 0.9), a_frame(image_rgb), ground)
    log = FootprintLog(tmp_path, 10**6)
    for footprint in (a_footprint(0, 0), unread_footprint("", view), a_footprint(0.2, 0)):
        log.add(footprint, 0)
    log.close()
    write_survey(tmp_path / "out", footprints=read_footprints(tmp_path))
    assert [state_at(tmp_path / "out", east, 0) for east in (0, 1.2)] == [["healthy"], ["unjudged"]]
    assert len(rows(tmp_path / "out", "pictures.csv")) == 2


def test_pictures_without_a_pose_a_position_or_pixels(tmp_path):
    picture = painted_view(Shot(0, 0), [(0.5, 0)])
    save_photo(tmp_path / "in" / "a phone.jpg", picture, HOME)
    save_photo(tmp_path / "in" / "b nowhere.jpg", picture)
    (tmp_path / "in" / "c broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert survey(tmp_path / "in", "-o", tmp_path) == 1
    found = [(row["source"], row["of"], row["lat"]) for row in rows(tmp_path)]
    assert found == [("a phone.jpg", "camera", "45"), ("b nowhere.jpg", "", "")]
    assert places(tmp_path) == [HOME]
    assert [bool(row["error"]) for row in rows(tmp_path, "pictures.csv")] == [False, False, True]
    assert all(name in (tmp_path / "report.html").read_text() for name in ("b nowhere.jpg", "c broken.jpg"))


def test_a_leaf_in_one_frame_of_a_video_is_listed_as_unconfirmed(tmp_path, capsys):
    shots = [Shot(0, n / 20, size_wh=SMALL) for n in range(12)]
    write_subtitles(tmp_path / "DJI_0001.SRT", shots, HOME, fps=5)
    frames = (painted_view(shot, TARGETS[:1] * (n == 6)) for n, shot in enumerate(shots))
    video = write_video(tmp_path / "DJI_0001.MP4", frames, fps=5)
    survey(video, "-o", tmp_path / "out")
    assert capsys.readouterr().out.startswith("1 unconfirmed sighting.")
    (row,) = rows(tmp_path / "out", "unconfirmed.csv")
    assert distance_m((float(row["lat"]), float(row["lon"])), lat_lon(HOME, *TARGETS[0])) < 0.25
    html = (tmp_path / "out" / "report.html").read_text()
    assert 'id="fU1"' in html and "No disease found" not in html


def test_a_runs_diseased_frames_with_no_finding_are_listed(tmp_path):
    with Outbox(tmp_path, create=True):
        log = FootprintLog(tmp_path, 10**6)
    for footprint in (a_footprint(0, 0), a_footprint(3, 0, "diseased")):
        log.add(replace(footprint, canopy=Canopy(0.5, 0.25)), 0)
    log.close()
    survey(tmp_path, "-o", tmp_path / "out")
    assert len(rows(tmp_path / "out", "unconfirmed.csv")) == 1
    assert {cell["properties"]["yellow"] for cell in features(tmp_path / "out", "canopy.geojson")} == {0.25}


def test_a_false_alarm_is_neither_a_finding_nor_unconfirmed(tmp_path):
    new, review = (
        a_finding(time="2026-07-14T08:00:00.000Z"),
        Review("false_alarm", "2026-07-14T11:00:00.000Z"),
    )
    with Outbox(tmp_path, create=True) as outbox:
        outbox.add([new, replace(new, message_id="m2", state="end", reason="dismissed", review=review)])
    log = FootprintLog(tmp_path, 10**6)
    log.add(replace(a_footprint(0, 0, "diseased"), camera="cam0"), 0)
    log.close()
    survey(tmp_path, "-o", tmp_path / "out")
    assert rows(tmp_path / "out") == rows(tmp_path / "out", "unconfirmed.csv") == []


def test_a_card_that_cannot_be_read_does_not_replace_a_survey(tmp_path):
    survey(fly(tmp_path / "in", [Shot(0, 0)], TARGETS[:1]), "-o", tmp_path / "out")
    (tmp_path / "in" / "DJI_0000.JPG").write_bytes(b"\xff\xd8\xff")
    assert survey(tmp_path / "in", "-o", tmp_path / "out")
    assert len(rows(tmp_path / "out")) == 1


def test_a_finding_with_no_position_has_the_fields_time_and_its_neighbours(tmp_path):
    fly(tmp_path / "in", [Shot(0, 0), Shot(0, 1), Shot(0, 2)], [])
    zone = {Base.OffsetTimeOriginal: "-07:00"}
    save_photo(tmp_path / "in" / "DJI_0001.JPG", painted_view(Shot(0, 0), TARGETS[:1]), camera=zone)
    for words, time in ([], "2026-07-14 16:30:00"), (["--timezone", "America/Los_Angeles"], "09:30:00"):
        survey(tmp_path / "in", "-o", tmp_path, *words)
        card = (tmp_path / "report.html").read_text().partition('id="f1"')[2]
        assert all(said in card for said in (time, "After DJI_0000.JPG, at 45.0", "Before DJI_0002.JPG"))
    survey(tmp_path / "in" / "DJI_0001.JPG", "-o", tmp_path)
    assert "2026-07-14 09:30:00" in (tmp_path / "report.html").read_text()


def test_options_supply_what_the_files_lack(tmp_path):
    save_photo(tmp_path / "a.jpg", painted_view(Shot(0, 0, yaw=90), TARGETS[:1]), HOME)
    survey(tmp_path / "a.jpg", "-o", tmp_path, "--height", 3, "--canopy", 1, "--fov", 71.6, "--heading", 90)
    assert_each_once(tmp_path, TARGETS[:1], within_m=0.1)


def test_a_terminal_gets_a_progress_bar(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_PATIENCE_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    survey(fly(tmp_path / "in", lawnmower(1, 2, size_wh=SMALL)), "-o", tmp_path)
    assert "0/2 [" in capsys.readouterr().err


def test_a_survey_inside_its_own_input_gives_the_same_again(tmp_path):
    fly(tmp_path, [Shot(0, 0)], TARGETS[:1])
    for _ in range(2):
        survey(tmp_path, tmp_path / "DJI_0000.JPG", "-o", tmp_path / "out")
        assert len(rows(tmp_path / "out", "pictures.csv")) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing", "-o", "out"], "does not exist"),
        (["empty", "-o", "out"], "holds no pictures"),
        (["a.jpg", "-o", "a.jpg"], "give -o another folder"),
        (["a.jpg", "-o", "out", "--height", "2,5"], "give a number from 0.2"),
        (["a.jpg", "-o", "out", "--since", "monday"], "such as 2026-07-14"),
        (["a.jpg", "-o", "out", "--since-survey", "empty"], "holds no survey"),
        (["a.jpg", "-o", "out", "--timezone", "Mars/Olympus"], "such as Europe/Rome"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, words, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.jpg").touch()
    done = leafscout("survey", *words, cwd=tmp_path)
    assert done.returncode
    assert message in done.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_a_phones_close_up_does_not_set_the_height_of_the_drones_plan(tmp_path, capsys):
    shot = Shot(*TARGETS[0], size_wh=SMALL)
    save_shot(tmp_path / "in" / "drone.jpg", view := painted_view(shot, TARGETS), shot, HOME)
    save_photo(tmp_path / "in" / "phone.jpg", view, HOME, focal_35=120, model=("Apple", "iPhone"))
    for path, advice in (("in", "only within 2.2 m"), ("in/phone.jpg", "each place from 9.9 m")):
        assert main(["survey", str(tmp_path / path), "-o", str(tmp_path / "out")]) == 0
        assert advice in capsys.readouterr().out
