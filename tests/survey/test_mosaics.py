"""The canopy, from orthomosaics and from a high flight."""

import re
import sys

import numpy as np
import PIL.Image
import pytest
import shapely
from shapely.geometry import shape

from leafscout.cli import main
from leafscout.commands import survey as command
from leafscout.geo.earth import Plane
from testkit.flight import Shot, distance_m, lat_lon, save_shot
from testkit.mosaics import LEAF, SOIL, STRAW, crop_rows, write_mosaic, yellowed
from testkit.painted import BROWN, GREEN, paint, painted_detector, painted_model
from testkit.surveys import HOME, features, places, rows


@pytest.fixture(autouse=True)
def toy_model(monkeypatch):
    monkeypatch.setattr(command, "open_detector", lambda _: painted_detector(painted_model(range_px=32)))


def survey(*words):
    return main(["survey", *map(str, words)])


def troubled_field():
    """48 x 36 m, with a headland, an alley of straw and a cloud. Only the north-east corner is stressed."""
    field = crop_rows()
    yellowed(field[:240, -240:])
    field[-60:], field[:, 300:380] = SOIL, STRAW
    field[200:500, :600] //= 2
    return field


def assert_only_the_corner_is_flagged(folder, corner=(36, -12, 48, 0)):
    flags = {True: [], False: []}
    for cell in features(folder, "canopy.geojson"):
        middle = shape(cell["geometry"]).centroid
        inside = shapely.box(*corner).contains(shapely.Point(Plane(*HOME).east_north(middle.y, middle.x)))
        flags[inside].append(cell["properties"]["flagged"])
    assert np.mean(flags[True]) > 0.9
    assert np.mean(flags[False]) < 0.04


def with_alpha(field):
    return np.dstack([field, np.full(field.shape[:2], np.iinfo(field.dtype).max, field.dtype)])


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (with_alpha, {"tiled": True, "compress": "deflate"}),
        (lambda field: with_alpha(field * np.uint16(257)), {"crs": "EPSG:4326", "bigtiff": "YES"}),
        (lambda field: field.astype(np.uint16) * 16, {"crs": "EPSG:3857", "nodata": 0, "endianness": "BIG"}),
        (lambda field: field / np.float32(255), {"crs": "+proj=utm +zone=32 +units=us-ft +datum=WGS84"}),
    ],
)
def test_any_mosaic_flags_the_stressed_corner_and_no_alley_or_cloud(tmp_path, capsys, change, options):
    assert (
        survey(
            write_mosaic(tmp_path / "a.tif", change(troubled_field()), HOME, 0.05, **options), "-o", tmp_path
        )
        == 0
    )
    assert_only_the_corner_is_flagged(tmp_path)
    assert capsys.readouterr().out.startswith("1 stressed place. No leaf could be judged.")
    ((state, area_m2),) = [area["properties"].values() for area in features(tmp_path, "coverage.geojson")]
    assert (state, area_m2) == ("too_high", pytest.approx(48 * 36, rel=0.01))
    assert "50.0 mm a pixel" in (tmp_path / "report.html").read_text()


def test_a_high_flight_flags_the_same_corner(tmp_path):
    field = troubled_field()
    for number, (east, north) in enumerate(np.ndindex(3, 3)):
        shot = Shot(10 + 14 * east, -6 - 12 * north, height=20, yaw=70 * number, size_wh=(640, 480))
        save_shot(tmp_path / "in" / f"{number}.jpg", shot.photograph(field, 20, (0, 0)), shot, HOME)
    survey(tmp_path / "in", "-o", tmp_path)
    assert_only_the_corner_is_flagged(tmp_path)


@pytest.mark.parametrize(("left", "flagged"), [(LEAF, True), (STRAW, False)])
def test_a_thin_patch_is_stress_and_a_heap_of_straw_is_not(tmp_path, left, flagged):
    field = crop_rows()
    field[280:440, 400:560] = STRAW
    field[280:440:6, 400:560] = left
    survey(write_mosaic(tmp_path / "a.tif", field, HOME, 0.05), "-o", tmp_path)
    assert sum(cell["properties"]["flagged"] for cell in features(tmp_path, "canopy.geojson")) == 16 * flagged


@pytest.mark.parametrize("hidden_by", ["alpha", "nodata"])
def test_ground_without_data_is_not_seen(tmp_path, hidden_by):
    field = with_alpha(crop_rows()) if hidden_by == "alpha" else crop_rows()
    field[:, :480] = field[:120] = 0
    options = {"nodata": 0} if hidden_by == "nodata" else {}
    survey(write_mosaic(tmp_path / "a.tif", field, HOME, 0.05, **options), "-o", tmp_path)
    assert features(tmp_path, "coverage.geojson")[0]["properties"]["area_m2"] == pytest.approx(720, rel=0.02)
    assert len(features(tmp_path, "canopy.geojson")) == 720 / 4


def test_a_fine_mosaic_is_judged_and_a_leaf_between_windows_counts_once(tmp_path):
    field = paint(GREEN, 0, (1024, 1024))[:900].repeat(3, axis=1)[:, :3000].copy()
    field[400:480, 2000:2080] = BROWN
    survey(write_mosaic(tmp_path / "a.tif", field, HOME, 0.002, turn_deg=90), "-o", tmp_path)
    (place,) = places(tmp_path)
    assert distance_m(place, lat_lon(HOME, 0.88, 4.08)) < 0.1
    assert rows(tmp_path)[0]["picture"]


def test_a_tiff_with_no_georeference_is_a_picture_and_needs_no_extra(tmp_path, monkeypatch, caplog):
    write_mosaic(tmp_path / "map.tif", crop_rows((6, 6)), HOME, 0.05)
    PIL.Image.fromarray(paint(BROWN)).save(tmp_path / "plain.tif")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert survey(tmp_path, "-o", tmp_path / "out") == 1
    assert "leafscout[maps]" in caplog.text
    assert [row["source"] for row in rows(tmp_path / "out")] == ["plain.tif"]


def test_a_height_model_and_half_a_file_are_named(tmp_path, caplog):
    write_mosaic(tmp_path / "dsm.tif", np.ones((64, 64, 1), np.float32), HOME, 0.05)
    whole = write_mosaic(tmp_path / "half.tif", crop_rows(), HOME, 0.05).read_bytes()
    (tmp_path / "half.tif").write_bytes(whole[: len(whole) // 2])
    assert survey(tmp_path, "-o", tmp_path / "out") == 1
    assert "dsm.tif: it has no red, green and blue" in caplog.text
    assert "half.tif: it is damaged" in caplog.text


def test_stress_is_compared_with_the_survey_that_it_replaces(tmp_path, capsys):
    first, second = crop_rows(), crop_rows(seed=1)
    for part in (first[:120, :120], first[-120:, :120], second[:240, :240], second[:120, -120:]):
        yellowed(part)
    survey(write_mosaic(tmp_path / "a.tif", first, HOME, 0.05), "-o", tmp_path)
    survey(write_mosaic(tmp_path / "a.tif", second, HOME, 0.05), "-o", tmp_path, "--since-survey", tmp_path)
    said = re.search(
        r"Stress: 1 new, 1 grown\. (\d+) m² of stress was not seen again", capsys.readouterr().out
    )
    assert 36 <= int(said[1]) < 72
