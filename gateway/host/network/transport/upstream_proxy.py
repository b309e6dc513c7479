"""The operator's own proxy, as HTTPS_PROXY and its relatives describe it."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from http import HTTPStatus

from yarl import URL

from gateway.host.network.admission import Destination
from gateway.host.network.transport.messages import Headers, RequestFailed, basic_login

# The proxy's machine has a loopback of its own, which is not the one that is meant.
_ALWAYS_DIRECT = ("localhost", "127.0.0.0/8", "::1")


def upstream_proxy(environ: Mapping[str, str], scheme: str, destination: Destination) -> URL | None:
    """The proxy through which this machine reaches a destination, if it uses one for that."""
    exceptions = _variable(environ, "NO_PROXY").lower().replace(",", " ").split()
    if any(_covers(entry, destination) for entry in (*_ALWAYS_DIRECT, *exceptions)):
        return None
    for name in (f"{scheme.upper()}_PROXY", "ALL_PROXY"):
        if value := _variable(environ, name):
            return _proxy_url(name, value)
    return None


def credentials(proxy: URL) -> Headers:
    login = basic_login(proxy)
    return [(b"Proxy-Authorization", f"Basic {login}".encode())] if login else []


def refused_upstream(status: int, destination: Destination) -> RequestFailed:
    message = f"The machine's own proxy answered {status} when it was asked for {destination}."
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        message += " The operator must put a valid user and password in the proxy's URL."
    return RequestFailed(HTTPStatus.BAD_GATEWAY, message)


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name.lower()) or environ.get(name) or "").strip()


def _proxy_url(name: str, value: str) -> URL:
    try:
        url = URL(value if "://" in value else f"http://{value}")
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    # The value may hold a password, so it is not quoted.
    raise RequestFailed(
        HTTPStatus.BAD_GATEWAY,
        f"The daemon's {name} is not an http:// or https:// URL, and a closed sandbox can use no "
        "other kind of proxy. The operator must change it, or list this host in NO_PROXY.",
    )


def _covers(entry: str, destination: Destination) -> bool:
    """Whether an entry of NO_PROXY, which is a domain, a network or `*`, takes a destination in."""
    if entry in ("*", str(destination)):
        return True
    try:
        address = ipaddress.ip_address(destination.host)
    except ValueError:
        domain = entry.removesuffix(f":{destination.port}").lstrip("*").strip(".")
        return f".{destination.host}".endswith(f".{domain}")
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
