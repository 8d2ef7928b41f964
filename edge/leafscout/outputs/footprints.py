"""The log of what each frame saw, from which a survey tells healthy ground from unseen ground.

It is a folder of numbered JSON Lines files. The first line of each gives its format.
"""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.core.times import timestamp
from leafscout.findings.georeferencing import GroundView
from leafscout.findings.pipeline import Examined
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.geo.earth import Plane
from leafscout.geo.pose import LatLon
from leafscout.inference.canopy import Canopy
from leafscout.inference.results import Reason, Verdict
from leafscout.outputs.messages import encode

log = logging.getLogger(__name__)

Outline: TypeAlias = tuple[LatLon, ...]

FORMAT_VERSION = 1
FOLDER = "footprints"
_FILES = 16
_EDGE_POINTS = 16
_BLOCK_BYTES = 4096
_FOLD_M, _FOLD_S = 0.1, 60.0
"""Frames that saw the same ground and the same verdict share a line, for up to a minute."""


@dataclass(frozen=True, slots=True)
class Footprint:
    """One frame, or a run of frames that say the same."""

    camera: str
    source: str
    time: str
    verdict: Verdict
    reason: Reason | None
    position: LatLon | None
    """Of the camera."""
    outline: Outline
    """Of the ground in view. Empty if that is not known."""
    frames: int = 1
    masked: tuple[Outline, ...] = ()
    """Parts of that ground that were painted over."""
    unread: bool = False
    """This is no frame, but a suspicious patch that was never read. No other frame makes it healthy."""
    canopy: Canopy | None = None


def footprint_of(examined: Examined) -> Footprint:
    """Return a frame's line. Ground seen from too high stays unjudged, even beside a finding."""
    ground, frame, result = examined.ground, examined.frame, examined.step.result
    masked = (_on_ground(np.multiply(mask, (result.width, result.height)), ground) for mask in frame.masks)
    return Footprint(
        examined.camera,
        frame.source,
        timestamp(frame.captured_at),
        result.verdict,
        result.reason or ("too_far" if ground.too_high else None),
        (ground.camera.lat, ground.camera.lon) if ground.camera else None,
        # Without a heading, a mask could lie anywhere in the outline.
        () if frame.masks and not ground.projection else _rounded(ground.footprint),
        masked=tuple(filter(None, masked)),
        # Paint would count as bare ground.
        canopy=None if frame.masks else result.canopy,
    )


def unread_footprint(camera: str, view: KeptPatch) -> Footprint:
    """Return the line of a suspicious patch that was never read."""
    (x0, y0, x1, y1), ground = view.candidate.patch, view.ground
    outline = _on_ground(np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)]), ground) or _rounded(
        ground.footprint
    )
    position = (ground.camera.lat, ground.camera.lon) if ground.camera else None
    time = timestamp(view.frame.captured_at)
    return Footprint(camera, view.frame.source, time, "uncertain", None, position, outline, 0, unread=True)


def _on_ground(corners: Floats, ground: GroundView) -> Outline:
    """Return the ground under a polygon of the frame, as far as the horizon."""
    if ground.projection is None or ground.pose is None:
        return ()
    points = [ground.projection.ground(corner) for corner in corners.tolist()]
    if None in points:
        edges = np.linspace(corners, np.roll(corners, -1, axis=0), _EDGE_POINTS, endpoint=False, axis=1)
        points = [ground.projection.ground(pixel) for pixel in edges.reshape(-1, 2).tolist()]
    outline = _rounded(ground.pose.moved(*point) for point in points if point)
    return outline if len(outline) > 2 else ()


def _rounded(places: Iterable[LatLon]) -> Outline:
    return tuple((round(lat, 7), round(lon, 7)) for lat, lon in places)


