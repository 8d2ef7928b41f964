"""What a survey puts on its maps."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

import numpy as np
import shapely

from leafscout.outputs.maps import Map, Mark, Shape, draw_maps
from leafscout.survey.coverage import Ground
from leafscout.survey.outcome import GUESS_COLOUR, Outcome
from leafscout.survey.summary import CHANGES
from leafscout.survey.tally import Site

GROUND_KEY: Mapping[Ground, tuple[str, str]] = {
    "healthy": ("Seen healthy", "#b5ddb0"),
    "diseased": ("Seen with disease", "#fbe0a6"),
    "no_plant": ("No plants", "#e6dccf"),
    "unjudged": ("Dark, blurred or unclear", "#bdbfc2"),
    "too_high": ("Too high to judge", "#bcd8f2"),
}
CANOPY_KEY = (
    (0.1, "Under 10% yellow", "#6fb873"),
    (0.2, "10 to 20% yellow", "#b3d278"),
    (0.35, "20 to 35% yellow", "#ece07a"),
    (2.0, "Over 35% yellow", "#f2b650"),
)
BARE = "Little or no foliage", "#e6dccf"
STRESS_COLOUR = "#7a2e00"
_BARE_COVER = 0.1
_JUMP_M = 50.0
"""The track is not drawn across a longer step: another flight began."""


def survey_maps(outcome: Outcome, carded: Container[int]) -> list[Map]:
    """Return maps with two layers, `of-ground` and `of-canopy`. The marks in `carded` lead to cards."""
    colours = {group.label: (group.key, group.colour) for group in outcome.groups}
    shapes = [shape for site in outcome.tally.sites for shape in _layers(site)]
    shapes += [Shape(s.site.plane, s.patch.shape, "stress", STRESS_COLOUR) for s in outcome.stresses]
    marks = list(_marks(outcome, carded))
    for zone in outcome.zones:
        (key, colour), plane = colours[zone.label], zone.site.plane
        shapes.append(Shape(plane, zone.shape, f"zone {key}", colour))
        east, north = max(zone.shape.exterior.coords, key=lambda point: point[1])
        if zone.findings > 1:
            title, link = f"Zone of {outcome.name_of(zone.label)}", f"#z{zone.number}"
            mark = Mark(*plane.lat_lon(east, north), f"Z{zone.number}", colour, title, link)
            marks.append(replace(mark, classes=f"square hollow {key}"))
    return draw_maps(marks, shapes)


def _marks(outcome: Outcome, carded: Container[int]) -> Iterator[Mark]:
    def mark(lat: float, lon: float, tag: str, colour: str, title: str, classes: str) -> Mark:
        return Mark(lat, lon, tag, colour, title, f"#f{tag}", f"m{tag}", classes)

    for group in outcome.groups:
        for spot in group.spots:
            if at := spot.position:
                own = mark(at.lat, at.lon, str(spot.number), group.colour, group.name, group.key)
                yield own if spot.number in carded else replace(own, text="")
    for stress in outcome.stresses:
        yield mark(*stress.place, stress.tag, STRESS_COLOUR, "Stress", "square")
    for stop in outcome.stops:
        if stop.kind == "unconfirmed":
            yield mark(stop.lat, stop.lon, stop.tag, GUESS_COLOUR, "Unconfirmed", "hollow")
    for former, change in outcome.changes.missing if outcome.changes else ():
        at = former.position
        yield mark(at.lat, at.lon, f"E{former.number}", GUESS_COLOUR, CHANGES[change], "hollow")


def _layers(site: Site) -> Iterator[Shape]:
    for ground, area in site.areas.items():
        yield Shape(site.plane, area, "area of-ground", GROUND_KEY[ground][1])
    tinted = defaultdict(list)
    for cell in site.cells:
        colour = next(colour for limit, _, colour in CANOPY_KEY if cell.yellow < limit)
        tinted[colour if cell.cover >= _BARE_COVER else BARE[1]].append(cell.shape)
    for colour, cells in tinted.items():
        yield Shape(site.plane, shapely.union_all(cells), "area of-canopy", colour)
    for track in site.tracks.values():
        points = np.asarray(track).reshape(-1, 2)
        parts = np.split(points, np.flatnonzero(np.hypot(*np.diff(points, axis=0).T) > _JUMP_M) + 1)
        lines = [np.vstack([part, part[-1] + 0.01]) for part in parts]
        yield Shape(
            site.plane, shapely.multilinestrings([shapely.LineString(line) for line in lines]), "track"
        )
