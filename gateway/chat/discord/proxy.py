"""Sends Discord's traffic through the operator's proxy. discord.py reads no variable for that."""

import copy
import os
from functools import cache

import aiohttp
import structlog
from discord.http import HTTPClient
from yarl import URL

from gateway.proxies import UnusableProxy, proxy_for

log = structlog.get_logger()


def proxy_to(address: str) -> tuple[str | None, aiohttp.BasicAuth | None]:
    """The proxy's URL and its login. They are kept apart, since aiohttp's errors quote the URL."""
    url = URL(address)
    scheme = "https" if url.scheme in ("https", "wss") else "http"
    try:
        proxy = proxy_for(os.environ, scheme, url.raw_host or "", url.port or 0)
    except UnusableProxy as error:
        _report_once(error.variable)
        proxy = None
    if not proxy:
        return None, None
    return str(proxy.with_user(None)), aiohttp.BasicAuth.from_url(proxy)


def route_sockets(http: HTTPClient) -> None:
    """discord.py has one proxy for all hosts, but NO_PROXY may list only the API or the gateway."""

    async def connect(url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        routed = copy.copy(http)
        routed.proxy, routed.proxy_auth = proxy_to(url)
        return await HTTPClient.ws_connect(routed, url, compress=compress)

    http.ws_connect = connect  # type: ignore[method-assign]


@cache
def _report_once(variable: str) -> None:
    log.warning("not an HTTP proxy, so Discord is reached directly", variable=variable)
