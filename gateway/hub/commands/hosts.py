"""`!hosts`: the hosts that a closed sandbox reaches here without a card."""

from __future__ import annotations

from backends.text import paragraphs
from gateway.clock import as_datetime
from gateway.hub.arguments import words
from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.hub.runs.grants import workspace_of
from gateway.model.chat import Reply
from gateway.model.connections import target_of
from gateway.model.hosts import HostPattern
from gateway.store import allowed_hosts
from gateway.store.allowed_hosts import AllowedHost
from gateway.text import code, one_line, plain

_USAGE = "Write `!hosts` to list them, or `!hosts remove HOST`."
_NONE_ALLOWED = (
    "No admin has allowed a host here. A host is a server that an agent connects to, and an admin "
    "can press `Always allow` when an agent asks for one."
)


async def hosts(invocation: Invocation) -> Reply:
    match words(await invocation.readable_argument()):
        case []:
            return await _list(invocation)
        case [verb, host, *_] if verb.lower() == "remove":  # chat may add a link after the host
            return await _remove(invocation, host)
    raise Rejected(_USAGE)


async def _list(invocation: Invocation) -> Reply:
    workspace = workspace_of(invocation.settings, invocation.turn)
    allowed = await invocation.db.read(allowed_hosts.in_workspace, workspace)
    if allowed:
        parts = [
            "**Always allowed here**",
            "\n".join(map(_line, allowed)),
            "An admin can remove one with `!hosts remove HOST`.",
        ]
    else:
        parts = [_NONE_ALLOWED]
    if listed := invocation.settings.network_allow:
        parts.append(f"The operator lists {', '.join(map(code, listed))} in `NETWORK_ALLOW`.")
    if (repository := invocation.policy.repository) and repository.network_allow:
        own = ", ".join(map(code, repository.network_allow))
        parts.append(f"The repository {code(repository.name)} lists {own} in its `network_allow`.")
    return Reply(paragraphs(*parts))


def _line(host: AllowedHost) -> str:
    what = f"{code(host.grant.target)} {host.grant.reach.in_words}".rstrip()
    day = as_datetime(host.granted_at).date()
    return f"- {what}, by {plain(host.granted_by_name)} on {day}"


async def _remove(invocation: Invocation, typed: str) -> Reply:
    await invocation.require_admin("remove a host")
    target = _as_target(typed)
    workspace = workspace_of(invocation.settings, invocation.turn)
    if not await invocation.db.write(allowed_hosts.remove, workspace, target):
        raise Rejected(
            f"No admin has allowed {code(target)} here. `!hosts` lists those that can be removed."
        )
    return Reply(
        f"Removed {code(target)}, from each conversation's next turn. "
        "One in which it was allowed separately keeps it until `!new`."
    )


def _as_target(typed: str) -> str:
    """Chat services turn a host's name into a link, so a scheme may have been added."""
    host = typed.rpartition("://")[2].rstrip("/")
    try:
        pattern = HostPattern.parse(host)
    except ValueError:
        raise Rejected(f"{code(one_line(typed, 80))} is not a host. {_USAGE}") from None
    return target_of(pattern.host, pattern.port or 443)
