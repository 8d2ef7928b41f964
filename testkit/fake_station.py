"""A stand-in for the running service, for testing one add-on with no camera or model."""

import dataclasses
from datetime import datetime, timezone
from types import SimpleNamespace

from leafscout.findings.examiner import Step
from leafscout.findings.finding import Finding
from leafscout.findings.georeferencing import GroundView
from leafscout.findings.pipeline import Examined
from leafscout.inference.results import Candidate, Result
from leafscout.outputs.catalogue import FindingPage
from leafscout.outputs.messages import CameraStats, OutboxStats, Stats
from leafscout.outputs.topics import Topics
from leafscout.sources.frames import Frame

TIME = "2026-07-01T09:30:00.000Z"


def a_finding(**changes):
    fields = {"message_id": "m1", "finding_id": "f1", "state": "new", "tracked": True}
    fields |= {"device": "house1", "camera": "cam0", "source": "usb://0", "model": "tomato@1"}
    fields |= {"time": TIME, "clock_trusted": True, "boot_id": "b", "uptime_s": 1.0}
    fields |= {"label": "late_blight", "confidence": 0.93, "identified": True}
    return Finding(**fields | {"box": (10, 20, 110, 120), "width": 640, "height": 360} | changes)


def a_frame(image_rgb=None, wall_s=0.0):
    return Frame(image_rgb, "usb://0", 0, 0.0, datetime.fromtimestamp(wall_s, timezone.utc))


def an_examined_frame(image_rgb, detections=(), patches=(), camera="cam0", leaf_px=120):
    height, width = image_rgb.shape[:2]
    verdict = "diseased" if detections else "healthy"
    result = Result(None, width, height, verdict, "healthy", 0.9, tuple(detections), leaf_px=leaf_px)
    predictions = [SimpleNamespace(candidate=Candidate(patch, patch, 0.9)) for patch in patches]
    return Examined(camera, a_frame(image_rgb), GroundView(), Step(None, predictions, result))


class FakeLink:
    """Keeps what is published, and hands `deliver`ed messages to the handlers at once."""

    def __init__(self):
        self.published, self._handlers = [], []

    def publish(self, topic, payload, qos=0, retain=False):
        self.published.append(SimpleNamespace(topic=topic, payload=payload, retain=retain))

    def subscribe(self, topic, handler):
        self._handlers.append((topic, handler))

    def deliver(self, topic, payload, retained=False):
        for subscribed, handler in self._handlers:
            if subscribed == topic:
                handler(topic, str(payload).encode(), retained)


class FakeStation:
    broker_address, broker_problem, clock_trusted, finished = "mqtt://broker:1883", None, True, False

    def __init__(self, state_dir, link=None, device="house1", cameras=("cam0",), problems=("late_blight",)):
        self.state_dir, self.link, self.topics = state_dir, link or FakeLink(), Topics("leafscout", device)
        manifest = SimpleNamespace(labels=(*problems, "healthy"), problems=problems, leaf_px=96)
        self.model = SimpleNamespace(manifest=manifest, identity="tomato@1")
        self.camera_names, self.messages, self.crops = cameras, [], {}
        self.cameras = dict.fromkeys(
            cameras, CameraStats("online", None, False, 5.0, 9, 0, 0, 2, 0, {}, 120, 70)
        )

    def set_camera(self, name, **changes):
        self.cameras[name] = dataclasses.replace(self.cameras[name], **changes)

    def stats(self):
        return Stats(
            device=self.topics.device_id,
            time=TIME,
            clock_trusted=self.clock_trusted,
            boot_id="b",
            uptime_s=1.0,
            model=self.model.identity,
            engine={"backend": "cpu", "precision": "int8", "note": None},
            temperature_c=None,
            fps=5.0,
            dropped=0,
            outbox=OutboxStats(3, 0, 0, 4096),
            cameras=self.cameras,
        )

    def findings(self, query):
        return FindingPage(self.messages[::-1][: query.limit], None, len(self.messages))

    def crop(self, finding_id):
        return self.crops.get(finding_id)
