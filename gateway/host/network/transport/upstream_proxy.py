"""A sandbox's way through the operator's own proxy."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus

from yarl import URL

from gateway.host.network.admission import Destination
from gateway.host.network.transport.messages import Headers, RequestFailed, basic_login
from gateway.proxies import UnusableProxy, proxy_for


def upstream_proxy(environ: Mapping[str, str], scheme: str, destination: Destination) -> URL | None:
    try:
        return proxy_for(environ, scheme, destination.host, destination.port)
    except UnusableProxy as error:
        raise RequestFailed(
            HTTPStatus.BAD_GATEWAY,
            f"The daemon's {error.variable} is not an http:// or https:// URL, and a closed "
            "sandbox can use no other kind of proxy. The operator must change it, or list this "
            "host in NO_PROXY.",
        ) from None


def credentials(proxy: URL) -> Headers:
    """The header with the proxy's login, if its URL has one."""
    login = basic_login(proxy)
    return [(b"Proxy-Authorization", f"Basic {login}".encode())] if login else []


def refused_upstream(status: int, destination: Destination) -> RequestFailed:
    message = f"The machine's own proxy answered {status} when it was asked for {destination}."
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        message += " The operator must put a valid user and password in the proxy's URL."
    return RequestFailed(HTTPStatus.BAD_GATEWAY, message)
