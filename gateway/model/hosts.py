"""Names the hosts that a closed sandbox may reach, as in NETWORK_ALLOW."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from typing import Self

_FORMS = "Write host, host:port, *.suffix or *."
_MAX_NAME_LENGTH = 253
_MAX_PORT = 65_535

_HOST_AND_PORT = re.compile(r"(?P<host>\[[^][]*\]|[^][:]*)(?::(?P<port>[^:]*))?")
_URL = re.compile(r"(?:[\w+.-]*://)?(?:[^/]*@)?(?P<host_and_port>[^/?#]*).*", re.DOTALL)
_ADDRESS_RANGE = re.compile(r"(?:[\d.]+|\[?[\da-fA-F]*:[\da-fA-F:]*\]?)/\d+")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
# Resolvers read such a name as an address: 127.1 and 0x7f000001 both mean 127.0.0.1.
_ENDS_IN_NUMBER = re.compile(r"(?:.*\.)?(?:\d+|0x[\da-f]*)")


@dataclass(frozen=True)
class HostPattern:
    """One host, the hosts below a suffix, or every host. Make one with `parse`."""

    # `*`, `*.suffix`, a name in lower-case ASCII with no final dot, or an address with no brackets
    host: str
    port: int | None = None  # None: every port

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` with the cause and the fix."""
        text = text.strip()
        if _ADDRESS_RANGE.fullmatch(text):
            raise ValueError(f"{text!r} is a range of addresses. List each address.")
        if re.search(r"[/@]", text):
            raise ValueError(_advice_for_url(text))
        parts = _HOST_AND_PORT.fullmatch(text)
        if not parts:
            raise ValueError(
                f"{text!r} is not a host. {_FORMS} An IPv6 address goes in brackets: [::1]:8080."
            )
        try:
            return cls(_read_host_or_wildcard(parts["host"]), _read_port(parts["port"]))
        except ValueError as error:
            raise ValueError(f"{text!r} {error}") from None

    @property
    def is_exact(self) -> bool:
        """Whether it names one host, on one port or on all."""
        return not self.host.startswith("*")

    def matches(self, host: str, port: int) -> bool:
        """`*.example.com` covers the names below example.com, at any depth, but not itself."""
        if self.port not in (None, port):
            return False
        if self.host == "*":
            return True
        try:
            host = _read_host(host)
        except ValueError:
            return False
        if self.is_exact:
            return host == self.host
        return host.endswith(self.host.removeprefix("*"))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"


def _advice_for_url(text: str) -> str:
    """Quotes only the host, since the rest of a URL can hold a password or a token."""
    url = _URL.fullmatch(text)
    assert url, "every part of the expression is optional"
    try:
        meant = HostPattern.parse(url["host_and_port"])
    except ValueError:
        return f"a URL or a path is not a host. {_FORMS}"
    return f"a URL is not a host. Write {meant}, with no scheme, user or path."


def _read_port(text: str | None) -> int | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 1 <= int(text) <= _MAX_PORT:
        raise ValueError(f"has no valid port. Give one from 1 to {_MAX_PORT}, or none for all.")
    return int(text)


def _read_host_or_wildcard(text: str) -> str:
    if text == "*":
        return text
    if "*" in text.removeprefix("*."):
        raise ValueError("has a * in the wrong place. It stands alone, or first: *.example.com.")
    if text.startswith("."):
        raise ValueError(f"starts with a dot. For the hosts below a name, write *{text}.")
    if not text.startswith("*."):
        return _read_host(text)
    suffix = _read_name(text.removeprefix("*."))
    if _ENDS_IN_NUMBER.fullmatch(suffix):
        raise ValueError("is a range of addresses. List each address.")
    return f"*.{suffix}"


def _read_host(text: str) -> str:
    if text.startswith("[") or ":" in text:
        return _read_ipv6_address(text.removeprefix("[").removesuffix("]"))
    name = _read_name(text)
    if not _ENDS_IN_NUMBER.fullmatch(name):
        return name
    try:
        return str(ipaddress.IPv4Address(name))
    except ValueError:
        raise ValueError("is not an address. Write four numbers, as in 192.0.2.7.") from None


def _read_ipv6_address(text: str) -> str:
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        raise ValueError(f"has brackets, but no IPv6 address in them. {_FORMS}") from None
    if address.scope_id:
        raise ValueError("names a network interface. Leave out the % and what follows it.")
    return str(address)


def _read_name(text: str) -> str:
    name = (text if text.isascii() else _in_ascii(text)).lower().removesuffix(".")
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(f"is not a host. {_FORMS}")
    return name


def _in_ascii(name: str) -> str:
    """An international name as it travels, or an empty text if it has no such form."""
    from yarl import URL  # slow to import, and few names need it

    try:
        return URL.build(scheme="https", host=name).raw_host or ""
    except ValueError:
        return ""
