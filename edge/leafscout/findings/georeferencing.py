"""What one frame saw of the earth: the place of a box, and the ground that was near enough to judge."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from leafscout.core.arrays import Floats
from leafscout.core.boxes import Box, Size
from leafscout.core.errors import PictureError
from leafscout.core.images import size_of
from leafscout.geo.containers import read_tags
from leafscout.geo.exif import read_pose
from leafscout.geo.gpsd import Gpsd
from leafscout.geo.mavlink import Mavlink
from leafscout.geo.optics import Point, Projection, focal_of_film, focal_of_view, rotation
from leafscout.geo.pose import STRAIGHT_DOWN, Angles, LatLon, Pose, Position
from leafscout.geo.receiver import Receiver
from leafscout.geo.settings import Mount, PositionSettings
from leafscout.geo.subtitles import read_trajectory
from leafscout.inference.results import Scan
from leafscout.sources.frames import Frame
from leafscout.sources.pictures import open_picture

UNSTATED_ACCURACY_M = 3.0
"""Of a receiver without corrections, under an open sky."""
_LEAST_HEIGHT_M = 0.2
"""A barometer that reads less is on the ground, or below where it took off."""
_BAROMETER_ERROR_M, _MEASURED_ERROR_M = 0.5, 0.2
_LEAST_AXIS_DIP = math.sin(math.radians(25))
_DEEPEST_VIEW = 4
"""In heights of the lens. Beyond it, plants hide each other."""
_VIDEOS_AT_ONCE = 8


@dataclass(frozen=True)
class GroundView:
    """Build one with `view_of`. With nothing known, it places nothing and changes nothing."""

    camera: Position | None = None
    zone: str | None = None
    footprint: tuple[LatLon, ...] = ()
    """The ground that was near enough to judge, or with `too_high` the ground in view."""
    too_high: bool = False
    pose: Pose | None = None
    projection: Projection | None = None
    height_m: float | None = None
    """Of the lens above the leaves."""
    height_error_m: float = 0.0

    def judged(self, scan: Scan) -> Scan:
        """Keep a frame from too high from counting as healthy. Disease that shows is still reported."""
        return (
            replace(scan, reason="too_far") if self.too_high and scan.reason in (None, "no_plant") else scan
        )

    def place(self, box: Box) -> Position | None:
        """Return the place of a box's centre, or else the camera's, or None."""
        if self.camera is None or self.pose is None:
            return None
        accuracy_m = self.camera.accuracy_m or 0.0
        centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        if self.projection and (point := self.projection.ground(centre)):
            error_m = self.projection.error_m(point, self.height_error_m)
            return _position(self.pose.moved(*point), "leaf", math.hypot(accuracy_m, error_m))
        # A wide lens sees about as far to the side as it is high.
        return replace(self.camera, accuracy_m=round(accuracy_m + (self.height_m or 0), 2))

    def span_m(self, box: Box) -> float:
        """Return the mean side of a box on the ground, or 0 if that is not known."""
        if self.projection is None:
            return 0.0
        one, other = self.projection.ground(box[:2]), self.projection.ground(box[2:])
        return math.dist(one, other) / math.sqrt(2) if one and other else 0.0


class Georeferencer:
    """Gives each frame its view of the ground. Nothing is opened before the `with` block.

    A station stays where it is configured. A file speaks for itself, and a live frame asks the receiver.
    """

    def __init__(self, settings: PositionSettings) -> None:
        self._settings = settings
        self._receiver: Receiver | None = None
        if settings.gpsd:
            self._receiver = Gpsd(settings.gpsd, settings.stale_s)
        elif settings.mavlink:
            self._receiver = Mavlink(settings.mavlink, settings.baud, settings.stale_s)
        self._poses_of = lru_cache(_VIDEOS_AT_ONCE)(partial(_video_poses, stale_s=settings.stale_s))

    def __enter__(self) -> "Georeferencer":
        if self._receiver:
            self._receiver.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._receiver:
            self._receiver.stop()

    def view(self, frame: Frame, mount: Mount, range_px: float) -> GroundView:
        """Return what a frame saw, as far as that is known."""
        return view_of(self._pose(frame, mount), size_of(frame.image_rgb), mount, self._settings, range_px)

    def _pose(self, frame: Frame, mount: Mount) -> Pose | None:
        if self._settings.lat is not None and self._settings.lon is not None:
            return Pose(self._settings.lat, self._settings.lon)
        if frame.path is None:
            return self._receiver.trajectory.at(frame.monotonic_s - mount.delay_s) if self._receiver else None
        if frame.offset_s is None:
            return photograph_pose(frame.path)
        return self._poses_of(frame.path)(frame.offset_s)


def _video_poses(path: Path, stale_s: float) -> Callable[[float], Pose | None]:
    """Return the pose by the time into a video: from its flight record, or else the one place in its tags."""
    if trajectory := read_trajectory(path, stale_s):
        return trajectory.at
    pose = read_tags(path).pose
    return lambda _: pose


def photograph_pose(path: Path) -> Pose | None:
    """Return the pose of a picture file, or None if it has no position that can be read."""
    try:
        with open_picture(path) as picture:
            return read_pose(picture)
    except PictureError:
        return None


def view_of(
    pose: Pose | None, size_wh: Size, mount: Mount, settings: PositionSettings, range_px: float
) -> GroundView:
    """Work out a frame's view from its pose, and from the configuration for what the pose lacks.

    Ground on which a grown leaflet is narrower than `range_px` is too far to be called healthy.
    """
    height_m, focal_px = _height_m(pose, mount), focal_px_of(pose, mount, size_wh)
    view = GroundView(zone=mount.zone or settings.zone)
    if pose:
        pose = _at_the_lens(pose, mount)
        accuracy_m = (pose.accuracy_m or settings.accuracy_m or UNSTATED_ACCURACY_M) + pose.slack_m
        camera = _position((pose.lat, pose.lon), "camera" if settings.lat is None else "station", accuracy_m)
        error_m = _MEASURED_ERROR_M if mount.height_m or pose.ranged else _BAROMETER_ERROR_M
        view = replace(view, camera=camera, pose=pose, height_m=height_m, height_error_m=error_m)
    if height_m is None or focal_px is None:
        return view

    sharp_depth_m = focal_px * mount.leaf_m / range_px
    aim, pitch_deg = _aim(pose, mount), _pitch_deg(pose, mount)
    facing = rotation(Angles(0, pitch_deg or 0)) if aim is None else aim
    if facing[2, 0] < _LEAST_AXIS_DIP:
        # It may be looking at the side of a row, so the height only says when everything is too far.
        return replace(view, too_high=height_m > sharp_depth_m)
    projection = Projection.of(size_wh, height_m, focal_px, facing, pose.orientation if pose else 1)
    outline = projection.within(min(sharp_depth_m, _DEEPEST_VIEW * height_m))
    if too_high := not outline:
        outline = projection.within(_DEEPEST_VIEW * height_m)
    if pose and pose.roaming:
        return replace(view, too_high=too_high)
    if aim is None:
        outline = _seen_at_any_heading(outline)
    return replace(
        view,
        footprint=tuple(pose.moved(*point) for point in outline) if pose else (),
        too_high=too_high,
        projection=None if aim is None else projection,
    )


def _position(place: LatLon, of: Literal["leaf", "camera", "station"], accuracy_m: float) -> Position:
    return Position(round(place[0], 8), round(place[1], 8), of, round(accuracy_m, 2))


def _height_m(pose: Pose | None, mount: Mount) -> float | None:
    height_m = mount.height_m or (pose.height_m if pose else None)
    if height_m is not None and (mount.height_m or not (pose and pose.ranged)):
        height_m -= mount.canopy_m
    return height_m if height_m is not None and height_m >= _LEAST_HEIGHT_M else None


def focal_px_of(pose: Pose | None, mount: Mount, size_wh: Size) -> float | None:
    """Return the focal length in pixels, if the configuration or the pose gives it."""
    if mount.fov_deg:
        return focal_of_view(mount.fov_deg) * max(size_wh)
    if pose and pose.focal:
        return pose.focal * max(size_wh)
    if pose and pose.focal_35_mm:
        return focal_of_film(pose.focal_35_mm, size_wh) * max(size_wh)
    return None


def _carrier(pose: Pose | None, mount: Mount) -> Angles | None:
    if pose and pose.carrier:
        return Angles(pose.carrier.yaw) if mount.stabilised else pose.carrier
    return None if mount.heading_deg is None else Angles(mount.heading_deg)


def _pitch_deg(pose: Pose | None, mount: Mount) -> float | None:
    return pose.pitch_deg if pose and pose.pitch_deg is not None else mount.pitch_deg


def _aim(pose: Pose | None, mount: Mount) -> Floats | None:
    if pose and pose.gimbal:
        return rotation(pose.gimbal)
    if (carrier := _carrier(pose, mount)) is None:
        return None
    pitch_deg = _pitch_deg(pose, mount)
    mounted = Angles(mount.yaw_deg, STRAIGHT_DOWN if pitch_deg is None else pitch_deg)
    aim: Floats = rotation(carrier) @ rotation(mounted)
    return aim


def _at_the_lens(pose: Pose, mount: Mount) -> Pose:
    if not (mount.forward_m or mount.right_m):
        return pose
    if (carrier := _carrier(pose, mount)) is None:
        return replace(pose, slack_m=pose.slack_m + math.hypot(mount.forward_m, mount.right_m))
    north_m, east_m, _ = (rotation(carrier) @ (mount.forward_m, mount.right_m, 0)).tolist()
    lat, lon = pose.moved(east_m, north_m)
    return replace(pose, lat=lat, lon=lon)


def _seen_at_any_heading(outline: list[Point]) -> list[Point]:
    """Return the largest disc around the spot below the lens that lies in a convex outline."""
    edges = zip(outline, outline[1:] + outline[:1], strict=True)
    sides = [(a[0] * b[1] - a[1] * b[0]) / math.dist(a, b) for a, b in edges if a != b]
    if not sides or min(sides) * max(sides) <= 0:
        return []
    radius_m = min(map(abs, sides))
    return [
        (radius_m * math.cos(i * math.tau / 12), radius_m * math.sin(i * math.tau / 12)) for i in range(12)
    ]
