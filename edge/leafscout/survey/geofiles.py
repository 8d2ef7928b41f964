"""The files for maps and sprayers: GeoJSON (RFC 7946) and shapefiles, both on WGS 84."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapefile
import shapely
from shapely.affinity import affine_transform, translate
from shapely.geometry.base import BaseGeometry
from shapely.geometry.polygon import orient

from leafscout.geo.earth import Plane
from leafscout.survey.outcome import Outcome
from leafscout.survey.tally import Site
from leafscout.survey.zones import Zone

SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_WGS84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],'
    'PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]'
)
_WORLD = shapely.box(-180, -90, 180, 90)


def write_points(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """Write a point for each row that has a position."""
    placed = (row for row in rows if row["lat"] is not None)
    _write_features(
        path, (({"type": "Point", "coordinates": [row["lon"], row["lat"]]}, row) for row in placed)
    )


def write_canopy(path: Path, outcome: Outcome) -> None:
    """Write a polygon for each cell of the grid."""
    tags = {(stress.site, cell): stress.tag for stress in outcome.stresses for cell in stress.patch.cells}
    _write_features(
        path,
        (
            (
                _geometry(_on_earth(cell.shape, site.plane)),
                {"cover": round(cell.cover, 3), "yellow": round(cell.yellow, 3)}
                | {"flagged": (site, cell) in tags, "place": tags.get((site, cell))},
            )
            for site in outcome.tally.sites
            for cell in site.cells
        ),
    )


def write_coverage(path: Path, sites: Sequence[Site]) -> None:
    """Write an area for each state of the ground."""
    _write_features(
        path,
        (
            (_geometry(_on_earth(area, site.plane)), {"state": ground, "area_m2": round(area.area, 1)})
            for site in sites
            for ground, area in site.areas.items()
        ),
    )


def write_zones(path: Path, zones: Sequence[Zone]) -> None:
    """Write all zones as GeoJSON, and beside it a shapefile for each disease: a tank holds one mix."""
    stems = _file_stems(path.stem, {zone.label for zone in zones})
    placed = [(zone, _on_earth(zone.shape, zone.site.plane)) for zone in zones]
    _write_features(
        path,
        (
            (
                _geometry(polygons),
                _zone_row(zone) | {"shapefile": f"{stems[zone.label]}.shp", "id": f"Z{zone.number}"},
            )
            for zone, polygons in placed
        ),
    )
    for label, stem in stems.items():
        _write_shapefile(path.with_name(f"{stem}.shp"), [pair for pair in placed if pair[0].label == label])


def shapefiles_of(path: Path) -> list[Path]:
    """Return the files that `write_zones` wrote beside `path`, if it ever did."""
    try:
        features = json.loads(path.read_bytes())["features"]
        stems = {Path(feature["properties"]["shapefile"]).stem for feature in features}
    except (OSError, KeyError, TypeError, ValueError):
        return []
    return [path.with_name(stem + suffix) for stem in stems for suffix in SHAPEFILE_SUFFIXES]


def _zone_row(zone: Zone) -> dict[str, Any]:
    area_m2, rate_pct = round(zone.shape.area, 1), 100 if zone.spray else 0
    return {"label": zone.label, "findings": zone.findings, "area_m2": area_m2, "rate_pct": rate_pct}


def _write_shapefile(path: Path, placed: Sequence[tuple[Zone, list[shapely.Polygon]]]) -> None:
    with shapefile.Writer(str(path), shapeType=shapefile.POLYGON, encoding="utf-8") as writer:
        writer.field("LABEL", "C", 254)
        writer.field("FINDINGS", "N", 9, 0)
        writer.field("AREA_M2", "N", 14, 1)
        writer.field("RATE_PCT", "N", 3, 0)
        for zone, polygons in placed:
            # A shapefile's rings run the other way round from GeoJSON's.
            writer.poly([ring[::-1] for polygon in polygons for ring in _rings(polygon)])
            writer.record(*_zone_row(zone).values())
    path.with_suffix(".prj").write_text(_WGS84)
    path.with_suffix(".cpg").write_text("UTF-8")


def _file_stems(prefix: str, labels: set[str]) -> dict[str, str]:
    """A label may be any text, but a sprayer takes plain names that differ by more than case."""
    stems: dict[str, str] = {}
    for label in sorted(labels):
        stem = f"{prefix}-{re.sub(r'[^a-z0-9]+', '_', label.lower())[:60]}"
        stems[label] = f"{stem}-{len(stems) + 1}" if stem in stems.values() else stem
    return stems


def _on_earth(shape: BaseGeometry, plane: Plane) -> list[shapely.Polygon]:
    """Return polygons in degrees, cut in two where they cross the antimeridian."""
    east_m, north_m = plane.metres_per_degree
    parts = shapely.get_parts(affine_transform(shape, (1 / east_m, 0, 0, 1 / north_m, plane.lon, plane.lat)))
    polygons = []
    for part in parts:
        cut = [part]
        if not _WORLD.contains(part):
            valid = shapely.make_valid(part)
            cut = list(shapely.get_parts([translate(valid, turn) & _WORLD for turn in (-360, 0, 360)]))
        polygons += [orient(piece) for piece in cut if isinstance(piece, shapely.Polygon) and piece.area]
    return polygons


def _rings(polygon: shapely.Polygon) -> list[Any]:
    return [np.round(shapely.get_coordinates(ring), 10).tolist() for ring in shapely.get_rings(polygon)]


def _geometry(polygons: Sequence[shapely.Polygon]) -> dict[str, Any]:
    if len(polygons) == 1:
        return {"type": "Polygon", "coordinates": _rings(polygons[0])}
    return {"type": "MultiPolygon", "coordinates": [_rings(polygon) for polygon in polygons]}


def _write_features(path: Path, features: Iterable[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (geometry, properties) in enumerate(features):
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("," if number else "") + "\n" + json.dumps(feature, allow_nan=False))
        file.write("\n]}\n")
