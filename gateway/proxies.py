"""The operator's own proxy, as HTTPS_PROXY and its relatives describe it."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping

from yarl import URL

# Through a proxy, these would reach the proxy's own machine.
_ALWAYS_DIRECT = ("localhost", "127.0.0.0/8", "::1")


class UnusableProxy(Exception):
    """Its value may hold a password, so only the variable's name is kept."""

    def __init__(self, variable: str) -> None:
        super().__init__(variable)
        self.variable = variable


def proxy_for(environ: Mapping[str, str], scheme: str, host: str, port: int) -> URL | None:
    """The proxy through which this machine reaches a host, if it uses one for that."""
    exceptions = _variable(environ, "NO_PROXY").lower().replace(",", " ").split()
    if any(_covers(entry, host, port) for entry in (*_ALWAYS_DIRECT, *exceptions)):
        return None
    for name in (f"{scheme.upper()}_PROXY", "ALL_PROXY"):
        if value := _variable(environ, name):
            return _proxy_url(name, value)
    return None


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name.lower()) or environ.get(name) or "").strip()


def _proxy_url(name: str, value: str) -> URL:
    try:
        url = URL(value if "://" in value else f"http://{value}")
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise UnusableProxy(name)


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY, which is a domain, a network or `*`, matches this host."""
    if entry in ("*", f"{host}:{port}", f"[{host}]:{port}"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removesuffix(f":{port}").lstrip("*").strip(".")
        return f".{host}".endswith(f".{domain}")
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
