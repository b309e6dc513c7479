"""What became of a connection, and the part of that decision which needs no person."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.host.network.admission import Destination, Refusal, Resolve
from gateway.host.network.hosts.addresses import is_address, reach_of
from gateway.host.network.hosts.permits import Permits
from gateway.model.connections import HostGrant, Reach, target_of

# In place of the decider's name, for a card that was closed before anyone answered.
WITHDRAWN = "withdrawn"
_SHOWN_ADDRESSES = 4


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    by: str  # the person or the rule, for the audit
    reason: str = ""  # of a refusal, for the agent; completes "HOST was refused: "
    lookup_error: OSError | None = None

    def refusal(self, destination: Destination) -> Refusal | None:
        return None if self.allowed else Refusal(f"{destination} was refused: {self.reason}.")


@dataclass(frozen=True)
class Unpermitted:
    """Nothing allows the destination, but a person could."""

    grant: HostGrant
    points_to: str  # empty if it is public


_FORBIDDEN = Verdict(
    False,
    "forbidden address",
    "it leads to a link-local, multicast, unspecified or cloud metadata address, "
    "which nobody can allow",
)


async def look_up_and_judge(
    destination: Destination, resolve: Resolve, permits: Permits
) -> Verdict | Unpermitted:
    """Resolve the name, and judge the destination by its addresses and the permits.

    A lookup can itself carry data out, inside the name, so the caller must first decide that the
    name may be looked up.
    """
    try:
        addresses = await resolve()
    except OSError as error:
        return Verdict(False, "no address", "its name could not be looked up", error)
    if is_address(destination.host):  # behind an upstream proxy, `resolve` may give none
        addresses = tuple(dict.fromkeys((destination.host, *addresses)))
    reach = reach_of(addresses)
    if reach is None:
        return _FORBIDDEN
    if by := permits.allowing(destination, reach):
        return Verdict(True, by)

    grant = HostGrant(target_of(destination.host, destination.port), reach)
    if reach is Reach.PUBLIC:
        return Unpermitted(grant, "")
    inward = [address for address in addresses if reach_of([address]) is reach]
    return Unpermitted(grant, f"{', '.join(inward[:_SHOWN_ADDRESSES])}, {reach.in_words}")
