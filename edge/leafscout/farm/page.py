"""The farm page's routes."""

import base64
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import Any, get_args
from urllib.parse import urlencode

from flask import Response, abort, g, redirect, request
from flask.typing import ResponseReturnValue

from leafscout.core.errors import LeafscoutError
from leafscout.farm import cards, decisions, health, ledger, scout, sheets, views
from leafscout.farm.alerts import Alerts
from leafscout.farm.cameras import Condition, Sight
from leafscout.farm.hub import Hub
from leafscout.farm.settings import FarmConfig
from leafscout.farm.store import Database
from leafscout.findings.review import ReviewRequest
from leafscout.outputs.maps import draw_maps
from leafscout.web.site import Site

_CARDS, _ZONES, _MARKS, _API_PAGE, _TREATED_AT_ONCE = 24, 24, 300, 1000, 500
_LARGEST_PHOTO = 30_000_000
_NUMBER = "<int(max=9007199254740992):number>"
_LEVELS = "low", "unknown", "moderate", "high"


class FarmPage:
    """Every view is worked out from the store when it is asked for."""

    def __init__(self, config: FarmConfig, hub: Hub, alerts: Alerts) -> None:
        self._hub, self._alerts, self._examiner = hub, alerts, scout.Examiner(config.model)
        self.site = Site(
            "leafscout.farm",
            config.web,
            problems=lambda: health.problems(hub, alerts),
            metrics=lambda: health.metrics(hub, alerts),
            filters={"name": hub.book.name_of, "iso": cards.iso},
            longest_upload=_LARGEST_PHOTO,
        )
        app = self.site.app
        app.teardown_request(_close_database)
        routes: dict[str, Callable[..., ResponseReturnValue]] = {
            "/": self._today,
            "/findings": self._findings,
            f"/findings/{_NUMBER}": self._finding,
            f"/pictures/{_NUMBER}.jpg": self._picture,
            "/zones": self._zones,
            "/map": self._map,
            "/cameras": self._cameras,
            "/photo": self._photo_form,
            "/<any(today, findings, zones, cameras):view>.csv": self._sheet,
            "/api/findings": self._api,
        }
        for path, view in routes.items():
            app.get(path)(view)
        app.post("/review")(self._review)
        app.post("/treated")(self._treat_all)
        app.post("/photo")(self._photo)
        app.post("/retire")(self._retire)

    @property
    def _db(self) -> Database:
        if "db" not in g:
            g.db = self._hub.store.connect()
        db: Database = g.db
        return db

    def _render(self, template: str, **values: Any) -> str:
        book = self._hub.book
        labels = sorted(((label, book.name_of(label)) for label in book.labels), key=lambda pair: pair[1])
        shared = {"problems": health.problems(self._hub, self._alerts), "now_s": time.time()}
        return self.site.render(template, book=book, labels=labels, **shared, **values)

    def _sights(self) -> list[Sight]:
        """Return the cameras, the worst off first."""
        return sorted(self._hub.cameras.sights, key=lambda one: get_args(Condition).index(one.condition))

    def _today(self) -> str:
        now_s, sights = time.time(), self._sights()
        diseases, trends = views.tasks(self._db, now_s), views.outbreaks(self._db, now_s)
        risks = defaultdict(list)
        for zone, levels in _weather(sights).items():
            for rule in (rule for rule, level in levels.items() if level == "high"):
                risks[rule].append(zone)
        return self._render(
            "today.html",
            diseases=diseases,
            trends=trends,
            picture_of=lambda place: views.latest_picture(self._db, place["label"], place["zone"]),
            sights=sights,
            risks=risks,
            alerting=bool(self._alerts.recipients),
            broker=self._hub.connection.settings.address,
        )

    def _findings(self) -> str:
        db, selection = self._db, _selection("to_do")
        rows, before = selection.page(db, _CARDS, request.args.get("before"))
        count, asked = selection.count(db), selection.asked
        treatable = (
            asked["show"] == "to_do" and 1 < count <= _TREATED_AT_ONCE and asked.keys() & {"zone", "label"}
        )
        return self._render(
            "findings.html",
            **self._filters(selection),
            cards=[cards.card(db, self._hub, row) for row in rows],
            count=count,
            before=before,
            first_page="before" not in request.args,
            through=treatable and health.counts(db)["findings"],
            pictureless=self._pictureless(row["device"] for row in rows if not row["picture"]),
        )

    def _filters(self, selection: views.Selection) -> dict[str, Any]:
        return {"asked": selection.asked, "shown": views.SHOWN, "choices": views.choices(self._db)}

    def _pictureless(self, devices: Iterable[str]) -> list[str]:
        known = {device: self._hub.cameras.health(device) for device in sorted(set(devices))}
        return [device for device, own in known.items() if own and not own.publish_crops]

    def _card(self, number: int) -> dict[str, Any]:
        row = views.finding(self._db, number) or abort(HTTPStatus.NOT_FOUND, "there is no such finding")
        return cards.card(self._db, self._hub, row)

    def _finding(self, number: int) -> str:
        card = self._card(number)
        pictureless = self._pictureless([] if card["row"]["picture"] else [card["row"]["device"]])
        story = ledger.messages_of(self._db, number)
        return self._render("finding.html", card=card, story=story, pictureless=pictureless)

    def _picture(self, number: int) -> Response:
        row = self._db.execute("SELECT jpeg FROM pictures WHERE id = ?", (number,)).fetchone()
        if row is None:
            abort(HTTPStatus.NOT_FOUND, "that picture is no longer kept")
        return Response(row[0], mimetype="image/jpeg")

    def _review(self) -> str:
        number = min(abs(request.args.get("finding", 0, int)), 2**53)
        row = self._card(number)["row"]
        decision = ReviewRequest.parse(request.form.to_dict() | {"finding_id": row["finding_id"][:64]})
        with self._hub.store.writing() as db:
            decisions.decide(db, self._hub.ledger, number, decision, time.time())
        root = "../" if "alone" in request.args else "./"
        return self._render("one_card.html", card=self._card(number), base=root)

    def _treat_all(self) -> ResponseReturnValue:
        """Findings that came after the list was shown are left alone."""
        selection, through = _selection("to_do"), request.form.get("through", 0, int)
        with self._hub.store.writing() as db:
            for row in selection.page(db, 2 * _TREATED_AT_ONCE)[0]:
                if row["id"] <= through and row["standing"] == "to_do":
                    decision = ReviewRequest(finding_id="each", decision="treated")
                    decisions.decide(db, self._hub.ledger, row["id"], decision, time.time())
        return redirect(f"findings?{urlencode(selection.asked | {'show': 'treated'})}", HTTPStatus.SEE_OTHER)

    def _all_zones(self) -> dict[str, views.Zone]:
        return views.zones(self._db, time.time(), {sight.zone for sight in self._hub.cameras.sights})

    def _zones(self) -> str:
        zones, sights, start = self._all_zones(), self._sights(), max(request.args.get("start", 0, int), 0)
        return self._render(
            "zones.html",
            zones=list(zones.items())[start : start + _ZONES],
            start=start,
            step=_ZONES,
            more=start + _ZONES < len(zones),
            weeks=views.week_starts(time.time()),
            weather=_weather(sights),
            sights=sights,
        )

    def _map(self) -> str:
        selection = _selection("to_do")
        placed = views.Selection.of(selection.asked | {"placed": "1"}, time.time(), "to_do")
        rows, more = placed.page(self._db, _MARKS)
        return self._render(
            "places.html",
            **self._filters(selection),
            maps=draw_maps(cards.marks(rows, self._hub.book, selection.asked)),
            drawn=len(rows),
            more=more,
            count=selection.count(self._db),
            key=cards.initials((row["label"] for row in rows), self._hub.book),
            colours=(*cards.URGENCY_COLOURS, cards.SETTLED_COLOUR),
        )

    def _cameras(self) -> str:
        shortfalls, counts = health.shortfalls(self._db, self._hub), health.counts(self._db)
        return self._render("cameras.html", sights=self._sights(), shortfalls=shortfalls, counts=counts)

    def _photo_form(self, **values: Any) -> str:
        zones = {*views.choices(self._db)["zone"], *(sight.zone for sight in self._hub.cameras.sights)}
        blank = {"answer": None, "refusal": None, "zone": ""}
        return self._render("photo.html", zones=sorted(zones), **blank | values)

    def _photo(self) -> ResponseReturnValue:
        request.max_content_length = self.site.longest_upload
        zone, upload = " ".join(request.form.get("zone", "").split())[:80], request.files.get("photo")
        try:
            if not upload:
                raise LeafscoutError("choose a photograph first")
            answer = self._examiner.examine(upload.read(), (upload.filename or "")[:80])
        except LeafscoutError as error:
            return self._photo_form(refusal=str(error), zone=zone), HTTPStatus.BAD_REQUEST
        with self._hub.store.writing() as db:
            numbers = scout.keep(db, self._hub.ledger, answer, zone, time.time()) if zone else []
        jpeg = base64.b64encode(answer.jpeg).decode()
        return self._photo_form(answer=answer, jpeg=jpeg, zone=zone, cards=list(map(self._card, numbers)))

    def _sheet(self, view: str) -> Response:
        if view == "findings":
            lines = sheets.findings(self._every(_selection("all")))
        elif view == "today":
            lines = sheets.tasks(views.tasks(self._db, time.time()))
        elif view == "zones":
            lines = sheets.zones(self._all_zones(), time.time())
        else:
            lines = sheets.cameras(self._sights())
        name = f"leafscout-{view}-{time.strftime('%Y-%m-%d')}.csv"
        return Response(
            lines, mimetype="text/csv", headers={"Content-Disposition": f"attachment; filename={name}"}
        )

    def _every(self, selection: views.Selection) -> Iterator[Any]:
        """The rows are read while they are sent, which is after the request's own connection has closed."""
        with self._hub.store.reading() as db:
            yield from selection.every(db)

    def _api(self) -> Response:
        selection = _selection("all")
        rows, before = selection.page(self._db, _API_PAGE, request.args.get("before"))
        reply = Response(f"[{','.join(row['payload'] for row in rows)}]", mimetype="application/json")
        if before:
            reply.headers["Link"] = (
                f'<findings?{urlencode(selection.asked | {"before": before})}>; rel="next"'
            )
        return reply

    def _retire(self) -> ResponseReturnValue:
        with self._hub.store.writing() as db:
            self._hub.cameras.retire(db, request.form.get("device", ""))
        return redirect("cameras", HTTPStatus.SEE_OTHER)


def _close_database(_: BaseException | None) -> None:
    if "db" in g:
        g.pop("db").close()


def _selection(show: str) -> views.Selection:
    return views.Selection.of(request.args, time.time(), show)


def _weather(sights: Iterable[Sight]) -> dict[str, dict[str, str]]:
    """Return each rule's worst level in each zone that has sensors."""
    zones: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for sight in sights:
        for rule, level in (sight.weather or {}).items():
            zones[sight.zone][rule] = max(level, zones[sight.zone].get(rule, level), key=_LEVELS.index)
    return dict(zones)
