"""The stops as files: KML 2.2 and GPX 1.1 for a phone or a receiver, and a QGroundControl plan."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from leafscout.core.terminal import printable
from leafscout.geo.earth import Plane
from leafscout.geo.pose import STRAIGHT_DOWN, LatLon
from leafscout.survey.route import TRANSIT_M, Flight, Stop

_Item: TypeAlias = tuple[int, int, list[float | None]]
"""MAVLink's command, its frame and its seven parameters."""

_TITLE = "leafscout: places to look at"
_WAYPOINT, _RETURN, _TAKE_OFF, _DELAY, _AIM, _PHOTOGRAPH = 16, 20, 22, 93, 205, 2000
_NO_PLACE, _ABOVE_HOME = 2, 3
_GENERIC_AUTOPILOT, _QUADROTOR, _BY_ANGLES = 0, 2, 2
_LONG_LEG_M = 50.0
_SETTLE_S = 2


def write_kml(path: Path, stops: Sequence[Stop], flight: Flight) -> None:
    """Write a placemark for each stop."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = _child(root, "Document", name=_TITLE, description=flight.advice)
    for stop in stops:
        placemark = _child(document, "Placemark", name=f"{stop.tag} {stop.name}", description=stop.note)
        _child(placemark, "Point", coordinates=f"{stop.lon:.8f},{stop.lat:.8f}")
    _write_xml(path, root)


def write_gpx(path: Path, stops: Sequence[Stop], flight: Flight) -> None:
    """Write a waypoint for each stop, and a route through them."""
    root = Element("gpx", version="1.1", creator="leafscout", xmlns="http://www.topografix.com/GPX/1/1")
    _child(root, "metadata", name=_TITLE, desc=flight.advice)

    def add_points(parent: Element, tag: str) -> None:
        for stop in stops:
            point = _child(parent, tag, name=f"{stop.tag} {stop.name}", desc=stop.note, type=stop.kind)
            point.attrib |= {"lat": f"{stop.lat:.8f}", "lon": f"{stop.lon:.8f}"}

    add_points(root, "wpt")
    if stops:
        add_points(_child(root, "rte", name=_TITLE), "rtept")
    _write_xml(path, root)


def write_plan(path: Path, stops: Sequence[Stop], flight: Flight, home: LatLon) -> None:
    """Write a multirotor's mission that takes a photograph straight down at each stop."""
    items = []
    for number, (command, frame, params) in enumerate([*_mission(stops, flight), _order(_RETURN)], 1):
        item: dict[str, Any] = {"type": "SimpleItem", "autoContinue": True, "doJumpId": number}
        if frame == _ABOVE_HOME:
            item |= {"Altitude": params[6], "AltitudeMode": 1, "AMSLAltAboveTerrain": None}
        items.append(item | {"command": command, "frame": frame, "params": params})
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "leafscout",
        "geoFence": {"circles": [], "polygons": [], "version": 2},
        "rallyPoints": {"points": [], "version": 2},
        "mission": {
            "version": 2,
            "firmwareType": _GENERIC_AUTOPILOT,
            "vehicleType": _QUADROTOR,
            "globalPlanAltitudeMode": 1,
            "cruiseSpeed": 15,
            "hoverSpeed": 3,
            "plannedHomePosition": [*home, 0],
            "items": items,
        },
    }
    path.write_text(json.dumps(plan, indent=1, allow_nan=False) + "\n")


def _mission(stops: Sequence[Stop], flight: Flight) -> Iterator[_Item]:
    """The way out and each long leg may cross a hedge, so they are flown higher and end straight down."""
    low_m = round(flight.canopy_m + flight.above_leaves_m, 2)
    high_m = round(flight.canopy_m + max(flight.above_leaves_m, TRANSIT_M), 2)

    def over(stop: Stop, height_m: float, hold_s: float = 1, command: int = _WAYPOINT) -> _Item:
        return command, _ABOVE_HOME, [hold_s, 0, 0, None, stop.lat, stop.lon, height_m]

    for last, stop in zip([None, *stops], stops, strict=False):
        if last is None:
            yield over(stop, high_m, 0, _TAKE_OFF)
            yield _order(_AIM, STRAIGHT_DOWN, 0, 0, 0, 0, 0, _BY_ANGLES)
        far = (
            last is None
            or math.hypot(*Plane(last.lat, last.lon).east_north(stop.lat, stop.lon)) > _LONG_LEG_M
        )
        if far and high_m > low_m:
            yield from (over(end, high_m) for end in (last, stop) if end)
        yield over(stop, low_m, _SETTLE_S)
        yield _order(_PHOTOGRAPH, 0, 0, 1)
        yield _order(_DELAY, _SETTLE_S, -1, -1, -1)


def _order(command: int, *params: float) -> _Item:
    return command, _NO_PLACE, [*params, *[0] * (7 - len(params))]


def _child(parent: Element, tag: str, **texts: str) -> Element:
    """Map programs show a description as HTML, so no text is left with a tag in it."""
    child = SubElement(parent, tag)
    for name, text in texts.items():
        SubElement(child, name).text = printable(text).replace("<", "(").replace(">", ")")
    return child


def _write_xml(path: Path, root: Element) -> None:
    indent(root, " ")
    ElementTree(root).write(path, "utf-8", xml_declaration=True)
