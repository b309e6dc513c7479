"""Whether an address is public, private, on this machine, or one that nothing may connect to."""

from __future__ import annotations

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from gateway.model.connections import Reach

# Where clouds hand out a machine's credentials, besides the link-local 169.254.169.254.
_METADATA = frozenset(
    map(
        ip_address,
        [
            "100.100.100.200",  # Alibaba
            "168.63.129.16",  # Azure
            "192.0.0.192",  # Oracle
            "fd00:ec2::23",  # AWS, for pods
            "fd00:ec2::254",  # AWS
            "fd20:ce::254",  # Google
            "fd00:c1::a9fe:a9fe",  # Oracle
            "fd00:a9fe:a9fe::1",  # Akamai
            "fd00:42::42",  # Scaleway
        ],
    )
)
_THIS_NETWORK = ip_network("0.0.0.0/8")
_BROADCAST = ip_address("255.255.255.255")
# The IPv6 addresses whose last 32 bits are an IPv4 address.
_ENDING_IN_IPV4 = (
    ip_network("::ffff:0:0/96"),  # mapped
    ip_network("::ffff:0:0:0/96"),  # translated
    ip_network("::/96"),  # compatible
    ip_network("64:ff9b::/96"),  # NAT64
)
_LOCAL_NAT64 = ip_network("64:ff9b:1::/48")


def reach_of(addresses: Iterable[str]) -> Reach | None:
    """The least public `Reach` among the addresses. None if any of them is forbidden."""
    furthest = Reach.PUBLIC
    for address in addresses:
        reach = _reach_of_one(address)
        if reach is None:
            return None
        furthest = max(furthest, reach)
    return furthest


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _reach_of_one(text: str) -> Reach | None:
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        if address in _LOCAL_NAT64:
            # Its network chooses where the IPv4 address stands. Last is usual, but not certain.
            inner = _reach_of_plain(IPv4Address(address.packed[-4:]))
            return None if inner is None else max(inner, Reach.PRIVATE)
        address = _ipv4_inside(address) or address
    return _reach_of_plain(address)


def _reach_of_plain(address: IPv4Address | IPv6Address) -> Reach | None:
    if address.is_link_local or address.is_unspecified or address.is_multicast:
        return None
    if address in _METADATA or address in _THIS_NETWORK or address == _BROADCAST:
        return None
    if address.is_loopback:
        return Reach.LOOPBACK
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    return Reach.PUBLIC if address.is_global and not is_site_local else Reach.PRIVATE


def _ipv4_inside(address: IPv6Address) -> IPv4Address | None:
    if address.is_loopback or address.is_unspecified:
        return None
    if any(address in network for network in _ENDING_IN_IPV4):
        return IPv4Address(address.packed[-4:])
    if address.teredo:
        _, client = address.teredo
        return client
    return address.sixtofour
