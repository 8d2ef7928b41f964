"""The first page: what a camera sees now, and how the device is."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus

from flask import Response, request

from leafscout.findings.advice import AdviceBook
from leafscout.findings.pipeline import Examined
from leafscout.outputs.messages import encode
from leafscout.service.addons.base import Station
from leafscout.service.web.live import describe
from leafscout.web.site import Site, as_json


class CameraView:
    """`latest_findings` returns them as HTML."""

    def __init__(
        self,
        site: Site,
        station: Station,
        advice: AdviceBook,
        leaf_px: Mapping[str, float | None],
        latest_findings: Callable[[], str],
    ) -> None:
        self._station, self._advice, self._leaf_px = station, advice, leaf_px
        self._latest_findings = latest_findings
        self._serials = itertools.count(1)
        self._latest: dict[str, tuple[int, Examined, float]] = {}
        self._described: dict[str, tuple[int, str]] = {}
        self._describing = threading.Lock()
        site.app.add_url_rule("/", "camera", lambda: site.render("camera.html", station=station))
        site.app.get("/state")(self._state)
        site.app.get("/view")(self._view)

    def keep(self, examined: Examined) -> None:
        """Take a camera's latest frame."""
        self._latest[examined.camera] = next(self._serials), examined, time.monotonic()

    def ages_s(self) -> dict[str, float]:
        """Return the age of each camera's latest verdict. An upload may be much older than its arrival."""
        ages_s = {}
        for camera, (_, examined, kept_s) in dict(self._latest).items():
            frame, age_s = examined.frame, time.monotonic() - kept_s
            if frame.time_from != "clock" and self._station.clock_trusted:
                age_s = max(age_s, time.time() - frame.captured_at.timestamp())
            ages_s[camera] = round(age_s, 1)
        return ages_s

    def _state(self) -> Response:
        station = self._station
        return as_json(
            {
                "stats": station.stats(),
                "cameras": list(station.camera_names),
                "finished": station.finished,
                "age_s": self.ages_s(),
                "broker": {"address": station.broker_address, "problem": station.broker_problem},
                "names": {label: self._advice.name_of(label) for label in station.model.manifest.labels},
                "latest": self._latest_findings(),
            }
        )

    def _view(self) -> Response:
        """Describe a frame once, however many browsers ask, and not again for one that has `seen` it."""
        camera = request.args.get("camera", "")
        with self._describing:
            serial, examined, _ = self._latest.get(camera, (0, None, 0))
            if examined is None or request.args.get("seen") == str(serial):
                return Response(status=HTTPStatus.NO_CONTENT)
            if camera not in self._described or self._described[camera][0] != serial:
                leaf_px = self._leaf_px.get(camera) or self._station.model.manifest.leaf_px
                self._described[camera] = serial, encode(describe(examined, leaf_px) | {"serial": serial})
            return Response(self._described[camera][1], mimetype="application/json")
