import json
import subprocess
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest

from leafscout.survey.revisit import write_plan
from leafscout.survey.route import Flight, Stop, flown, in_order
from testkit.flight import distance_m, lat_lon
from testkit.needs import need_program
from testkit.surveys import HOME, a_footprint, a_sighting, write_survey


def stops_at(points):
    return [Stop(str(number), "", "finding", *lat_lon(HOME, *point)) for number, point in enumerate(points)]


@pytest.mark.parametrize(("name", "layer"), [("revisit.kml", []), ("revisit.gpx", ["waypoints"])])
def test_gdal_reads_the_stops_in_walking_order_with_their_names_as_text(tmp_path, name, layer):
    sightings = [a_sighting(east, 0, label="<b>a&b\x01") for east in (30, 10, 20)]
    write_survey(tmp_path, sightings, [a_footprint(0, 0)])
    words = [need_program("ogr2ogr"), "-f", "GeoJSON", "/vsistdout/", tmp_path / name, *layer]
    found = json.loads(subprocess.check_output(words))["features"]
    names = [one["properties"].get("name") or one["properties"]["Name"] for one in found]
    assert names == [f"{number} (b)a&b\\x01" for number in (2, 3, 1)]
    assert distance_m(found[0]["geometry"]["coordinates"][1::-1], lat_lon(HOME, 10, 0)) < 0.01


def test_a_survey_with_no_stops_leaves_no_old_route(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0)])
    write_survey(tmp_path, footprints=[a_footprint(0, 0)])
    assert ElementTree.parse(tmp_path / "revisit.gpx").find("{*}wpt") is None
    assert [
        item["command"] for item in json.loads((tmp_path / "revisit.plan").read_text())["mission"]["items"]
    ] == [20]


@pytest.mark.parametrize(
    ("sharp_m", "height_m", "walk"), [(5, 6, False), (2.9, 4.5, True), (None, 4.5, True)]
)
def test_the_plan_flies_as_high_as_the_camera_allows_and_never_under_the_floor(
    tmp_path, sharp_m, height_m, walk
):
    flight = Flight(canopy_m=1.5, sharp_m=sharp_m)
    write_plan(tmp_path / "plan", stops_at([(5, 0), (10, 0), (200, 0)]), flight, HOME)
    items = json.loads((tmp_path / "plan").read_text())["mission"]["items"]
    assert [item["doJumpId"] for item in items] == list(range(1, len(items) + 1))
    assert {len(item["params"]) for item in items} == {7}
    assert (items[0]["command"], items[-1]["command"]) == (22, 20)
    heights = [item["params"][6] for item in items if item["command"] == 16]
    assert heights == [11.5, height_m, height_m, 11.5, 11.5, height_m]
    assert [one["params"][6] for one, then in pairwise(items) if then["command"] == 2000] == [height_m] * 3
    assert ("walk" in flight.advice.lower()) == walk


def test_a_stray_first_picture_is_not_the_plans_home(tmp_path):
    write_survey(tmp_path, [a_sighting(0, 0)], [a_footprint(2000, 0)])
    home = json.loads((tmp_path / "revisit.plan").read_text())["mission"]["plannedHomePosition"]
    assert home == [*HOME, 0]


def test_a_plan_leaves_out_what_one_flight_cannot_reach():
    assert [stop.tag for stop in flown(stops_at([(2500, 0), (9, 0)]), HOME)] == ["1"]
    assert len(flown(stops_at((n, 0) for n in range(150)), HOME)) == 100


@pytest.mark.parametrize("seed", range(5))
def test_the_way_visits_every_stop_once_and_is_short(seed):
    stops = stops_at(np.random.default_rng(seed).uniform(0, 100, (100, 2)))
    way = in_order(stops, HOME)
    assert sorted(way, key=lambda stop: int(stop.tag)) == stops
    assert sum(distance_m((a.lat, a.lon), (b.lat, b.lon)) for a, b in pairwise(way)) < 900
