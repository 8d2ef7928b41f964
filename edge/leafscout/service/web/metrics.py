"""A device's health, for a supervisor and for Prometheus."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily

from leafscout.outputs.messages import CameraStatus
from leafscout.service.addons.base import Station

_Counts = dict[tuple[str, str], int]
_CAMERA_COUNTS = {
    "frames": ("frames", "Frames examined"),
    "dropped": ("frames_dropped", "Live frames that a newer one replaced"),
    "reused": ("frames_reused", "Frames of an unchanged scene, which kept an earlier answer"),
    "unreadable": ("frames_unreadable", "Frames and files that could not be read"),
    "patches": ("patches", "Runs of the classifier"),
    "unread": ("patches_unread", "Suspicious regions that left the view before the classifier had time"),
}
_CAMERA_LEVELS = {
    "paused": ("camera_paused", "Whether a command has paused the camera"),
    "leaf_px": ("leaf_pixels", "The width of the typical leaf in the latest frame"),
    "range_px": ("range_pixels", "The width under which leaves are too far"),
}


def problems(station: Station) -> list[str]:
    """Say what keeps findings from being made or delivered. A camera that is blind at night is no fault."""
    stats = station.stats()
    said = [
        f"{name} is offline" + (f": {camera.problem}" if camera.problem else "")
        for name, camera in stats.cameras.items()
        if camera.status == "offline" and not (camera.paused or station.finished)
    ]
    if problem := station.broker_problem:
        said.append(f"broker: {problem}")
    if stats.outbox.unsaved:
        said.append("the outbox cannot be written to the disk")
    if stats.shared_id:
        said.append("another device has this device's id")
    return said


def metrics(
    station: Station, ages_s: Mapping[str, float], verdicts: _Counts, findings: _Counts
) -> Iterator[Metric]:
    """Yield the device's figures. The counts are by camera and verdict, and by camera and label."""
    stats, cameras = station.stats(), ["camera"]
    engine = {key: stats.engine.get(key) or "" for key in ("backend", "precision")}
    about = {"device": stats.device, "version": version("leafscout"), "model": stats.model, **engine}
    yield InfoMetricFamily("leafscout", "The software, the model and the engine", about)

    connected = station.broker_problem is None if station.broker_address else None
    for name, meaning, value in (
        ("broker_connected", "Whether findings are reaching the broker", connected),
        ("clock_trusted", "Whether the wall clock can be believed", stats.clock_trusted),
        ("reload_failed", "Whether the last reload was refused", stats.reload_problem is not None),
        ("lessons", "Healthy patches that the model has learned here", stats.lessons),
        ("temperature_celsius", "Of the hottest sensor on the board", stats.temperature_c),
        ("outbox_messages", "Messages that the broker has not acknowledged", stats.outbox.depth),
        ("outbox_unsaved_messages", "Those of them that are in memory only", stats.outbox.unsaved),
        ("outbox_bytes", "The size of the outbox", stats.outbox.bytes),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"leafscout_{name}", meaning, value)
    yield CounterMetricFamily("leafscout_outbox_dropped", "Unsent messages forced out", stats.outbox.dropped)

    status = GaugeMetricFamily("leafscout_camera_status", "1 for its status", labels=["camera", "status"])
    stage = GaugeMetricFamily("leafscout_stage_seconds", "A frame's recent mean", labels=["camera", "stage"])
    age = GaugeMetricFamily("leafscout_frame_age_seconds", "Of the latest examined frame", labels=cameras)
    for name, camera in stats.cameras.items():
        for each in get_args(CameraStatus):
            status.add_metric([name, each], camera.status == each)
        for each, spent_ms in camera.stage_ms.items():
            stage.add_metric([name, each], spent_ms / 1000)
        if name in ages_s:
            age.add_metric([name], ages_s[name])
    yield from (status, stage, age)

    for kind, fields in ((CounterMetricFamily, _CAMERA_COUNTS), (GaugeMetricFamily, _CAMERA_LEVELS)):
        for field, (name, meaning) in fields.items():
            family = kind(f"leafscout_{name}", meaning, labels=cameras)
            for camera_name, camera in stats.cameras.items():
                if (value := getattr(camera, field)) is not None:
                    family.add_metric([camera_name], value)
            yield family

    for name, by, counts, meaning in (
        ("verdicts", "verdict", verdicts, "Frames by their verdict, or by why they could not be judged"),
        ("findings", "label", findings, "New findings"),
    ):
        counted = CounterMetricFamily(f"leafscout_{name}", meaning, labels=["camera", by])
        for labels, count in counts.copy().items():
            counted.add_metric(labels, count)
        yield counted
