"""A Flask application with the protections, the health check and the metrics that every page has."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from flask import Flask, Response, abort, request, send_file
from flask.typing import ResponseReturnValue
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, make_wsgi_app
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge

from leafscout.core.errors import LeafscoutError
from leafscout.core.html import static_files, templates
from leafscout.outputs.messages import encode
from leafscout.web.access import HEADERS, Door
from leafscout.web.server import Server
from leafscout.web.settings import SiteSettings

log = logging.getLogger(__name__)

LONGEST_FORM = 4096
_OPEN_TO_ALL = ("static", "healthz", "login")
_READ_PAST_LIMIT = 1 << 20
"""A body that is too long by less is still read, so that a browser gets to see why it was refused."""


def as_json(content: object) -> Response:
    """Answer with a dataclass, a dictionary or a list."""
    return Response(encode(content), mimetype="application/json")


def from_a_person() -> bool:
    """Say whether the request in hand is for a page to show, and not a script's."""
    return "text/html" in request.accept_mimetypes.values()


@dataclass(frozen=True, eq=False)
class _Collector:
    collect: Callable[[], Iterable[Metric]]


class Site:
    """Add routes to `app`, then `start`. A route that raises `LeafscoutError` answers 400 with its text."""

    def __init__(
        self,
        package: str,
        settings: SiteSettings,
        *,
        problems: Callable[[], Sequence[str]],
        metrics: Callable[[], Iterable[Metric]],
        filters: Mapping[str, Callable[..., Any]] | None = None,
        longest_upload: int = LONGEST_FORM,
    ) -> None:
        """`package` has the page's `templates` and `static` folders. Any problem fails the health check.

        A route that takes an upload first sets `request.max_content_length` to `longest_upload`.
        """
        self.longest_upload = longest_upload
        self.url: str | None = None
        self._address, self._door, self._problems = settings.address, Door(settings.secret()), problems
        self._templates = templates(package, "leafscout.web", **(filters or {}))
        self._static = static_files(package)
        self._server: Server | None = None

        registry = CollectorRegistry()
        registry.register(_Collector(metrics))
        ProcessCollector(namespace="leafscout", registry=registry)

        self.app = app = Flask(package, static_folder=None)
        app.config["MAX_CONTENT_LENGTH"] = LONGEST_FORM
        app.before_request(self._guard)
        app.after_request(_with_headers)
        app.register_error_handler(HTTPException, self._refusal)
        app.register_error_handler(LeafscoutError, lambda error: self._refusal(BadRequest(str(error))))
        app.add_url_rule("/static/<name>", "static", self._static_file)
        app.add_url_rule("/login", "login", self._log_in, methods=["POST"])
        app.add_url_rule("/healthz", "healthz", self._health)
        app.add_url_rule("/metrics", "metrics", lambda: make_wsgi_app(registry))

    def start(self, name: str = "the page") -> str:
        """Listen, and say where."""
        self._server = Server(self.app, self._address, self.longest_upload + _READ_PAST_LIMIT)
        self.url = self._server.url
        log.info("%s is at %s", name, self.url)
        return self.url

    def close(self) -> None:
        """Stop listening."""
        if self._server:
            self._server.close()

    def render(self, template: str, /, **values: Any) -> str:
        """Fill a template. Links begin with `root`, so that they hold wherever a proxy puts the page."""
        root = "../" * (request.path.count("/") - 1) or "./"
        return self._templates.get_template(template).render(root=root, **values)

    def _guard(self) -> None:
        self._door.refuse_other_sites()
        if request.endpoint not in _OPEN_TO_ALL and not self._door.admits():
            abort(HTTPStatus.UNAUTHORIZED, "give the page's token")

    def _log_in(self) -> ResponseReturnValue:
        """Go on to the page that was asked for, such as the link in an alert. It cannot be another site's."""
        return self._door.log_in("./" + "".join(request.form.get("next", "").split()).lstrip("/"))

    def _refusal(self, error: HTTPException) -> ResponseReturnValue:
        """Answer a person with a page, and a script with one line."""
        status, why = error.code or HTTPStatus.BAD_REQUEST, error.description
        if isinstance(error, RequestEntityTooLarge):
            why = f"send at most {request.max_content_length} bytes"
        elif error is request.routing_exception:
            why = "there is no such page"
        if not from_a_person():
            return {"error": why}, status
        if status == HTTPStatus.UNAUTHORIZED:
            wanted = request.full_path.rstrip("?") if request.method == "GET" else ""
            return self.render("login.html", next=wanted), status
        return self.render("refusal.html", why=why), status

    def _static_file(self, name: str) -> Response:
        return send_file(self._static.get(name) or abort(HTTPStatus.NOT_FOUND, "there is no such file"))

    def _health(self) -> ResponseReturnValue:
        """Anyone may know whether all is well. What is wrong is told only to those who are let in."""
        problems = list(self._problems())
        told = {"problems": problems} if self._door.admits() else {}
        return {"ok": not problems, **told}, HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK


def _with_headers(reply: Response) -> Response:
    for name, value in HEADERS.items():
        reply.headers.setdefault(name, value)
    return reply
