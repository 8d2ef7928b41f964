"""Surveying photographs, videos and orthomosaics."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import groupby
from typing import Any

import numpy as np
import shapely

from leafscout.core.boxes import Box, patch_around
from leafscout.core.errors import PictureError, ThermalError
from leafscout.core.images import size_of
from leafscout.core.terminal import progress, valid_text
from leafscout.core.times import timestamp
from leafscout.findings.georeferencing import UNSTATED_ACCURACY_M, focal_px_of
from leafscout.findings.pipeline import Equipment, Examined, Leftovers, Pipeline
from leafscout.geo.pose import Position
from leafscout.geo.settings import Mount
from leafscout.outputs.crops import cut_crop
from leafscout.outputs.footprints import Footprint, footprint_of
from leafscout.sources.frames import Frame
from leafscout.sources.listing import Media
from leafscout.sources.mosaic import is_geotiff, open_mosaic
from leafscout.sources.pictures import open_picture
from leafscout.sources.read_ahead import read_media
from leafscout.sources.stills import time_taken
from leafscout.sources.video import Video
from leafscout.survey.glimpses import Glimpses
from leafscout.survey.grid import CANOPY_EVERY_S
from leafscout.survey.mosaics import survey_mosaic
from leafscout.survey.sightings import Sighting, is_cut
from leafscout.survey.tally import Tally

log = logging.getLogger(__name__)

_ASKED_FOR_A_ZONE = 5
_CONFIRMING_FRAMES = 4
"""A finding follows the first sight of its leaf within about this many frames."""


@dataclass(frozen=True)
class Method:
    """How frames are examined and placed."""

    equipment: Equipment
    mount: Mount
    leaf_px: float | None = None
    interval_s: float = 0.0
    accuracy_m: float | None = None

    def sharp_m(self, focal_px: float) -> float:
        """Return the furthest that a camera can judge a leaf."""
        return focal_px * self.mount.leaf_m / self.equipment.detector.range_px(self.leaf_px)


def survey_media(media: Sequence[Media], method: Method, tally: Tally) -> None:
    """Add every file to the tally. One that cannot be read is noted, and the rest go on."""
    tally.models.add(method.equipment.detector.model.identity)
    media = [one for one in media if not (is_geotiff(one.path) and _survey_geotiff(one, method, tally))]
    tally.zone = next(filter(None, map(_stated_zone, media[:_ASKED_FOR_A_ZONE])), None)
    with (
        progress(total=sum(map(_frame_count, media))) as bar,
        closing(read_media(media, method.interval_s)) as reads,
    ):
        for one, frames in groupby(reads, lambda read: read[0]):
            _survey_file(one, (frame for _, frame in frames), method, tally, bar.update)


def _survey_geotiff(media: Media, method: Method, tally: Tally) -> bool:
    """Say whether the file has been dealt with. One in local coordinates is an ordinary picture."""
    try:
        with open_mosaic(media.path) as mosaic:
            if mosaic:
                detector, accuracy_m = method.equipment.detector, method.accuracy_m or UNSTATED_ACCURACY_M
                survey_mosaic(media, mosaic, detector, method.mount.leaf_m, accuracy_m, tally)
            return mosaic is not None
    except PictureError as error:
        log.error("%s", error)
        tally.add_unreadable(valid_text(media.name), str(error))
        return True


def _stated_zone(media: Media) -> tzinfo | None:
    with suppress(PictureError), open_picture(media.path) as picture:
        time, known_from = time_taken(picture) or (None, None)
        return time.tzinfo if time and known_from == "exif" else None
    return None


def _frame_count(media: Media) -> int:
    if media.kind == "video":
        with suppress(PictureError), closing(Video(media.path)) as video:
            return video.frame_count
    return 1


def _survey_file(
    media: Media,
    frames: Iterable[Frame | PictureError],
    method: Method,
    tally: Tally,
    advance: Callable[[int], object],
) -> None:
    """A photograph stands alone. In a video, a finding is a region that several frames confirm."""
    tracked = media.kind == "video"
    pipeline = Pipeline(method.equipment, "", method.mount, method.leaf_px, tracked=tracked)
    leaves, done, gridded_s = _Leaves(tally), 0, -math.inf
    for frame in frames:
        if isinstance(frame, PictureError):
            log.error("%s", frame)
            if not isinstance(frame, ThermalError):
                tally.add_unreadable(valid_text(media.name), str(frame))
            advance(1)
            continue
        examined = pipeline.examine(frame)
        tally.add_frame(footprint := footprint_of(examined), canopy=False)
        if (frame.offset_s or 0.0) >= gridded_s + CANOPY_EVERY_S:
            gridded_s = frame.offset_s or 0.0
            _add_canopy(examined, footprint, tally)
        pose = examined.ground.pose
        if focal_px := focal_px_of(pose, method.mount, size_of(frame.image_rgb)):
            tally.add_camera(method.sharp_m(focal_px), flown=bool(pose and pose.height_m is not None))
        if not tracked:
            tally.add_photograph(frame.source, footprint.position)
        leaves.take(examined)
        for finding, _ in pipeline.followed.values():
            leaves.follow(finding.finding_id, finding.box, examined)
        advance(frame.number + 1 - done if tracked else 1)
        done = frame.number + 1
    leaves.take_late(pipeline.flush(source_ended=True))
    leaves.close(*leaves.open)
    tally.glimpses += leaves.glimpses.unconfirmed(_CONFIRMING_FRAMES * leaves.step_s)


def _add_canopy(examined: Examined, footprint: Footprint, tally: Tally) -> None:
    """Put each pixel in its own cell if the camera's aim is known, and else the picture as a whole."""
    if not (footprint.canopy and footprint.position):
        return
    site, projection = tally.site_at(footprint.position), examined.ground.projection
    outline = site.points(footprint.outline or [footprint.position])
    if projection is None:
        site.canopy.add_evenly(footprint.canopy, outline)
        return
    (east, north), height_m = site.plane.east_north(*footprint.position), projection.height_m
    to_metres = np.array([[0, height_m, east], [height_m, 0, north], [0, 0, 1]]) @ projection.rays
    area_m2 = shapely.MultiPoint(outline).convex_hull.area
    site.canopy.add_pixels(examined.frame.image_rgb, to_metres, area_m2)


