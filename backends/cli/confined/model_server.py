"""How a CLI in a closed sandbox reaches its model's server."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from backends.errors import CallError
from backends.ports import DEFAULT_PORTS
from backends.sandbox import ModelRoute, Needs
from backends.types import ErrorKind

_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_FORWARDED = ("localhost", "127.0.0.1")  # where `Needs.ports` answer inside
_FIRST_UNPRIVILEGED_PORT = 1024
_SECRET_NAME = re.compile(r"auth|key|token|secret", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ModelServer:
    """A model's server as seen from inside: the URL and key to give the CLI, and what it needs."""

    url: str
    key: str = field(default="", repr=False)  # the placeholder, or empty if there is no key
    routes: tuple[ModelRoute, ...] = ()
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()

    @property
    def needs(self) -> Needs:
        return Needs(routes=self.routes, hosts=self.hosts, ports=self.ports)


def model_server(name: str, url: str, key: str, paths: tuple[str, ...]) -> ModelServer:
    """Decide how the server is reached: through the relay if it has a key, and else directly.

    One on this machine also goes through the relay, unless its port can be forwarded. The arguments
    are those of `ModelRoute`. Raises `CallError` if `url` is not an HTTP URL.
    """
    host, port = _address(name, url)
    has_secret = bool(key or urlsplit(url).password)
    if not has_secret and host not in _THIS_MACHINE:
        return ModelServer(url=url, hosts=(host_of(name, url),))
    if not has_secret and host in _FORWARDED and port >= _FIRST_UNPRIVILEGED_PORT:
        return ModelServer(url=url, ports=(port,))
    route = ModelRoute(name=name, url=url.rstrip("/"), key=key, paths=paths)
    return ModelServer(url=route.relay_url, key=route.placeholder if key else "", routes=(route,))


def host_of(name: str, url: str) -> str:
    """The URL's host and port, as in `Needs.hosts`. `name` is for the error."""
    host, port = _address(name, url)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def may_hold_a_key(name: str) -> bool:
    """Whether the name of a header, or of a URL's parameter, suggests that it holds a key."""
    return bool(_SECRET_NAME.search(name))


def _address(name: str, url: str) -> tuple[str, int]:
    # The URL is not quoted, since it may hold a password.
    problem = f"The base URL for {name} is not a valid http:// or https:// URL. Correct it."
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise CallError(problem, ErrorKind.FAILED) from None
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
        raise CallError(problem, ErrorKind.FAILED)
    return parts.hostname, port or DEFAULT_PORTS[parts.scheme]
