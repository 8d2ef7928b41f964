"""The places to go and look at, in order, and how low a drone must fly to judge them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leafscout.core.arrays import Ints
from leafscout.geo.earth import Plane
from leafscout.geo.pose import LatLon

FLOOR_M = 3.0
"""No plan flies closer to the leaves: a barometer drifts, fields are not level, and rotors shake plants."""
TRANSIT_M = 10.0
"""Above the leaves, on the way out and on long legs."""
MOST_FLOWN = 100
"""A stop takes up to five mission items, and an autopilot holds only some hundreds."""
FLOWN_WITHIN_M = 1000.0
_MARGIN = 0.9
_MOST_UNTANGLED = 400


@dataclass(frozen=True)
class Stop:
    """One place."""

    tag: str
    """As on the report's map: a finding's number, or a letter and a number."""
    name: str
    kind: Literal["finding", "unconfirmed", "stress", "not_checked"]
    lat: float
    lon: float
    note: str = ""


@dataclass(frozen=True)
class Flight:
    """How high to fly for a closer look."""

    canopy_m: float = 0.0
    """Of the leaves above the place of take-off."""
    sharp_m: float | None = None
    """The furthest from the leaves that the camera can judge them, if the camera is known."""

    @property
    def above_leaves_m(self) -> float:
        """A little under what the camera allows, and never under the floor."""
        return max(FLOOR_M, math.floor(10 * _MARGIN * (self.sharp_m or 0)) / 10)

    @property
    def advice(self) -> str:
        """Says whether to fly or to walk."""
        floor = f"the safe floor of {FLOOR_M:g} m above the leaves"
        if self.sharp_m is None:
            return f"The camera is not known, so walk to these places. The flight plan keeps to {floor}."
        if self.sharp_m < FLOOR_M:
            return (
                f"Walk to these places: this camera judges leaves only within {self.sharp_m:.1f} m, "
                f"and the flight plan keeps to {floor}."
            )
        return f"The flight plan photographs each place from {self.above_leaves_m:g} m, at or over {floor}."


def in_order(stops: Sequence[Stop], start: LatLon) -> list[Stop]:
    """Return a short way through the stops: always to the nearest, and then with its crossings undone."""
    plane = Plane(*start)
    points = np.array([0j, *(complex(*plane.east_north(stop.lat, stop.lon)) for stop in stops)])
    order = np.array(list(_nearest_first(points)))
    while len(stops) <= _MOST_UNTANGLED and _untangle(points, order):
        pass
    return [stops[index - 1] for index in order[1:].tolist()]


def flown(stops: Sequence[Stop], start: LatLon) -> list[Stop]:
    """Return, in flying order, the first stops that one flight can reach."""
    if not stops:
        return []
    plane = Plane(*start)
    out_m = [math.hypot(*plane.east_north(stop.lat, stop.lon)) for stop in stops]
    near = [stop for stop, m in zip(stops, out_m, strict=True) if m <= min(out_m) + FLOWN_WITHIN_M]
    return in_order(near[:MOST_FLOWN], start)


def _nearest_first(points: NDArray[np.complex128]) -> Iterator[int]:
    left, here = np.arange(1, len(points)), 0
    yield here
    while len(left):
        nearest = np.abs(points[left] - points[here]).argmin()
        here, left = int(left[nearest]), np.delete(left, nearest)
        yield here


def _untangle(points: NDArray[np.complex128], order: Ints) -> bool:
    """Reverse each stretch of the order whose reversal shortens the way, and say whether any did."""
    shortened = False
    for first in range(1, len(order) - 1):
        before, way = points[order[first - 1]], points[order[first:]]
        gain_m = abs(way[0] - before) - np.abs(way - before)
        gain_m[:-1] += np.abs(np.diff(way)) - np.abs(way[1:] - way[0])
        if gain_m.max() > 0.01:
            end = first + gain_m.argmax() + 1
            order[first:end], shortened = order[first:end][::-1].copy(), True
    return shortened
