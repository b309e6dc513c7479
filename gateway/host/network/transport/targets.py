"""Reads where a request to the proxy wants to go, so that each destination has one spelling."""

from __future__ import annotations

import re
from http import HTTPStatus

from backends.ports import DEFAULT_PORTS
from gateway.host.network.admission import Destination
from gateway.host.network.transport.lookup import plain_address
from gateway.host.network.transport.messages import RequestFailed

_MAX_PORT = 65535
_MAX_NAME_CHARS = 253

_URL = re.compile(r"http://(?P<authority>[^/?#]*)(?P<path>[^#]*)", re.IGNORECASE)
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_LABEL = re.compile(r"[a-z0-9_][a-z0-9_-]{0,62}")
# A resolver takes a name that ends like this for an address: `0x7f.1` is 127.0.0.1.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


def tunnel_target(target: str) -> Destination:
    """The destination of a CONNECT."""
    return _destination(target, default_port=0)


def url_target(target: str) -> tuple[Destination, str]:
    """The destination of a plain request, and its path with the query."""
    url = _URL.fullmatch(target)
    if not url:
        raise _bad("This is a proxy. Send it a whole http:// URL, or CONNECT for anything else.")
    path = url["path"] if url["path"].startswith("/") else f"/{url['path']}"
    return _destination(url["authority"], DEFAULT_PORTS["http"]), path


def host_header(destination: Destination) -> str:
    return str(destination).removesuffix(f":{DEFAULT_PORTS['http']}")


def _destination(authority: str, default_port: int) -> Destination:
    parts = _AUTHORITY.fullmatch(authority.lower())
    if not parts:
        raise _bad("The destination must be written as host:port.")
    port = int(parts["port"] or default_port)
    if not 0 < port <= _MAX_PORT:
        raise _bad(f"The destination needs a port from 1 to {_MAX_PORT}.")
    if parts["ipv6"]:
        return Destination(_address(parts["ipv6"]), port)

    host = parts["host"].removesuffix(".")
    labels = host.split(".")
    if len(host) > _MAX_NAME_CHARS or not all(map(_LABEL.fullmatch, labels)):
        raise _bad("A host's name can have only ASCII letters, digits, dashes and single dots.")
    return Destination(_address(host) if _NUMBER.fullmatch(labels[-1]) else host, port)


def _address(text: str) -> str:
    try:
        return plain_address(text)
    except ValueError:
        raise _bad("Write an address in the usual way, as 192.0.2.1 or [2001:db8::1].") from None


def _bad(message: str) -> RequestFailed:
    return RequestFailed(HTTPStatus.BAD_REQUEST, message)
