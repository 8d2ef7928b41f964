"""Surveying an orthomosaic. Its pixels say how large a leaf is, and where it lies."""

from collections.abc import Iterator
from datetime import datetime, timezone

import cv2
import numpy as np
import shapely
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Box, patch_around
from leafscout.core.errors import PictureError
from leafscout.core.images import size_of
from leafscout.core.terminal import progress, valid_text
from leafscout.core.times import timestamp
from leafscout.geo.pose import Position
from leafscout.inference.detector import Detector
from leafscout.inference.results import Result
from leafscout.outputs.crops import cut_crop
from leafscout.outputs.footprints import Footprint
from leafscout.sources.listing import Media
from leafscout.sources.mosaic import Mosaic, Window
from leafscout.survey.coverage import GROUNDS, Ground, areas_of, ground_of
from leafscout.survey.sightings import Sighting, is_cut
from leafscout.survey.tally import Site, Tally

_LEAST_OVERLAP_PX, _MOST_OVERLAP_PX = 256, 1024
_EDGE_PX = 8
"""The outline of the data is followed this closely."""


def survey_mosaic(
    media: Media, mosaic: Mosaic, detector: Detector, leaf_m: float, accuracy_m: float, tally: Tally
) -> None:
    """Measure the canopy, and judge the leaves too if the pixels are fine enough."""
    name, site = valid_text(media.name), tally.site_at(mosaic.middle)
    time = timestamp(datetime.fromtimestamp(media.path.stat().st_mtime, timezone.utc))
    leaf_px = leaf_m / mosaic.pixel_m
    judged = leaf_px >= detector.range_px()
    overlap_px = int(np.clip(2 * leaf_px, _LEAST_OVERLAP_PX, _MOST_OVERLAP_PX)) if judged else 0
    results: dict[Ground, Result | None] = {}
    for window in progress(mosaic.windows(overlap_px), unit="window"):
        to_metres = mosaic.to_metres(site.plane, (window.left, window.top), size_of(window.image_rgb))
        seen = affine_transform(_outline(window.valid), [*to_metres[:, :2].flat, *to_metres[:, 2]])
        site.canopy.add_pixels(window.image_rgb, np.vstack([to_metres, (0, 0, 1)]), seen.area, window.valid)
        result = detector.detect(window.image_rgb) if judged else None
        ground = ground_of(result) if result else "too_high"
        site.coverage.add_area(ground, seen)
        results[ground] = result
        if result:
            tally.add_sightings(list(_sightings(result, window, to_metres, site, accuracy_m, name, time)))
    if not results:
        raise PictureError("it holds no data: export it again")
    if not judged:
        tally.coarse[name] = mosaic.pixel_m, leaf_m / detector.range_px()
    result = next((results[ground] for ground in ("diseased", *GROUNDS) if ground in results), None)
    verdict, reason = (result.verdict, result.reason) if result else ("no_leaf", "too_far")
    tally.count(Footprint("", name, time, verdict, reason, mosaic.middle, ()))


def _sightings(
    result: Result, window: Window, to_metres: Floats, site: Site, accuracy_m: float, name: str, time: str
) -> Iterator[tuple[Sighting, bytes]]:
    size_wh = size_of(window.image_rgb)
    for found in result.detections:
        x0, y0, x1, y1 = found.box
        if not window.valid[(y0 + y1) // 2, (x0 + x1) // 2]:
            continue
        one, other = to_metres @ (x0, y0, 1), to_metres @ (x1, y1, 1)
        lat, lon = site.plane.lat_lon(*((one + other) / 2).tolist())
        box: Box = x0 + window.left, y0 + window.top, x1 + window.left, y1 + window.top
        sighting = Sighting(
            **found.diagnosis_fields(),
            box=box,
            cut=is_cut(found.box, *size_wh),
            position=Position(round(lat, 8), round(lon, 8), "leaf", accuracy_m),
            span_m=float(np.linalg.norm(one - other) / np.sqrt(2)),
            source=name,
            time=time,
            shot=name,
        )
        yield sighting, cut_crop(window.image_rgb, patch_around(found.box, size_wh))


def _outline(valid: Image) -> BaseGeometry:
    """Return the part of a window that holds data, in its pixels."""
    from rasterio import Affine, features

    width, height = size_of(valid)
    if valid.all():
        return shapely.box(0, 0, width, height)
    columns, rows = max(width // _EDGE_PX, 1), max(height // _EDGE_PX, 1)
    mostly = cv2.resize((valid > 0) * np.uint8(255), (columns, rows), interpolation=cv2.INTER_AREA) > 127
    found = features.shapes(
        mostly.view(np.uint8), mostly, transform=Affine.scale(width / columns, height / rows)
    )
    return areas_of(shapely.union_all([shapely.geometry.shape(part).simplify(_EDGE_PX) for part, _ in found]))
