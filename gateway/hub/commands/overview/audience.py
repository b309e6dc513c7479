"""Who reads the answer to a command."""

from __future__ import annotations

from gateway.hub.commands.invocation import Invocation
from gateway.hub.policy.audience import Audience, audience_in


async def audience_of(invocation: Invocation) -> Audience:
    tools, turn = invocation.tools, invocation.turn
    is_answered_privately = turn.message is not None and turn.message.is_answered_privately
    is_private = is_answered_privately or invocation.is_at_the_machine
    return await audience_in(
        tools.context, tools.rights, turn.place, invocation.person, is_private=is_private
    )
