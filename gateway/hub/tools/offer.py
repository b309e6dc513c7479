"""Which tools a turn gets from us."""

from __future__ import annotations

from gateway.hub.tools.chat_tool import ChatTool
from gateway.hub.tools.read_chat import READ_CHAT
from gateway.hub.tools.schedule import SCHEDULE
from gateway.model.runner import ToolOffer
from gateway.model.turn import OriginKind, Turn, TurnKind
from gateway.settings import Settings


def tool_offer(settings: Settings, turn: Turn) -> ToolOffer:
    only = None
    if turn.origin.kind is OriginKind.ALERT:
        watch = settings.watches().get(turn.place.channel)
        only = watch.tools if watch else ()
    return ToolOffer(
        servers=settings.policy_of(turn).servers,
        chat_tools=tuple(each.tool.listing for each in chat_tools_of(turn)),
        only=only,
    )


def chat_tools_of(turn: Turn) -> tuple[ChatTool, ...]:
    """Most turns get the same tools, since a change of tools restarts a conversation's agent."""
    if turn.is_in_terminal:
        return ()
    if turn.kind is TurnKind.MEND:  # its text comes from the forge, and its work is pushed there
        return ()
    if turn.origin.kind is OriginKind.ALERT:
        return (READ_CHAT,)
    return (READ_CHAT, SCHEDULE)
