"""What every `[web]` table holds: where the page listens, and who may see it."""

import ipaddress
import os
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from leafscout.core.errors import LeafscoutError
from leafscout.core.redaction import read_password
from leafscout.core.settings import ReadableFile, Settings

TOKEN_VARIABLE = "LEAFSCOUT_WEB_TOKEN"
DEFAULT_LISTEN = "127.0.0.1:8650"
_SHORTEST_TOKEN = 12


def is_loopback(host: str) -> bool:
    """Say whether a name or address can mean only this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split(listen: str, usual: str = DEFAULT_LISTEN) -> tuple[str, int]:
    default = urlsplit(f"//{usual}")
    try:
        given = urlsplit(f"//:{listen}" if listen.isdigit() else f"//{listen.removeprefix('http://')}")
        if given.path.strip("/"):
            raise ValueError(listen)
        host, port = given.hostname or default.hostname, default.port if given.port is None else given.port
        return str(host).encode("idna").decode(), port or 0
    except ValueError:
        raise ValueError(f"write PORT, HOST or HOST:PORT, such as {DEFAULT_LISTEN}") from None


def _checked(listen: str) -> str:
    _split(listen)
    return listen


def _port_as_text(listen: Any) -> Any:
    return str(listen) if type(listen) is int else listen


Listen = Annotated[str, BeforeValidator(_port_as_text), AfterValidator(_checked)]


class SiteSettings(Settings):
    """A page with another usual port overrides the default of `listen`."""

    listen: Listen = DEFAULT_LISTEN
    """Port 0 takes any free one."""
    token: SecretStr | None = None
    token_file: ReadableFile | None = None

    @model_validator(mode="after")
    def _guarded(self) -> "SiteSettings":
        try:
            token = self.secret()
        except LeafscoutError as error:
            raise ValueError(str(error)) from None
        if token is None and not is_loopback(self.address[0]):
            raise ValueError(
                f"others can reach {self.address[0]}, so the page needs a token: "
                f"set {TOKEN_VARIABLE} in the environment, or token_file in [web]"
            )
        if token is not None and len(token) < _SHORTEST_TOKEN:
            raise ValueError(f"the page's token is easy to guess: use {_SHORTEST_TOKEN} characters or more")
        return self

    @property
    def address(self) -> tuple[str, int]:
        """The host and port."""
        return _split(self.listen, type(self).model_fields["listen"].default)

    def secret(self) -> str | None:
        """Return the token: the file's, the table's, or else the environment's."""
        given = self.token.get_secret_value() if self.token else os.environ.get(TOKEN_VARIABLE) or None
        token = read_password(given, self.token_file, None)
        return None if token is None else token.strip()
