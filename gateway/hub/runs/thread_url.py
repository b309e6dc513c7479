"""The web address of the place in chat where a turn was asked for."""

from __future__ import annotations

import structlog

from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat_errors import ChatError
from gateway.model.turn import Turn

_ATTEMPTS = 3
_SECONDS = 10

log = structlog.get_logger()


async def thread_url(context: HubContext, turn: Turn) -> str:
    """Empty if there is none. Nothing depends on it, so it is not worth a long wait."""
    platform = context.platforms.get(turn.place.platform)
    if not platform:
        return ""
    try:
        async with context.clock.timeout(_SECONDS):
            return await with_retries(
                lambda: platform.link_to(turn.place, turn.reply_to),
                attempts=_ATTEMPTS,
                clock=context.clock,
            )
    except (ChatError, TimeoutError) as error:
        log.info("no link to the thread", error=repr(error))
        return ""
