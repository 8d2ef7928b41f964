"""Maps for the pages, as SVG with north up. They need no tiles and no script, so they print and go by mail.

`draw_maps` lays them out, and the macro in `core/templates/map.html` draws one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from leafscout.core.arrays import Floats, Ints
from leafscout.geo.earth import Plane
from leafscout.geo.optics import Point

_LEAST_SIDE_M = 8.0
_PROPORTIONS = {"square": 1.0, "landscape": 1.5, "wide": 2.0}
_GAP_M, _GAP_TIMES = 100.0, 3.0
"""What lies this much further out than all that is nearer, in metres and as a ratio, is another place."""
_STRAY_POINTS = 3
_PHONE_PX, _BADGE_PX = 340, 24
_BESIDE = sorted(product(range(-2, 3), repeat=2), key=lambda step: math.hypot(*step))
_MOST_NUMBERED = 60
_DETAIL_M = 0.05


@dataclass(frozen=True)
class Mark:
    """A dot, with a few characters on it if there is `text`."""

    lat: float
    lon: float
    text: str = ""
    colour: str = "#5f6368"
    title: str = ""
    href: str | None = None
    id: str | None = None
    classes: str = ""
    """With `square` it is drawn as a square, and with `hollow` as an outline."""


@dataclass(frozen=True)
class Shape:
    """Polygons or lines, in metres on a plane."""

    plane: Plane
    geometry: BaseGeometry
    classes: str
    """`area` is filled, `zone` is outlined and `track` is a thin line."""
    colour: str = "#44505c"


@dataclass(frozen=True)
class Pin:
    """A mark on one map."""

    mark: Mark
    at_pct: Point
    badge_px: Point | None
    """How far its text stands aside from the others'. None if it has room only when the map is zoomed."""


@dataclass(frozen=True)
class Map:
    """One place."""

    plane: Plane
    """Its origin is the middle of the map."""
    proportions: str
    size_m: Point
    paths: Sequence[tuple[Shape, str]]
    pins: Sequence[Pin]
    strays: int = 0
    """How many far places were left out, each with no mark and only a picture or two."""

    def without_links(self) -> "Map":
        """Return a copy that can stand on the same page, where an id may occur only once."""
        return replace(self, pins=[replace(p, mark=replace(p.mark, href=None, id=None)) for p in self.pins])

    @property
    def scale_m(self) -> float:
        """A round length of at most a quarter of the width."""
        power = 10.0 ** math.floor(math.log10(self.size_m[0] / 4))
        return max(step * power for step in (1, 2, 5) if step * power <= self.size_m[0] / 4)


_Part: TypeAlias = tuple[Shape, BaseGeometry]


def draw_maps(marks: Sequence[Mark], shapes: Sequence[Shape] = ()) -> list[Map]:
    """Return a map for each place, the fullest first, so that a far point never shrinks a field to a dot.

    Earlier marks lie on top and get their text first. Earlier shapes lie underneath.
    """
    parts = [(shape, part) for shape in shapes for part in shapely.get_parts(shape.geometry) if part]
    places, radii_m = [(mark.lat, mark.lon) for mark in marks], [0.0] * len(marks)
    track_points = [0] * len(marks) + [int(shapely.get_num_points(part)) for _, part in parts]
    for shape, part in parts:
        west, south, east, north = part.bounds
        places.append(shape.plane.lat_lon((west + east) / 2, (south + north) / 2))
        radii_m.append(math.hypot(east - west, north - south) / 2)
    groups = list(_places(np.array(places), np.array(radii_m), np.maximum(track_points, 1)))
    kept = [
        (plane, members)
        for plane, members in groups
        if members[0] < len(marks) or not 0 < sum(track_points[n] for n in members) <= _STRAY_POINTS
    ] or groups
    maps = []
    for plane, members in sorted(kept, key=lambda group: -len(group[1])):
        own = [marks[n] for n in members if n < len(marks)]
        maps.append(_lay_out(plane, own, [parts[n - len(marks)] for n in members[len(own) :]]))
    return [replace(maps[0], strays=len(groups) - len(kept)), *maps[1:]] if maps else []


