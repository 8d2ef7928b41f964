"""Fields with painted targets, and the files of a survey."""

import csv
import json
from functools import lru_cache

import cv2

from leafscout.findings.advice import load_advice
from leafscout.geo.pose import Position
from leafscout.outputs.footprints import Footprint
from leafscout.survey import writing
from leafscout.survey.sightings import Sighting
from testkit.flight import lat_lon
from testkit.painted import BROWN, GREEN, paint

HOME = (45.0, 9.0)
TIME = "2026-07-14T09:30:00.000Z"
_PX_PER_M, _TOP_LEFT, _SIZE_M = 200, (-3, 9), 12


@lru_cache(maxsize=2)
def _painted_field(targets):
    ground = paint(GREEN, 0, (_PX_PER_M * _SIZE_M,) * 2)
    for east, north in targets:
        x, y = round((east - _TOP_LEFT[0]) * _PX_PER_M), round((_TOP_LEFT[1] - north) * _PX_PER_M)
        cv2.circle(ground, (x, y), round(0.11 * _PX_PER_M), BROWN, cv2.FILLED)
    return ground


def painted_view(shot, targets):
    """Return a view of a green field with a brown leaf at each target."""
    return shot.photograph(_painted_field(tuple(targets)), _PX_PER_M, _TOP_LEFT)


def rows(folder, name="findings.csv"):
    with (folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def features(folder, name="findings.geojson"):
    return json.loads((folder / name).read_text())["features"]


def places(folder):
    return [tuple(feature["geometry"]["coordinates"][::-1]) for feature in features(folder)]


def square(east, north, half_m=1.5, origin=HOME):
    corners = (-1, -1), (1, -1), (1, 1), (-1, 1)
    return tuple(lat_lon(origin, east + x * half_m, north + y * half_m) for x, y in corners)


def a_footprint(east, north, verdict="healthy", reason=None, origin=HOME, half_m=1.5):
    place, outline = lat_lon(origin, east, north), square(east, north, half_m, origin)
    return Footprint("", "a.jpg", TIME, verdict, reason, place, outline)


def a_sighting(east, north, origin=HOME, of="leaf", accuracy_m=0.2, **changes):
    fields = {"label": "late_blight", "confidence": 0.9, "identified": True, "severity": 0.2, "cut": False}
    fields |= {"box": (10, 20, 60, 70), "source": "a.jpg", "time": TIME, "shot": object(), "span_m": 0.1}
    return Sighting(
        **fields | {"position": Position(*lat_lon(origin, east, north), of, accuracy_m)} | changes
    )


def write_survey(folder, sightings=(), footprints=(), jpeg=None, **wishes):
    """Write a survey of made-up sightings. A list among them is one picture's."""

    def fill(tally):
        for footprint in footprints:
            tally.add_frame(footprint)
        for picture in sightings:
            tally.add_sightings(
                [(one, jpeg) for one in (picture if isinstance(picture, list) else [picture])]
            )

    return writing.write_survey(folder, writing.Wishes(load_advice(), **wishes), fill).tally
