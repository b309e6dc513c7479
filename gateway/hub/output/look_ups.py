"""Asks a platform for what a report can do without: a name, a link, or who reads a place."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TypeVar

import structlog

from gateway.hub.context import HubContext
from gateway.model.chat import ChatError, Place
from gateway.model.turn import OriginKind, Turn, TurnKind

T = TypeVar("T")

_SECONDS = 5

log = structlog.get_logger()


async def if_it_answers(context: HubContext, look_up: Awaitable[T]) -> T | None:
    """One try, and a short wait."""
    try:
        async with context.clock.timeout(_SECONDS):
            return await look_up
    except (ChatError, TimeoutError) as error:
        log.info("look-up failed", error=repr(error))
        return None


async def name_of_person(context: HubContext, user: str, place: Place) -> str:
    """Empty if the platform does not say."""
    named = await if_it_answers(context, context.platform_of(place).who_is(user, place))
    return named.name if named else ""


async def request_of(context: HubContext, turn: Turn, stored: str) -> str:
    """What the turn asks for, as people see it. `stored` is that text, if it is known already."""
    text = stored
    if not text and turn.text and not _names_another_turn(turn):
        readable = context.platform_of(turn.place).readable(turn.text, turn.place)
        text = await if_it_answers(context, readable) or turn.text
    if turn.kind is TurnKind.COMMAND:
        return f"!{turn.command} {text}".strip()
    return text.strip() or "A request without words"


def _names_another_turn(turn: Turn) -> bool:
    """As when `Undo` is pressed, whose text is a tag."""
    return turn.kind is TurnKind.COMMAND and turn.origin.kind is OriginKind.BUTTON