class FootprintLog:
    """Appends under a cap in bytes, oldest file out first. A disk that fails loses lines, and no more."""

    def __init__(self, state_dir: Path, cap_bytes: int) -> None:
        self._folder = state_dir / FOLDER
        self._cap_bytes = cap_bytes
        self._file_bytes = cap_bytes // _FILES
        self._file: BinaryIO | None = None
        self._runs: dict[str, tuple[Footprint, float]] = {}
        self._failing = False

    def add(self, footprint: Footprint, now_s: float) -> None:
        """Note a frame. Its line is written when the camera's view or verdict changes."""
        if footprint.unread:
            self._write(footprint)
            return
        if footprint.camera in self._runs:
            run, since_s = self._runs[footprint.camera]
            if now_s - since_s < _FOLD_S and _alike(run, footprint):
                self._runs[footprint.camera] = replace(run, frames=run.frames + 1), since_s
                return
            self._write(run)
        self._runs[footprint.camera] = footprint, now_s

    def close(self) -> None:
        """Write what is still held back."""
        while self._runs:
            self._write(self._runs.popitem()[1][0])
        self._close_file()

    def _write(self, footprint: Footprint) -> None:
        fields = {name: getattr(footprint, name) for name in Footprint.__slots__}
        fields["canopy"] = footprint.canopy and vars(footprint.canopy)
        unusual = {name: value for name in ("masked", "unread", "canopy") if (value := fields.pop(name))}
        line = encode(fields | unusual).encode() + b"\n"
        try:
            if self._file is None or self._file.tell() + len(line) > self._file_bytes:
                self._close_file()
                self._file = self._next_file()
            self._file.write(line)
            self._file.flush()
            self._failing = False
        except OSError as error:
            self._close_file()
            if not self._failing:
                log.warning("cannot log footprints (%s): surveys will show this ground as not seen", error)
            self._failing = True

    def _next_file(self) -> BinaryIO:
        self._folder.mkdir(parents=True, exist_ok=True)
        paths, room_bytes = _files(self._folder), self._cap_bytes - self._file_bytes
        for path in reversed(paths):
            size = path.stat().st_size
            room_bytes -= math.ceil(size / _BLOCK_BYTES) * _BLOCK_BYTES
            if room_bytes < 0 or not size:
                path.unlink()
        file = (self._folder / f"{int(paths[-1].stem) + 1 if paths else 1:08}.jsonl").open("wb")
        file.write(encode({"format": FORMAT_VERSION}).encode() + b"\n")
        return file

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()


def _alike(one: Footprint, other: Footprint) -> bool:
    if (one.source, one.verdict, one.reason) != (other.source, other.verdict, other.reason):
        return False
    if one.position is None or other.position is None:
        return one.position == other.position
    plane = Plane(*one.position)
    return len(one.outline) == len(other.outline) and all(
        math.dist(plane.east_north(*a), plane.east_north(*b)) < _FOLD_M
        for a, b in zip((one.position, *one.outline), (other.position, *other.outline), strict=True)
    )


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 8 + ".jsonl"))


def read_footprints(state_dir: Path) -> Iterator[Footprint]:
    """Yield the log, oldest first, also while it is written. Torn lines are passed over."""
    for path in _files(state_dir / FOLDER):
        with suppress(FileNotFoundError), path.open("rb") as lines:
            for line in lines:
                try:
                    fields = json.loads(line)
                    if "format" not in fields:
                        yield _parse(**fields)
                    elif fields["format"] > FORMAT_VERSION:
                        raise LeafscoutError(f"{printable(path)} has a newer format: upgrade leafscout")
                except (TypeError, ValueError):
                    continue


def _parse(
    position: list[float] | None, outline: Any, masked: Any = (), canopy: Any = None, **fields: Any
) -> Footprint:
    corners, *masks = (tuple((lat, lon) for lat, lon in places) for places in (outline, *masked))
    place = (position[0], position[1]) if position else None
    measured = Canopy(**canopy) if canopy else None
    return Footprint(position=place, outline=corners, masked=tuple(masks), canopy=measured, **fields)
