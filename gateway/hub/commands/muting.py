"""`!mute` and `!unmute`. They store nothing: `policy/listening.py` reads their answered turns."""

from __future__ import annotations

from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.model.chat import Reply


async def mute(invocation: Invocation) -> Reply:
    _require_thread(invocation)
    return Reply("Muted: in this thread I answer only mentions and commands. `!unmute` ends that.")


async def unmute(invocation: Invocation) -> Reply:
    _require_thread(invocation)
    return Reply(
        "In this thread I now answer every message that does not address someone else. "
        "`!mute` ends that."
    )


def _require_thread(invocation: Invocation) -> None:
    turn = invocation.turn
    if turn.is_in_dm:
        raise Rejected(
            f"In a DM I answer every message. `!{turn.command}` is for a thread in a channel."
        )
    if not turn.message or turn.message.is_top_level:
        raise Rejected(
            f"Send `!{turn.command}` inside a thread. In the channel itself I answer only mentions."
        )
