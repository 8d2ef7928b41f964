"""The page's part in the service. Until a browser asks, it only keeps each camera's latest frame."""

import logging
from collections import Counter
from collections.abc import Mapping

from flask import request

from leafscout.findings.advice import AdviceBook
from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Examined
from leafscout.service.addons.base import AddOn, Station
from leafscout.service.web.camera import CameraView
from leafscout.service.web.findings import FindingsView
from leafscout.service.web.labelled import LabelledPictures
from leafscout.service.web.metrics import metrics, problems
from leafscout.service.web.settings import WebSettings
from leafscout.service.web.staying import Stay
from leafscout.service.web.teaching import TeachingView
from leafscout.web.site import Site, from_a_person

log = logging.getLogger(__name__)


class WebPage(AddOn):
    """`url` is known once the service has started."""

    def __init__(
        self, settings: WebSettings, advice: AdviceBook, leaf_px: Mapping[str, float | None] | None = None
    ) -> None:
        """`leaf_px` is each camera's setting, which fixes the resolution at which focus is judged."""
        self._settings, self._advice, self._leaf_px = settings, advice, leaf_px or {}
        self._verdicts, self._findings = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self._stay = Stay(settings.stay_s)
        self._station: Station | None = None
        self._site: Site | None = None
        self.url: str | None = None

    @property
    def keeps_running(self) -> bool:
        """Whether the page is still wanted, once the sources have ended."""
        return self._stay.goes_on(self._station is not None and self._station.finished)

    def start(self, station: Station) -> None:
        """Listen, and say where."""
        self._station = station
        self._site = site = Site(
            "leafscout.service.web",
            self._settings,
            problems=lambda: problems(station),
            metrics=lambda: metrics(station, self._camera.ages_s(), self._verdicts, self._findings),
            filters={"disease": self._advice.name_of},
        )
        site.app.before_request(self._note_use)
        folder = self._settings.labelled_dir or station.state_dir / "labelled"
        labelled = LabelledPictures(folder, station.model.manifest.labels)
        self._list = FindingsView(site, station, labelled, self._advice)
        self._camera = CameraView(site, station, self._advice, self._leaf_px, self._list.latest)
        TeachingView(site, station, labelled)
        self.url = site.start()

    def on_message(self, finding: Finding) -> None:
        """Count it."""
        if finding.state == "new":
            self._findings[finding.camera, finding.label] += 1

    def on_labelled(self, finding_id: str, label: str | None) -> None:
        """Keep the labelled pictures in step, wherever the decision was made."""
        if problem := self._list.file(finding_id, label):
            log.warning("%s", problem)

    def on_frame(self, examined: Examined) -> None:
        """Count it, keep a reference, and do nothing more."""
        result = examined.step.result
        self._verdicts[examined.camera, result.reason or result.verdict] += 1
        self._camera.keep(examined)

    def close(self) -> None:
        """Stop listening."""
        if self._site:
            self._site.close()

    def _note_use(self) -> None:
        if request.method == "POST" or from_a_person():
            self._stay.note_use()
