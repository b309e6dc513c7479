"""What lets a connection through without a card: the operator's list, and people's grants."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import structlog

from gateway.host.network.admission import Destination
from gateway.model.connections import HostGrant, Reach, target_of
from gateway.model.hosts import HostPattern

log = structlog.get_logger()


class Permits:
    def __init__(self, listed: Sequence[str]) -> None:
        # Each value says what allows it, for the audit.
        self._patterns = {HostPattern.parse(text): f"NETWORK_ALLOW {text}" for text in listed}
        self._grants: dict[HostGrant, str] = {}

    def add_needs_of_agent(self, patterns: Sequence[str]) -> None:
        """Safe in any thread, since `allowing` works on a copy."""
        for text in patterns:
            try:
                self._patterns.setdefault(HostPattern.parse(text), "the agent's model or login")
            except ValueError as error:
                log.warning("a host that the agent needs cannot be allowed", error=str(error))

    def use_grants(self, grants: Sequence[str], always_allowed: Sequence[str]) -> None:
        """They replace all earlier grants, since people may have taken some back."""
        self._grants = dict.fromkeys(host_grants(grants), "allowed for this conversation")
        self._grants |= dict.fromkeys(host_grants(always_allowed), "always allowed")

    def add_grant(self, grant: HostGrant, by: str) -> None:
        self._grants[grant] = by

    def allowing(self, destination: Destination, reach: Reach) -> str:
        """The rule or person that allows the destination at this reach. Empty if none does."""
        for pattern, by in self._patterns.copy().items():
            covers_reach = pattern.is_exact or reach is Reach.PUBLIC
            if covers_reach and pattern.matches(destination.host, destination.port):
                return by
        target = target_of(destination.host, destination.port)
        for grant, by in self._grants.items():
            if grant.target == target and grant.reach >= reach:
                return by
        return ""


def host_grants(grants: Iterable[str]) -> list[HostGrant]:
    """Picks the grants about hosts out of a list that has other kinds too."""
    return [grant for text in grants if (grant := HostGrant.parse(text))]