def _places(places: Floats, radii_m: Floats, weights: Ints) -> Iterator[tuple[Plane, list[int]]]:
    """Peel off what lies around the middle, up to a wide gap. A few points need a wider one."""
    left = np.arange(len(places))
    while len(left):
        middle = np.median(np.repeat(places[left], weights[left], axis=0), axis=0)
        plane = Plane(*places[left[np.abs(places[left] - middle).sum(axis=1).argmin()]].tolist())
        out_m = np.array([math.hypot(*plane.east_north(*place)) for place in places[left].tolist()])
        order = np.argsort(out_m - radii_m[left], kind="stable")
        near_m, reach_m = (
            (out_m - radii_m[left])[order],
            np.maximum.accumulate((out_m + radii_m[left])[order]),
        )
        least_m = np.where(np.cumsum(weights[left][order]) > _STRAY_POINTS, _GAP_M, 10 * _GAP_M)
        gaps = np.flatnonzero(near_m[1:] > np.maximum(reach_m * _GAP_TIMES, reach_m + least_m)[:-1])
        taken = gaps[0] + 1 if len(gaps) else len(left)
        yield plane, sorted(left[order[:taken]].tolist())
        left = left[order[taken:]]


def _lay_out(around: Plane, marks: Sequence[Mark], parts: Sequence[_Part]) -> Map:
    corners = [around.east_north(mark.lat, mark.lon) for mark in marks]
    for shape, part in parts:
        corners += [around.east_north(*shape.plane.lat_lon(*part.bounds[n : n + 2])) for n in (0, 2)]
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    plane = Plane(*around.lat_lon(*((low + high) / 2).tolist()))
    width_m, height_m = np.maximum((high - low) * 1.16, _LEAST_SIDE_M).tolist()
    name, ratio = min(_PROPORTIONS.items(), key=lambda pair: abs(pair[1] - width_m / height_m))
    width_m = max(width_m, height_m * ratio)
    pieces: defaultdict[int, list[_Part]] = defaultdict(list)
    for shape, part in parts:
        pieces[id(shape)].append((shape, part))
    paths = [(own[0][0], "".join(_path(*pair, plane) for pair in own)) for own in pieces.values()]
    return Map(plane, name, (width_m, width_m / ratio), paths, list(_pins(marks, plane, width_m, ratio)))


def _pins(marks: Sequence[Mark], plane: Plane, width_m: float, ratio: float) -> Iterator[Pin]:
    """Texts that would cover each other on a phone step aside."""
    taken: list[Point] = []
    for mark in marks:
        east, north = plane.east_north(mark.lat, mark.lon)
        x, y = (0.5 + east / width_m) * _PHONE_PX, (0.5 / ratio - north / width_m) * _PHONE_PX
        badge_px = None
        for across, down in _BESIDE if mark.text and len(taken) < _MOST_NUMBERED else ():
            at = x + across * _BADGE_PX, y + down * _BADGE_PX
            inside = min(*at, _PHONE_PX - at[0], _PHONE_PX / ratio - at[1]) >= _BADGE_PX / 2
            if inside and all(math.dist(at, other) >= _BADGE_PX - 0.5 for other in taken):
                taken.append(at)
                badge_px = across * _BADGE_PX, down * _BADGE_PX
                break
        yield Pin(mark, (round(100 * x / _PHONE_PX, 3), round(100 * y * ratio / _PHONE_PX, 3)), badge_px)


def _path(shape: Shape, part: BaseGeometry, plane: Plane) -> str:
    east, north = shape.plane.east_north(plane.lat, plane.lon)
    closed, moved = isinstance(part, shapely.Polygon), translate(part, -east, -north)
    lines = shapely.simplify(
        shapely.get_rings(moved) if closed else [moved], _DETAIL_M, preserve_topology=False
    )
    return "".join(
        "M" + " ".join(f"{x:.2f},{-y:.2f}" for x, y in shapely.get_coordinates(line).tolist()) + "z" * closed
        for line in lines
        if line
    )
