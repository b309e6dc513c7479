"""From a host's name to its addresses, each in one spelling."""

from __future__ import annotations

import ipaddress
import socket


def addresses_of(name: str) -> tuple[str, ...]:
    """Asks the system's resolver, which blocks. Raises `OSError` if the name has no address."""
    found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return tuple(dict.fromkeys(plain_address(str(address[0])) for *_, address in found))


def plain_address(text: str) -> str:
    """An address in its usual spelling. Raises `ValueError` if it is none."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return str(address.ipv4_mapped)
    return str(address)
