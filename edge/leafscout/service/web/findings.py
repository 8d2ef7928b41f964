"""The list of findings, and the decisions that are made on it."""

from dataclasses import replace
from http import HTTPStatus

from flask import Response, abort, request

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL
from leafscout.findings.advice import AdviceBook
from leafscout.findings.review import ReviewRequest
from leafscout.learning.lessons import HEALTHY
from leafscout.outputs.catalogue import FindingQuery
from leafscout.service.addons.base import Station
from leafscout.service.web.labelled import LabelledPictures
from leafscout.web.site import Site

_LATEST = 3
_STATES = {
    "unreviewed": ("Not reviewed", FindingQuery(reviewed=False)),
    "open": ("Open", FindingQuery(status="open")),
    "ended": ("Ended", FindingQuery(status="ended")),
    "confirmed": ("Confirmed", FindingQuery(decision="confirmed")),
    "treated": ("Treated", FindingQuery(decision="treated")),
    "snoozed": ("Snoozed", FindingQuery(decision="snoozed")),
    "dismissed": ("False alarms", FindingQuery(status="dismissed")),
}


def jpeg_reply(jpeg: bytes | None) -> Response:
    """Answer with a picture, if it is still kept."""
    return Response(jpeg or abort(HTTPStatus.NOT_FOUND, "there is no such picture"), mimetype="image/jpeg")


class FindingsView:
    """A decision that says what a picture shows also files it among the labelled pictures."""

    def __init__(self, site: Site, station: Station, labelled: LabelledPictures, advice: AdviceBook) -> None:
        self._site, self._station, self._labelled, self._name_of = site, station, labelled, advice.name_of
        manifest = station.model.manifest
        self._harmless = [
            label for label in (*manifest.labels, NO_LEAF_LABEL) if label not in manifest.problems
        ]
        site.app.get("/findings")(self._list)
        site.app.post("/review")(self._review)
        site.app.add_url_rule("/crop", "crop", lambda: jpeg_reply(station.crop(request.args["finding"])))

    def latest(self) -> str:
        """Return the newest few as HTML."""
        return self._site.render("latest.html", page=self._station.findings(FindingQuery(limit=_LATEST)))

    def file(self, finding_id: str, label: str | None) -> str | None:
        """Put a finding's picture under a label, or under none. Return why that failed, if it did."""
        try:
            if label:
                self._labelled.save(finding_id, label, self._station.crop(finding_id))
            else:
                self._labelled.remove(finding_id)
        except LeafscoutError as error:
            return f"The decision is saved, but not its labelled picture: {error}"
        return None

    def _list(self) -> str:
        chosen = {key: value for key in ("show", "label", "camera") if (value := request.args.get(key))}
        _, query = _STATES.get(chosen.get("show", ""), (None, FindingQuery()))
        before = request.args.get("before", type=int)
        query = replace(query, label=chosen.get("label"), camera=chosen.get("camera"), before=before)
        page = self._station.findings(query)
        return self._site.render(
            "findings.html",
            station=self._station,
            page=page,
            paged=before is not None,
            chosen=chosen,
            states=[(key, name) for key, (name, _) in _STATES.items()],
            diseases=self._diseases(),
            cameras=[(name, name) for name in self._station.camera_names],
            labels=self._corrections(),
            filed=self._labelled.labels_of([finding.finding_id for finding in page.findings]),
        )

    def _diseases(self) -> list[tuple[str, str]]:
        labels = (label for label in self._labelled.labels() if label not in self._harmless)
        return sorted(((label, self._name_of(label)) for label in labels), key=lambda pair: pair[1])

    def _corrections(self) -> list[tuple[str, str]]:
        return self._diseases() + [
            (label, f"{self._name_of(label)} (false alarm)") for label in self._harmless
        ]

    def _review(self) -> str:
        """To be corrected to what is no disease is to be a false alarm."""
        finding_id, fields = request.args["finding"], request.form.to_dict()
        label = self._labelled.spelling_of(fields.pop("label")) if "label" in fields else None
        if label in self._harmless and fields.get("decision") == "confirmed":
            fields["decision"] = "false_alarm"
        elif label:
            fields["label"] = label
        asked = ReviewRequest.parse(fields | {"finding_id": finding_id})
        finding, note = self._station.review(asked), None
        if asked.decision == "confirmed":
            note = self.file(finding_id, finding.label)
        elif asked.decision == "false_alarm":  # Only the page knows which harmless label was chosen.
            note = self.file(finding_id, label or HEALTHY)
        return self._site.render(
            "one_finding.html",
            finding=finding,
            labels=self._corrections(),
            filed=self._labelled.labels_of([finding_id]),
            note=note,
        )
