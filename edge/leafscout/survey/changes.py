"""What has changed since an earlier survey of the same ground.

Only that survey's GeoJSON files are read, and of them only what every release has written.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.geo.pose import Position
from leafscout.survey.spots import Spot
from leafscout.survey.stress import Patch
from leafscout.survey.tally import Site, Tally
from leafscout.survey.zones import VAGUE_M

Change: TypeAlias = Literal["new", "first_look", "grown", "same", "not_seen_again", "not_checked"]
T = TypeVar("T")

_LEAST_REACH_M = 0.5
_GROWN_SEVERITY = 0.05
_GROWN_AREA = 1.25
_JUDGED = ("healthy", "diseased", "no_plant")


@dataclass(frozen=True)
class Former:
    """A finding of the earlier survey."""

    number: int
    label: str
    identified: bool
    severity: float | None
    position: Position


@dataclass(frozen=True)
class Earlier:
    """An earlier survey. Its areas are in degrees."""

    name: str
    findings: Sequence[Former]
    judged: Sequence[BaseGeometry]
    measured: Sequence[BaseGeometry]
    stressed: Sequence[BaseGeometry]


@dataclass
class Changes:
    """A finding with no position has no change."""

    since: str
    spots: dict[int, Change] = field(default_factory=dict)
    """By the finding's number."""
    patches: dict[shapely.MultiPolygon, Change] = field(default_factory=dict)
    """By the stressed patch's shape."""
    missing: list[tuple[Former, Change]] = field(default_factory=list)
    recovered_m2: float = 0.0
    """Was stressed, and now looks like the rest of its field."""

    @property
    def counts(self) -> Counter[Change]:
        """Of the findings of both surveys."""
        return Counter([*self.spots.values(), *(change for _, change in self.missing)])


def read_earlier(folder: Path) -> Earlier:
    """Read the folder that an earlier survey wrote."""
    if not (folder / "findings.geojson").is_file():
        raise LeafscoutError(f"{printable(folder)} holds no survey: name the folder that was given to -o")
    ground = _read(folder / "coverage.geojson", lambda shape, fields: (shape, fields["state"] in _JUDGED))
    cells = _read(folder / "canopy.geojson", lambda shape, fields: (shape, fields["flagged"]))
    return Earlier(
        folder.resolve().name,
        _read(folder / "findings.geojson", _former),
        [shape for shape, judged in ground if judged],
        [shape for shape, _ in cells],
        [shape for shape, flagged in cells if flagged],
    )


def _read(path: Path, parse: Callable[[Any, dict[str, Any]], T]) -> list[T]:
    try:
        features = json.loads(path.read_bytes())["features"] if path.exists() else []
        return [parse(shapely.geometry.shape(one["geometry"]), one["properties"]) for one in features]
    except (OSError, AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise LeafscoutError(f"cannot read {printable(path)}: copy the earlier survey again") from error


def _former(point: shapely.Point, fields: dict[str, Any]) -> Former:
    position = Position(point.y, point.x, fields["of"], float(fields["accuracy_m"] or 0))
    severity = None if fields["severity"] is None else float(fields["severity"])
    return Former(int(fields["id"]), str(fields["label"]), bool(fields["identified"]), severity, position)


def compare(earlier: Earlier, tally: Tally) -> Changes:
    """Pair the findings of the two surveys. Ground that one of them did not judge proves nothing."""
    changes, left = Changes(earlier.name), dict(enumerate(earlier.findings))
    cleared: set[int] = set()
    for site in tally.sites:
        judged_before = _on_site(earlier.judged, site)
        paired = dict(_pairs(site, left))
        for spot in site.spots:
            if spot.number in paired:
                was, now = left.pop(paired[spot.number]).severity, spot.best.severity
                grown = was is not None and now is not None and round(now - was, 3) >= _GROWN_SEVERITY
                changes.spots[spot.number] = "grown" if grown else "same"
            else:
                seen = shapely.intersects_xy(judged_before, *site.point(spot.position))
                changes.spots[spot.number] = "new" if seen else "first_look"
        judged = shapely.union_all([site.areas[ground] for ground in _JUDGED if ground in site.areas])
        shapely.prepare(judged)
        cleared |= {
            key for key, one in left.items() if shapely.intersects_xy(judged, *site.point(one.position))
        }
        _compare_canopy(earlier, site, changes)
    changes.missing = [
        (one, "not_seen_again" if key in cleared else "not_checked") for key, one in left.items()
    ]
    return changes


def _pairs(site: Site, formers: dict[int, Former]) -> Iterator[tuple[int, int]]:
    """Yield a spot's number with a former finding's key, each once, the nearest pairs first."""
    keys = list(formers)
    tree = shapely.STRtree([shapely.Point(site.point(formers[key].position)) for key in keys])
    furthest_m = max((_doubt_m(former.position) for former in formers.values()), default=0.0)
    pairs = []
    for spot in site.spots:
        point, own_m = shapely.Point(site.point(spot.position)), _doubt_m(spot.position)
        near = tree.query(point.buffer(own_m + furthest_m + _LEAST_REACH_M, 1).envelope)
        for index, apart_m in zip(near.tolist(), shapely.distance(point, tree.geometries[near]), strict=True):
            former = formers[keys[index]]
            if apart_m <= max(own_m + _doubt_m(former.position), _LEAST_REACH_M) and _alike(spot, former):
                pairs.append((apart_m, spot.number, keys[index]))
    numbers, taken = set(), set()
    for _, number, key in sorted(pairs):
        if number not in numbers and key not in taken:
            numbers.add(number)
            taken.add(key)
            yield number, key


def _doubt_m(position: Position | None) -> float:
    return min(position.accuracy_m or 0, VAGUE_M) if position else 0.0


def _alike(spot: Spot, former: Former) -> bool:
    return spot.label == former.label or not (spot.identified and former.identified)


def _compare_canopy(earlier: Earlier, site: Site, changes: Changes) -> None:
    measured, stressed = _on_site(earlier.measured, site), _on_site(earlier.stressed, site)
    for patch in site.patches:
        changes.patches[patch.shape] = _patch_change(patch, measured, stressed)
    flagged = {cell for patch in site.patches for cell in patch.cells}
    usual = (cell.shape for cell in site.cells if cell not in flagged)
    changes.recovered_m2 += sum(shape.area for shape in usual if stressed.contains(shape.centroid))


def _patch_change(patch: Patch, measured: BaseGeometry, stressed: BaseGeometry) -> Change:
    comparable_m2 = patch.shape.intersection(measured).area
    if before_m2 := sum(part.area for part in shapely.get_parts(stressed) if part.intersects(patch.shape)):
        return "grown" if comparable_m2 >= _GROWN_AREA * before_m2 else "same"
    return "new" if comparable_m2 >= patch.shape.area / 2 else "first_look"


def _on_site(shapes: Sequence[BaseGeometry], site: Site) -> BaseGeometry:
    """Return the union in a site's metres, with the hairline gaps between cells closed."""

    def to_metres(lon_lat: Any) -> Any:
        return np.reshape([site.plane.east_north(lat, lon) for lon, lat in lon_lat.tolist()], (-1, 2))

    moved = shapely.transform(np.array(shapes, object), to_metres)
    joined = shapely.union_all(shapely.buffer(moved, 0.01, join_style="mitre"))
    shapely.prepare(joined)
    return joined
