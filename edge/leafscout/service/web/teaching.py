"""The page on which a site teaches the model: "these plants are healthy", and the list of lessons."""

import io
from http import HTTPStatus
from urllib.parse import urlencode

from flask import redirect, request, send_file
from werkzeug import Response

from leafscout.learning.lessons import HEALTHY
from leafscout.service.addons.base import Station
from leafscout.service.web.findings import jpeg_reply
from leafscout.service.web.labelled import LabelledPictures
from leafscout.web.site import Site

_LESSONS_SHOWN = 48


class TeachingView:
    """Its forms are plain ones, and each leads back to the list of lessons."""

    def __init__(self, site: Site, station: Station, labelled: LabelledPictures) -> None:
        self._site, self._station, self._labelled = site, station, labelled
        site.app.get("/teach")(self._page)
        site.app.get("/lesson")(self._picture)
        site.app.get("/lessons.zip")(self._export)
        site.app.post("/clear")(self._clear)
        site.app.post("/forget")(self._forget)

    def _page(self) -> str:
        station, camera = self._station, self._camera()
        lessons, skip = station.lessons.all(), max(request.args.get("skip", 0, type=int), 0)
        end = skip + _LESSONS_SHOWN
        return self._site.render(
            "teach.html",
            station=station,
            camera=camera,
            suspects=station.suspects(camera),
            lessons=lessons[skip:end],
            total=len(lessons),
            pending=sum(lesson.effect == "pending" for lesson in lessons),
            older=end if end < len(lessons) else None,
        )

    def _picture(self) -> Response:
        return jpeg_reply(self._station.lessons.picture(_lesson_id()))

    def _export(self) -> Response:
        archive = io.BytesIO(self._station.lessons.export())
        return send_file(archive, as_attachment=True, download_name="lessons.zip")

    def _clear(self) -> Response:
        self._station.clear(request.form.getlist("suspect"))
        return self._back()

    def _forget(self) -> Response:
        lesson = self._station.lessons.get(_lesson_id())
        self._station.forget(lesson.lesson_id)
        if lesson.finding_id and lesson.label == HEALTHY:
            self._labelled.remove(lesson.finding_id)
        return self._back()

    def _camera(self) -> str:
        names = self._station.camera_names
        return request.args["camera"] if request.args.get("camera") in names else names[0]

    def _back(self) -> Response:
        return redirect(f"teach?{urlencode({'camera': self._camera()})}#lessons", HTTPStatus.SEE_OTHER)


def _lesson_id() -> int:
    return request.args.get("lesson", 0, type=int)