@dataclass
class _Leaf:
    sighting: Sighting
    off_centre: float
    jpeg: bytes | None = None


class _Leaves:
    """The open findings of one file. Each is placed from the frame that had it nearest the centre."""

    def __init__(self, tally: Tally) -> None:
        self._tally, self._shot = tally, object()
        self.open: dict[str, _Leaf] = {}
        self.glimpses = Glimpses()
        self.step_s = self._last_s = 0.0

    def take(self, examined: Examined) -> None:
        self.take_late(examined.leftovers)
        now_s = examined.frame.offset_s or 0.0
        self.step_s, self._last_s = now_s - self._last_s, now_s
        for finding in examined.findings:
            if finding.state == "new":
                sighting = Sighting.of(finding, self._shot, (now_s, now_s))
                placed = replace(sighting, **_placing(finding.box, examined))
                self.open[finding.finding_id] = _Leaf(placed, _off_centre(finding.box, examined.frame))
            elif finding.state == "update":
                leaf = self.open[finding.finding_id]
                leaf.sighting = replace(leaf.sighting, **finding.diagnosis_fields())
            else:
                self.close(finding.finding_id)
        for finding_id in examined.crops.keys() & self.open.keys():
            self.open[finding_id].jpeg = cut_crop(examined.frame.image_rgb, examined.crops[finding_id])
        if (detections := examined.step.result.detections) and not (self.open or examined.findings):
            found, frame = detections[0], examined.frame
            shot: dict[str, Any] = {"source": frame.source, "shot": self._shot, "during_s": (now_s, now_s)}
            sighting = Sighting(**found.diagnosis_fields(), **_placing(found.box, examined), **shot)
            patch = patch_around(found.box, size_of(frame.image_rgb))
            self.glimpses.add(sighting, jpeg=cut_crop(frame.image_rgb, patch))

    def take_late(self, leftovers: Leftovers) -> None:
        self._add([Sighting.of_late(late, self._shot) for late in leftovers.findings])

    def follow(self, finding_id: str, box: Box, examined: Examined) -> None:
        if all(candidate.box != box for candidate in examined.step.scan.candidates):
            return
        leaf, off_centre = self.open[finding_id], _off_centre(box, examined.frame)
        was, now = leaf.sighting, _placing(box, examined)
        if (_worth(now["position"]), -off_centre) > (_worth(was.position), -leaf.off_centre):
            leaf.sighting, leaf.off_centre = replace(was, **now), off_centre
        leaf.sighting = replace(leaf.sighting, during_s=(was.during_s[0], examined.frame.offset_s or 0.0))

    def close(self, *finding_ids: str) -> None:
        leaves = [self.open.pop(finding_id) for finding_id in finding_ids]
        self._add([(leaf.sighting, leaf.jpeg) for leaf in leaves])

    def _add(self, sightings: Sequence[tuple[Sighting, bytes | None]]) -> None:
        self._tally.add_sightings(sightings)
        for sighting, _ in sightings:
            self.glimpses.explain(*sighting.during_s)


def _placing(box: Box, examined: Examined) -> dict[str, Any]:
    frame, view = examined.frame, examined.ground
    return {
        "box": box,
        "cut": is_cut(box, *size_of(frame.image_rgb)),
        "position": view.place(box),
        "span_m": view.span_m(box),
        "outline": view.footprint,
        "time": timestamp(frame.captured_at),
        "offset_s": frame.offset_s,
    }


def _worth(position: Position | None) -> tuple[bool, bool]:
    return position is not None, position is not None and position.of == "leaf"


def _off_centre(box: Box, frame: Frame) -> float:
    return math.dist((box[0] + box[2], box[1] + box[3]), size_of(frame.image_rgb))
