"""Who is let in: a browser that has given the token, a script that sends it, and no other site's page."""

import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from flask import abort, redirect, request
from werkzeug import Response

from leafscout.web.settings import is_loopback

_COOKIE_LIFE_S = 30 * 86400
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Door:
    """Judges the request in hand. Without a token, it admits whoever is on this machine."""

    def __init__(self, token: str | None) -> None:
        self._pass = None if token is None else _pass_for(token)

    def refuse_other_sites(self) -> None:
        """Refuse what another site's page asks through the user's browser."""
        host = request.headers.get("Host", "")
        # Such a site can point its own name at loopback. It cannot bring the token.
        if self._pass is None and not _names_loopback(host):
            abort(HTTPStatus.FORBIDDEN, "open the page as localhost, or give it a token")
        if request.origin is not None and request.origin.partition("://")[2] != host:
            abort(HTTPStatus.FORBIDDEN, "other sites may not use this page")

    def admits(self) -> bool:
        """Say whether the request has the token, or the cookie that stands for it."""
        bearer = _pass_for(request.headers.get("Authorization", "").removeprefix("Bearer "))
        return any(map(self._is_ours, [bearer, *request.cookies.getlist(_cookie_name())]))

    def log_in(self, page: str) -> Response:
        """Take the login form, and send the browser back to `page`."""
        given = _pass_for(request.form.get("token", ""))
        if not self._is_ours(given):
            return redirect(f"{page}#wrong", HTTPStatus.SEE_OTHER)
        reply = redirect(page, HTTPStatus.SEE_OTHER)
        reply.set_cookie(_cookie_name(), given, _COOKIE_LIFE_S, httponly=True, samesite="Lax")
        return reply

    def _is_ours(self, given: str) -> bool:
        return self._pass is None or hmac.compare_digest(given.encode(), self._pass.encode())


def _pass_for(token: str) -> str:
    """Return what a browser keeps in place of the token."""
    return hmac.digest(token.strip().encode(errors="replace"), b"leafscout page", "sha256").hex()


def _cookie_name() -> str:
    """A browser sends a host's cookies to all its ports, where other pages may have other tokens."""
    return f"leafscout_{request.environ['SERVER_PORT']}"


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
