"""The card on which people decide whether a closed sandbox may connect to a host."""

from __future__ import annotations

import re

from backends.text import paragraphs
from backends.types import PermissionOption, ToolState
from gateway.hub.output.cards.card_parts import (
    as_name,
    caveats,
    decision,
    deny_button,
    heading,
    meanings_of_markers,
)
from gateway.model.actions import ALWAYS_ALLOW
from gateway.model.chat import Button, Reply
from gateway.model.connections import HostGrant
from gateway.text import escaped, fenced, visible

_NO_COMMAND = (
    "No command of the agent is known to be running. This may come from a process in the "
    "background, or from the agent itself."
)
_ADDRESS = re.compile(r"https?://\S+")


def host_card(
    connection: ToolState,
    grant: HostGrant | None,
    requester_name: str,
    approval_id: str,
    *,
    can_always_allow: bool = True,
    project: str = "",
    asker: str = "",
) -> Reply:
    """There is no grant if the host's name holds a secret, since a grant is stored as it is.

    `project` and `asker` are those of the `ApprovalRequest`.
    """
    (destination,) = connection.paths
    question = f"May {asker or 'the agent'} connect to {as_name(destination)}"
    parts = [heading(question, requester_name, project)]
    if connection.detail:
        parts.append(f"**This is not a public host.** It points to {escaped(connection.detail)}.")
    parts += _cause(connection.command)

    deny = deny_button(approval_id)
    if not grant:
        allow = Button("Allow", decision(approval_id, PermissionOption.ALLOW))
        return Reply(paragraphs(*parts), "Part of its name is masked.", buttons=(allow, deny))

    for_conversation = decision(approval_id, PermissionOption.ALLOW_CONVERSATION)
    buttons = [Button("Allow for this conversation", for_conversation, "primary")]
    covered = grant.target if grant.names_port else f"{grant.target} on ports 80 and 443"
    footer = f"Covers all traffic to {covered}."
    if can_always_allow:
        buttons.append(Button("Always allow", decision(approval_id, ALWAYS_ALLOW)))
        footer += " Admins can always allow it in this workspace."
    return Reply(paragraphs(*parts), footer, buttons=(*buttons, deny))


def _cause(command: str) -> list[str]:
    if not command:
        return [_NO_COMMAND]
    if _ADDRESS.fullmatch(command):
        return ["It wants to fetch:", fenced(visible(command)), *caveats([command])]
    shown = fenced(visible(command), "sh")
    return ["It was running:", shown, meanings_of_markers(command), *caveats([command])]
