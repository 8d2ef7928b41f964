import pytest
import shapefile
import shapely
from shapely.geometry import shape

from leafscout.core.errors import LeafscoutError
from testkit.flight import HEMISPHERES, lat_lon
from testkit.surveys import HOME, a_footprint, a_sighting, features, rows, write_survey


def point(east, north, origin=HOME):
    return shapely.Point(lat_lon(origin, east, north)[::-1])


@pytest.mark.parametrize("origin", HEMISPHERES.values(), ids=HEMISPHERES)
def test_zones_surround_each_identified_disease_in_both_formats(tmp_path, origin):
    ring = [(x, y) for x in range(0, 7, 2) for y in range(0, 7, 2) if {x, y} & {0, 6}]
    sightings = [a_sighting(*at, origin) for at in [*ring, (20, 0)]]
    write_survey(tmp_path, [*sightings, a_sighting(40, 0, origin, label="leaf_mold", identified=False)])
    zones = features(tmp_path, "zones.geojson")
    with shapefile.Reader(str(tmp_path / "zones-late_blight.shp")) as reader:
        stored, records = [shape(one) for one in reader.shapes()], reader.records()
    assert sorted((r.LABEL, r.FINDINGS, r.RATE_PCT) for r in records) == [
        ("late_blight", n, 100) for n in (1, 12)
    ]
    for zone, other in zip(zones, stored, strict=True):
        area = shape(zone["geometry"])
        assert area.is_valid
        assert area.equals(other)
        assert all(part.exterior.is_ccw and part.length < 0.01 for part in shapely.get_parts(area))
    treated = shapely.union_all(stored)
    assert shapely.box(-180, -90, 180, 90).covers(treated)
    inside = [
        treated.contains(point(*at, origin)) for at in ((0, 0), (6, 6), (21.2, 0), (21.3, 0), (3, 3), (40, 0))
    ]
    assert inside == [True, True, True, False, False, False]
    assert "GCS_WGS_1984" in (tmp_path / "zones-late_blight.prj").read_text()


def test_a_vague_position_makes_no_zone_and_the_report_says_so(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0, of="camera", accuracy_m=800)])
    assert features(tmp_path, "zones.geojson") == []
    assert "in no treatment zone" in (tmp_path / "report.html").read_text()


def test_a_virus_is_never_sprayed(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0, label="mosaic_virus")])
    assert features(tmp_path, "zones.geojson")[0]["properties"]["rate_pct"] == 0


def test_any_label_gets_a_plain_file_of_its_own(tmp_path):
    labels = ["../up", "晚疫病", "早疫病", "Rust", "rust"]
    write_survey(tmp_path / "out", [a_sighting(5 * n, 0, label=label) for n, label in enumerate(labels)])
    stored = []
    for path in tmp_path.rglob("*.shp"):
        assert path.parent.name == "out"
        with shapefile.Reader(str(path)) as reader:
            stored.append(reader.record(0).LABEL)
    assert sorted(stored) == sorted(labels)


def test_coverage_does_not_overlap_and_a_finding_is_never_on_healthy_ground(tmp_path):
    frames = [a_footprint(0, 0, "no_leaf", "too_far", half_m=10), a_footprint(0, 3, "no_leaf", "dark")]
    frames += [a_footprint(0, -3, "uncertain"), *(a_footprint(n / 100, 0) for n in range(301))]
    write_survey(tmp_path, [a_sighting(1, 0)], frames)
    areas = {
        f["properties"]["state"]: f["properties"]["area_m2"] for f in features(tmp_path, "coverage.geojson")
    }
    assert areas == pytest.approx(
        {"healthy": 17.2, "diseased": 0.8, "unjudged": 18, "too_high": 364}, abs=0.2
    )


@pytest.mark.parametrize("name", ["=1+1.jpg", "+a.jpg", "-a.jpg", "@a.jpg", "\t=a.jpg"])
def test_a_spreadsheet_runs_no_name(tmp_path, name):
    origin = HEMISPHERES["south-west"]
    write_survey(tmp_path, [a_sighting(0, 0, origin, source=name, camera=name, label=name, zone=name)])
    (row,) = rows(tmp_path)
    assert {row[column] for column in ("source", "camera", "label", "zone")} == {f"'{name}"}
    assert (float(row["lat"]), float(row["lon"])) == pytest.approx(origin)
    assert features(tmp_path)[0]["properties"]["source"] == name


def test_a_name_with_commas_quotes_and_lines_stays_one_cell(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0, source='Reihe 3, "süd"\n;.jpg')])
    assert rows(tmp_path)[0]["source"] == 'Reihe 3, "süd"\n;.jpg'


def test_a_new_survey_removes_the_last_ones_files_and_no_others(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0)], jpeg=b"jpeg")
    mine = [tmp_path / "zones-mine.shp", tmp_path / "finding-pictures" / "mine.jpg"]
    for path in mine:
        path.touch()
    write_survey(tmp_path, footprints=[a_footprint(0, 0)])
    assert sorted([*tmp_path.glob("zones-*"), *tmp_path.rglob("*.jpg")]) == sorted(mine)
    assert features(tmp_path) == features(tmp_path, "zones.geojson") == []


def interrupted():
    yield a_sighting(9, 9)
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("sightings", "footprints", "error"),
    [
        (interrupted(), [], KeyboardInterrupt),
        ([], [], LeafscoutError),
        ([], [a_footprint(0, 0, "no_leaf", "dark")], LeafscoutError),
    ],
)
def test_a_failed_survey_leaves_the_last_one_whole(tmp_path, sightings, footprints, error):
    write_survey(tmp_path, [a_sighting(0, 0)], jpeg=b"jpeg")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(error):
        write_survey(tmp_path, sightings, footprints, b"other")
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
