"""All that a survey has seen so far."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely

from leafscout.geo.earth import Plane
from leafscout.geo.optics import Point
from leafscout.geo.pose import LatLon, Position
from leafscout.inference.results import BLIND_REASONS
from leafscout.outputs.footprints import Footprint
from leafscout.survey.coverage import GROUNDS, Coverage, Ground, ground_of
from leafscout.survey.glimpses import Glimpse
from leafscout.survey.grid import CanopyGrid, Cell
from leafscout.survey.sightings import Sighting
from leafscout.survey.spots import Spot, SpotIndex
from leafscout.survey.stress import Patch, stressed_patches

PICTURE_FOLDER = "finding-pictures"
NAMES_KEPT = 200
_SITE_RADIUS_M = 3000.0
_TRACK_STEP_M = 0.25


class Site:
    """One farm or field: all that lies within a few kilometres, on a flat map of its own."""

    def __init__(self, origin: LatLon) -> None:
        self.plane = Plane(*origin)
        self.index = SpotIndex(self.plane)
        self.coverage = Coverage()
        self.canopy = CanopyGrid()
        self.spots: list[Spot] = []
        self.tracks: dict[str, array[float]] = {}
        """By camera: east, north, east, north and so on."""

    def point(self, position: Position | None) -> Point:
        """Return the place of one of this site's spots."""
        assert position is not None
        return self.plane.east_north(position.lat, position.lon)

    def add(self, footprint: Footprint, position: LatLon) -> None:
        """Extend the track and the coverage."""
        track, point = self.tracks.setdefault(footprint.camera, array("d")), self.plane.east_north(*position)
        if not track or math.dist(point, track[-2:]) >= _TRACK_STEP_M:
            track.extend(point)
        if footprint.outline:
            masked = map(self.points, footprint.masked)
            self.coverage.add(ground_of(footprint), self.points(footprint.outline), masked)

    def points(self, outline: Sequence[LatLon]) -> list[Point]:
        """Return an outline in this site's metres."""
        return [self.plane.east_north(*place) for place in outline]

    @cached_property
    def areas(self) -> dict[Ground, shapely.MultiPolygon]:
        """The coverage, once everything has been added."""
        leaves = (spot.position for spot in self.spots if spot.position and spot.position.of == "leaf")
        return self.coverage.areas(map(self.point, leaves))

    @cached_property
    def cells(self) -> list[Cell]:
        """The canopy, once everything has been added."""
        return self.canopy.cells()

    @cached_property
    def patches(self) -> list[Patch]:
        """Where the canopy is stressed."""
        return stressed_patches(self.cells)


@dataclass
class Names:
    """A count, and the first few of what was counted."""

    count: int = 0
    first: dict[str, None] = field(default_factory=dict)

    def add(self, name: str, count: int = 1) -> None:
        """Count something under a name."""
        self.count += count
        if len(self.first) < NAMES_KEPT:
            self.first[name] = None


