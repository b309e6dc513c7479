"""What a turn asks for, worded for a report."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers
from gateway.model.turn import OriginKind, Turn, TurnKind


async def request_of(context: HubContext, turn: Turn, stored: str) -> str:
    """What the turn asks for, as people see it. `stored` is that text, if it is known already."""
    text, written = stored, turn.text
    if turn.quotes:  # the alert or the background command, which tells it from others of its kind
        text, written = "", turn.quotes[0].text
    if not text and written and not _names_another_turn(turn):
        readable = context.platform_of(turn.place).readable(written, turn.place)
        text = await if_it_answers(context, readable) or written
    if turn.kind is TurnKind.COMMAND:
        return f"!{turn.command} {text}".strip()
    return text.strip() or "A request without words"


def _names_another_turn(turn: Turn) -> bool:
    """As when `Undo` is pressed, whose text is a tag."""
    return turn.kind is TurnKind.COMMAND and turn.origin.kind is OriginKind.BUTTON
