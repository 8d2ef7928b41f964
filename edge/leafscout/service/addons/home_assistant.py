"""Keeps Home Assistant told of this device."""

import json
from contextlib import suppress

from leafscout.core.errors import LeafscoutError
from leafscout.findings.advice import AdviceBook
from leafscout.findings.finding import Finding
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.outputs.catalogue import FindingQuery
from leafscout.outputs.home_assistant import HomeAssistantSettings, discovery
from leafscout.outputs.messages import Latest, encode
from leafscout.service.addons.base import AddOn, Station


class HomeAssistant(AddOn):
    """Announces the device at each connection, and whenever Home Assistant starts."""

    def __init__(
        self,
        settings: HomeAssistantSettings,
        advice: AdviceBook,
        *,
        pictures: bool = False,
        weather: WeatherSettings | None = None,
        review: bool = False,
    ) -> None:
        self._review = review
        self._latest: dict[str, Finding] = {}
        self._settings, self._advice, self._pictures, self._weather = settings, advice, pictures, weather

    def start(self, station: Station) -> None:
        """Describe the device, and listen for Home Assistant and for the last run's announcement."""
        self._link, self._topics, self._problems = (
            station.link,
            station.topics,
            station.model.manifest.problems,
        )
        for camera in station.camera_names if self._review else ():
            with suppress(LeafscoutError, IndexError):
                self._latest[camera] = station.findings(FindingQuery(camera=camera, limit=1)).findings[0]
        self._topic, self._announcement = discovery(
            self._settings,
            station.topics,
            station.camera_names,
            station.model,
            self._advice,
            self._pictures,
            self._weather,
            self._review,
        )
        self._link.subscribe(f"{self._settings.discovery_prefix}/status", self._on_status)
        self._link.subscribe(self._topic, self._on_announcement)

    def on_connect(self) -> None:
        """Announce the device, retained."""
        self._link.publish(self._topic, encode(self._announcement), qos=1, retain=True)
        for finding in list(self._latest.values()):
            self._publish_latest(finding)

    def on_message(self, finding: Finding) -> None:
        """Follow the finding whose picture is shown, and what is decided about it."""
        shown = self._latest.get(finding.camera)
        if self._review and (finding.is_alert() or (shown and shown.finding_id == finding.finding_id)):
            self._latest[finding.camera] = finding
            self._publish_latest(finding)

    def _publish_latest(self, finding: Finding) -> None:
        name, review = self._advice.name_of(finding.label), finding.review
        decision = f" ({review.decision.replace('_', ' ')})" if review else ""
        latest = Latest(
            finding_id=finding.finding_id,
            label=finding.label,
            time=finding.time,
            summary=name + "?" * (not finding.identified) + decision,
            corrected_to=name if review and review.label in self._problems else None,
        )
        self._link.publish(self._topics.camera(finding.camera, "latest"), encode(latest), qos=1, retain=True)

    def _on_status(self, _: str, payload: bytes, retained: bool) -> None:
        if payload == b"online" and not retained:
            self.on_connect()

    def _on_announcement(self, _: str, payload: bytes, retained: bool) -> None:
        """Home Assistant forgets an entity only when it is announced with nothing but its platform."""
        if not retained:
            return
        present = self._announcement["components"]
        try:
            earlier = json.loads(payload)["components"].items()
            gone = {key: {"platform": entity["platform"]} for key, entity in earlier if key not in present}
        except (ValueError, LookupError, TypeError, AttributeError):
            return
        if gone:
            self._link.publish(
                self._topic, encode(self._announcement | {"components": present | gone}), qos=1
            )
            self.on_connect()