class Tally:
    """Keeps spots and outlines. Pictures go straight to `folder`, and a row for each frame to `write_row`."""

    def __init__(self, folder: Path, write_row: Callable[[Mapping[str, Any]], None]) -> None:
        self._folder = folder
        self._write_row = write_row
        self.sites: list[Site] = []
        self.spots: list[Spot] = []
        self.glimpses: list[Glimpse] = []
        self.frames: Counter[Ground] = Counter()
        self.blind = 0
        """How many of the frames could have shown nothing."""
        self.without_ground = 0
        """How many of them cover ground that is not known."""
        self.coarse: dict[str, tuple[float, float]] = {}
        """By the name of a mosaic that shows no leaves: its pixel in metres, and the one that would."""
        self.sharp_m: float | None = None
        """The furthest that the best of the cameras can judge a leaf."""
        self._best_camera = False, 0.0
        self.zone: tzinfo | None = None
        """The time zone that the photographs state."""
        self._pictures: list[tuple[str, LatLon | None]] = []
        self._numbers: dict[str, int] = {}
        self.unplaced = Names()
        self.unreadable = Names()
        self.models: set[str] = set()
        self.period: tuple[str, str] | None = None

    @cached_property
    def areas_m2(self) -> dict[Ground, float]:
        """Of all sites, once everything has been added."""
        return {g: sum(site.areas[g].area for site in self.sites if g in site.areas) for g in GROUNDS}

    def add_frame(self, footprint: Footprint, canopy: bool = True) -> None:
        """Count a picture, or a run of frames. With `canopy`, its two numbers go into the grid."""
        if footprint.unread:
            if footprint.outline:
                site = self.site_at(footprint.outline[0])
                site.coverage.add_unread(site.points(footprint.outline))
            return
        self.count(footprint)
        self.without_ground += footprint.frames * (not footprint.outline)
        if footprint.position:
            site = self.site_at(footprint.position)
            site.add(footprint, footprint.position)
            if canopy and footprint.canopy:
                site.canopy.add_evenly(
                    footprint.canopy, site.points(footprint.outline or [footprint.position])
                )
        else:
            self.unplaced.add(footprint.source, footprint.frames)

    def add_camera(self, sharp_m: float, flown: bool) -> None:
        """Note how far a camera can judge. A phone in the hand does not set a drone's height."""
        self._best_camera = max(self._best_camera, (flown, sharp_m))
        self.sharp_m = self._best_camera[1]

    def add_photograph(self, name: str, position: LatLon | None) -> None:
        """Note the order of the photographs, which is all that places one with no position."""
        self._numbers[name] = len(self._pictures)
        self._pictures.append((name, position))

    def neighbours(self, name: str) -> list[tuple[str, str, LatLon | None]]:
        """Return "After" and "Before", each with the name and position of the photograph next to this one."""
        number = self._numbers.get(name, -2)
        beside = ("After", number - 1), ("Before", number + 1)
        return [(word, *self._pictures[n]) for word, n in beside if 0 <= n < len(self._pictures)]

    def count(self, footprint: Footprint) -> None:
        """Give a picture its row, and leave its ground to the caller."""
        lat, lon = footprint.position or (None, None)
        names = "time", "source", "camera", "frames", "verdict", "reason"
        row = {name: getattr(footprint, name) for name in names} | {"lat": lat, "lon": lon}
        self._write_row(row | (vars(footprint.canopy) if footprint.canopy else {}))
        self.blind += footprint.frames * (footprint.reason in BLIND_REASONS)
        self.frames[ground_of(footprint)] += footprint.frames
        first, last = self.period or (footprint.time, footprint.time)
        self.period = min(first, footprint.time), max(last, footprint.time)

    def add_unreadable(self, source: str, error: str) -> None:
        """Note a file that could not be read, or not to its end."""
        self._write_row({"source": source, "error": error})
        self.unreadable.add(source)

    def add_sightings(self, sightings: Sequence[tuple[Sighting, bytes | None]]) -> None:
        """Add one picture's sightings, each with its JPEG. Those that fit a known spot best choose first."""
        for sighting, jpeg in sorted(sightings, key=lambda pair: self._match(pair[0])[0]):
            position, spot = sighting.position, self._match(sighting)[1]
            site = self.site_at((position.lat, position.lon)) if position else None
            if site and spot:
                site.index.join(spot, sighting)
            else:
                self.spots.append(spot := Spot.of(len(self.spots) + 1, sighting))
                if site and position:
                    site.spots.append(spot)
                    if position.of == "leaf":
                        site.index.insert(spot)
            if spot.best is sighting and jpeg:
                (self._folder / PICTURE_FOLDER).mkdir(exist_ok=True)
                (self._folder / picture_name(spot)).write_bytes(jpeg)
                spot.has_picture = True

    def _match(self, sighting: Sighting) -> tuple[float, Spot | None]:
        """A camera's own position cannot tell one leaf from the next, so only placed leaves are joined."""
        if (position := sighting.position) is None or position.of != "leaf":
            return math.inf, None
        return self.site_at((position.lat, position.lon)).index.match(sighting)

    def site_at(self, place: LatLon) -> Site:
        """Return the site that holds a place. It is made if there is none."""
        for site in self.sites:
            if math.hypot(*site.plane.east_north(*place)) <= _SITE_RADIUS_M:
                return site
        self.sites.append(Site(place))
        return self.sites[-1]


def picture_name(spot: Spot) -> str:
    """Return the path of a spot's picture within the survey's folder."""
    return f"{PICTURE_FOLDER}/{spot.number:06}.jpg"
