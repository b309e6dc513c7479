"""The card on which people decide whether a closed sandbox may connect to a host."""

from __future__ import annotations

from backends.text import paragraphs
from backends.types import PermissionOption, ToolState
from gateway.hub.output.cards import caveats
from gateway.model.actions import ALWAYS_ALLOW, Action, Verb
from gateway.model.chat import Button, Reply
from gateway.model.connections import HostGrant
from gateway.text import code, escaped, fenced, plain, visible, visible_line

_NO_COMMAND = (
    "We know of no command that the agent was running. This may come from a set-up or check "
    "command, a process in the background or the agent's own program, and in one-shot mode from "
    "any command."
)


def host_card(
    connection: ToolState,
    grant: HostGrant | None,
    requester_name: str,
    approval_id: str,
    *,
    can_always_allow: bool = True,
) -> Reply:
    """There is no grant if the host's name holds a secret, since a grant is stored as it is."""
    (destination,) = connection.paths
    host = code(visible_line(destination))
    parts = [f"**May the agent connect to {host}?** For {plain(requester_name)}"]
    if connection.detail:
        parts.append(f"**This is not a public host.** It points to {escaped(connection.detail)}.")
    if connection.command:
        parts += ["It was running:", fenced(visible(connection.command), "sh")]
        parts += caveats([connection.command])
    else:
        parts.append(_NO_COMMAND)

    def decide(choice: str) -> str:
        return Action(Verb.DECIDE, approval_id, choice).encode()

    deny = Button("Deny", decide(PermissionOption.DENY), "danger")
    if not grant:
        allow = Button("Allow", decide(PermissionOption.ALLOW))
        return Reply(paragraphs(*parts), "Part of its name is masked.", buttons=(allow, deny))

    buttons = (
        Button(
            "Allow for this conversation", decide(PermissionOption.ALLOW_CONVERSATION), "primary"
        ),
        Button("Always allow", decide(ALWAYS_ALLOW)),
        deny,
    )
    covered = grant.target if grant.names_port else f"{grant.target} on ports 80 and 443"
    footer = f"Covers all traffic to {covered}."
    if not can_always_allow:
        return Reply(paragraphs(*parts), footer, buttons=(buttons[0], deny))
    footer += " Admins can always allow it in this workspace."
    return Reply(paragraphs(*parts), footer, buttons=buttons)
