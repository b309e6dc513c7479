"""A conversation's one way out of its closed sandbox: its line to the proxy, and its hosts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backends.sandbox import Needs
from gateway.host.network.hosts.conversation_hosts import ConversationHosts
from gateway.model.hosts import HostPattern

if TYPE_CHECKING:
    from gateway.host.network.transport.switchboard import Bridge, Switchboard

# Inside, these names lead to the sandbox's own loopback, and programs do not send them to a proxy.
_LOOPBACK_NAMES = ("localhost", "127.0.0.1")


class Outlet:
    def __init__(self, switchboard: Switchboard, listed: Sequence[str]) -> None:
        """`listed` is NETWORK_ALLOW, with the repository's `network_allow`."""
        self.listed = tuple(listed)
        self.hosts = ConversationHosts(listed)
        self.runs = 0  # how many are using it just now
        self._line = switchboard.line(self.hosts)
        patterns = [HostPattern.parse(text) for text in listed]
        self._listed_ports = [
            pattern.port for pattern in patterns if pattern.port and pattern.host in _LOOPBACK_NAMES
        ]

    @property
    def is_in_use(self) -> bool:
        return self.runs > 0 or self._line.is_in_use or self.hosts.has_unstored_records

    def bridge(self, argv: Sequence[str], needs: Needs) -> Bridge:
        self.hosts.allow_unasked(needs.hosts)
        ports = sorted({*self._listed_ports, *needs.ports})
        return self._line.bridge(argv, routes=needs.routes, ports=ports)

    def close(self) -> None:
        self._line.close()
