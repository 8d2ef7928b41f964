"""Which ground was seen, and how it looked. Ground in none of these states was not seen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

import shapely
from shapely.geometry.base import BaseGeometry

from leafscout.geo.optics import Point
from leafscout.inference.results import Result
from leafscout.outputs.footprints import Footprint

Ground: TypeAlias = Literal["healthy", "diseased", "no_plant", "unjudged", "too_high"]

GROUNDS: tuple[Ground, ...] = ("healthy", "diseased", "no_plant", "unjudged", "too_high")
"""Where pictures disagree, the first holds: a healthy one clears the ground beside a diseased leaf."""

_AROUND_A_FINDING_M = 0.5
_GREEN_COVER = 0.1
_BATCH = 256
_DETAIL_M = 0.02


def ground_of(footprint: Footprint | Result) -> Ground:
    """Return what a frame says of the ground in it. Green ground is not bare, whatever the model says."""
    green = footprint.canopy and footprint.canopy.cover >= _GREEN_COVER
    if footprint.reason == "too_far" or (footprint.reason == "no_plant" and green):
        return "too_high"
    if footprint.verdict in ("healthy", "diseased"):
        return "healthy" if footprint.verdict == "healthy" else "diseased"
    return "no_plant" if footprint.reason == "no_plant" else "unjudged"


class Coverage:
    """Outlines are joined as they come, so memory follows the length of the edges and not the frames."""

    def __init__(self) -> None:
        self._joined: defaultdict[Ground, list[BaseGeometry]] = defaultdict(list)
        self._fresh: defaultdict[Ground, list[BaseGeometry]] = defaultdict(list)
        self._unread: list[BaseGeometry] = []

    def add(self, ground: Ground, outline: Sequence[Point], masked: Iterable[Sequence[Point]] = ()) -> None:
        """Add one frame's footprint, in metres, without the parts that were painted over."""
        seen = shapely.MultiPoint(outline).convex_hull
        for mask in masked:
            seen = seen.difference(areas_of(shapely.make_valid(shapely.Polygon(mask))))
        self.add_area(ground, seen)

    def add_area(self, ground: Ground, seen: BaseGeometry) -> None:
        """Add ground of any shape."""
        self._fresh[ground].append(seen)
        if len(self._fresh[ground]) == _BATCH:
            self._joined[ground].append(shapely.union_all(self._fresh.pop(ground)).simplify(_DETAIL_M))

    def add_unread(self, outline: Sequence[Point]) -> None:
        """Add ground that looked suspicious and was never read, which no other frame can clear."""
        self._unread.append(shapely.MultiPoint(outline).convex_hull)
        self.add("unjudged", outline)

    def areas(self, findings: Iterable[Point]) -> dict[Ground, shapely.MultiPolygon]:
        """Return areas that do not overlap. The ground around a finding is never healthy."""
        seen = {
            ground: areas_of(shapely.union_all(self._joined[ground] + self._fresh[ground]))
            for ground in GROUNDS
        }
        around = shapely.union_all(
            [shapely.Point(point).buffer(_AROUND_A_FINDING_M, 4) for point in findings]
        )
        doubted = areas_of(shapely.union_all([around, *self._unread]))
        seen["healthy"] = areas_of(seen["healthy"].difference(doubted))
        seen["diseased"] = areas_of(seen["diseased"].union(areas_of(around)))
        areas: dict[Ground, shapely.MultiPolygon] = {}
        for ground, area in seen.items():
            for better in areas.values():
                area = area if area.is_empty else areas_of(area.difference(better))
            if not area.is_empty:
                areas[ground] = area
        return areas


def areas_of(shape: BaseGeometry) -> shapely.MultiPolygon:
    """Return a shape's polygons, without the lines and slivers that cutting leaves."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if part.area > _DETAIL_M**2])
