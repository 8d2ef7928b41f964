"""Surveying photographs and videos."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from leafscout.core.boxes import Box
from leafscout.core.errors import PictureError, ThermalError
from leafscout.core.images import size_of
from leafscout.core.terminal import progress, valid_text
from leafscout.core.times import timestamp
from leafscout.findings.pipeline import Equipment, Examined, Leftovers, Pipeline
from leafscout.geo.pose import Position
from leafscout.geo.settings import Mount
from leafscout.outputs.crops import cut_crop
from leafscout.outputs.footprints import footprint_of
from leafscout.sources.frames import Frame
from leafscout.sources.listing import Media
from leafscout.sources.read_ahead import read_media
from leafscout.sources.video import Video
from leafscout.survey.sightings import Sighting, is_cut
from leafscout.survey.tally import Tally

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Method:
    """How frames are examined and placed."""

    equipment: Equipment
    mount: Mount
    leaf_px: float | None = None
    interval_s: float = 0.0


def survey_media(media: Sequence[Media], method: Method, tally: Tally) -> None:
    """Add every file to the tally. One that cannot be read is noted, and the rest go on."""
    tally.models.add(method.equipment.detector.model.identity)
    with (
        progress(total=sum(map(_frame_count, media))) as bar,
        closing(read_media(media, method.interval_s)) as reads,
    ):
        for one, frames in groupby(reads, lambda read: read[0]):
            _survey_file(one, (frame for _, frame in frames), method, tally, bar.update)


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
    leaves, done = _Leaves(tally), 0
    for frame in frames:
        if isinstance(frame, PictureError):
            log.error("%s", frame)
            if not isinstance(frame, ThermalError):
                tally.add_unreadable(valid_text(media.name), str(frame))
            advance(1)
            continue
        examined = pipeline.examine(frame)
        tally.add_frame(footprint_of(examined))
        leaves.take(examined)
        for finding, _ in pipeline.followed.values():
            leaves.follow(finding.finding_id, finding.box, examined)
        advance(frame.number + 1 - done if tracked else 1)
        done = frame.number + 1
    leaves.take_late(pipeline.flush(source_ended=True))
    leaves.close(*leaves.open)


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

    def take(self, examined: Examined) -> None:
        self.take_late(examined.leftovers)
        now_s = examined.frame.offset_s or 0.0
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

    def take_late(self, leftovers: Leftovers) -> None:
        self._tally.add_sightings([Sighting.of_late(late, self._shot) for late in leftovers.findings])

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
        self._tally.add_sightings([(leaf.sighting, leaf.jpeg) for leaf in leaves])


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
