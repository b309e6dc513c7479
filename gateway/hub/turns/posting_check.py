"""Keeps an agent from working for a place where its answer cannot be posted."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.delivery import detours
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import Place, Reply
from gateway.model.chat_errors import ChatError, NotAllowedHere
from gateway.model.turn import Priority, Turn, TurnResult
from gateway.store import runs
from gateway.store.runs import Ending

_CHECK_SECONDS = 5


async def close_if_unanswerable(context: HubContext, closer: TurnCloser, turn: Turn) -> bool:
    """End the turn, and tell its requester by DM. An instant or a resumed turn always goes on."""
    if turn.priority is Priority.INSTANT or turn.run_id:
        return False
    refusal = await _refusal_of(context, turn.place)
    if not refusal:
        return False
    nearby = detours.place_nearby(turn.place, refusal.detour, turn.reply_to)
    if nearby and not await _refusal_of(context, nearby):
        return False

    cause = await detours.cannot_post_in(context, turn.place, turn.requester, refusal.for_people)
    text = f"**Not started.** {cause}\n\n{detours.HOW_TO_LET_ME_POST}"
    dm = await detours.dm_apart_from(context, turn.requester, turn.place)
    # Without a DM the post is refused in its turn, and so is kept for the operator.
    reply = posts.for_place(context, dm or turn.place, Reply(text, notify=turn.requester))
    ending = Ending(result=TurnResult.ERROR, posts=reply)
    await closer.close_with(lambda db: runs.close(db, turn, ending), turn, TurnResult.ERROR)
    return True


async def _refusal_of(context: HubContext, place: Place) -> NotAllowedHere | None:
    """If the platform cannot say, the post itself will find out."""
    try:
        async with context.clock.timeout(_CHECK_SECONDS):
            await context.platform_of(place).check_posting(place)
    except NotAllowedHere as refusal:
        return refusal
    except (ChatError, TimeoutError):
        pass
    return None
