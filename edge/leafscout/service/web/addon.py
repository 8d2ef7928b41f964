"""The page's part in the service. Until a browser asks, it only keeps each camera's latest frame."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Mapping
from http import HTTPStatus

from flask import Response, abort, request

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import AdviceBook
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Examined
from leafscout.outputs.messages import encode
from leafscout.service.addons.base import AddOn, Station
from leafscout.service.web.labelled import LabelledPictures
from leafscout.service.web.live import describe
from leafscout.service.web.metrics import metrics, problems
from leafscout.service.web.settings import WebSettings
from leafscout.sources.frames import Frame
from leafscout.web.site import Site, as_json

_FINDINGS_SHOWN = 24
_MESSAGES_READ = 4 * _FINDINGS_SHOWN


class WebPage(AddOn):
    """`url` is known once the service has started."""

    def __init__(
        self, settings: WebSettings, advice: AdviceBook, leaf_px: Mapping[str, float | None] | None = None
    ) -> None:
        """`leaf_px` is each camera's setting, which fixes the resolution at which focus is judged."""
        self._settings, self._advice, self._leaf_px = settings, advice, leaf_px or {}
        self._serials = itertools.count(1)
        self._latest: dict[str, tuple[int, Examined]] = {}
        self._shown_s: dict[str, float] = {}
        self._described: dict[str, tuple[int, str]] = {}
        self._describing = threading.Lock()
        self._counts: dict[str, Counter[tuple[str, str]]] = {"verdicts": Counter(), "findings": Counter()}
        self._site: Site | None = None
        self.url: str | None = None

    def start(self, station: Station) -> None:
        """Listen, and say where."""
        self._station = station
        folder = self._settings.labelled_dir or station.state_dir / "labelled"
        self._labelled = LabelledPictures(folder, station.model.manifest.labels)
        self._site = site = Site(
            "leafscout.service.web",
            self._settings,
            problems=lambda: problems(station),
            metrics=lambda: metrics(station, self._ages_s(), self._counts),
        )
        site.app.add_url_rule("/", "page", lambda: site.render("page.html"))
        site.app.get("/state")(self._state)
        site.app.get("/view")(self._view)
        site.app.get("/crop")(self._crop)
        site.app.post("/label")(self._label)
        self.url = site.start()

    def enrich(self, finding: Finding, frame: Frame | None) -> Finding:
        """Count it."""
        if finding.state == "new":
            self._counts["findings"][finding.camera, finding.label] += 1
        return finding

    def on_frame(self, examined: Examined) -> None:
        """Keep a reference, and nothing more."""
        self._latest[examined.camera] = next(self._serials), examined
        self._shown_s[examined.camera] = time.monotonic()
        result = examined.step.result
        self._counts["verdicts"][examined.camera, result.reason or result.verdict] += 1

    def close(self) -> None:
        """Stop listening."""
        if self._site:
            self._site.close()

    def _state(self) -> Response:
        station = self._station
        latest: dict[str, Finding] = {}
        for message in station.recent_findings(_MESSAGES_READ):
            latest.setdefault(message.finding_id, message)
        findings = list(latest.values())[:_FINDINGS_SHOWN]
        return as_json(
            {
                "stats": station.stats(),
                "cameras": list(station.camera_names),
                "age_s": self._ages_s(),
                "broker": {"address": station.broker_address, "problem": station.broker_problem},
                "labels": [(label, self._advice.name_of(label)) for label in self._labelled.labels()],
                "findings": findings,
                "labelled": self._labelled.labels_of([finding.finding_id for finding in findings]),
                "labelled_dir": str(self._labelled.folder.absolute()),
            }
        )

    def _ages_s(self) -> dict[str, float]:
        return {camera: self._age_s(camera) for camera in list(self._shown_s)}

    def _age_s(self, camera: str) -> float:
        """Return the age of a camera's latest verdict. An upload may be much older than its arrival."""
        frame, age_s = self._latest[camera][1].frame, time.monotonic() - self._shown_s[camera]
        if frame.time_from != "clock" and self._station.clock_trusted:
            age_s = max(age_s, time.time() - frame.captured_at.timestamp())
        return round(age_s, 1)

    def _view(self) -> Response:
        """Describe a frame once, however many browsers ask, and not again for one that has `seen` it."""
        camera = request.values.get("camera", "")
        with self._describing:
            serial, examined = self._latest.get(camera, (0, None))
            if examined is None or request.values.get("seen") == str(serial):
                return Response(status=HTTPStatus.NO_CONTENT)
            if camera not in self._described or self._described[camera][0] != serial:
                leaf_px = self._leaf_px.get(camera) or self._station.model.manifest.leaf_px
                self._described[camera] = serial, encode(describe(examined, leaf_px) | {"serial": serial})
            return Response(self._described[camera][1], mimetype="application/json")

    def _crop(self) -> Response:
        jpeg = self._station.crop(request.values.get("finding", ""))
        return Response(
            jpeg or abort(HTTPStatus.NOT_FOUND, "there is no such picture"), mimetype="image/jpeg"
        )

    def _label(self) -> Response:
        if (jpeg := self._station.crop(request.values.get("finding", ""))) is None:
            raise LeafscoutError("this finding's picture is no longer kept: label a newer one")
        return as_json(
            {"label": self._labelled.save(request.values["finding"], request.values.get("label", ""), jpeg)}
        )
