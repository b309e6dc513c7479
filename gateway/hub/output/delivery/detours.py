"""Where a turn's posts go when their place takes none from the bot."""

from __future__ import annotations

from dataclasses import replace

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.retry import with_retries
from gateway.model.chat import Place, Reply
from gateway.model.chat_errors import ChatError, Detour, NotAllowedHere
from gateway.model.turn import OriginKind
from gateway.store import detours, turns
from gateway.store.outbox import Delivery
from gateway.text import escaped, one_line, plain

HOW_TO_LET_ME_POST = "Have the channel's admin add the bot or let it post, or ask somewhere else."

_DM_ATTEMPTS = 10  # about two minutes
_NAME_SECONDS = 5
_REASON_CHARS = 300
_HOW_TO_GO_ON = (
    "I will not remember this request when you next write here. For a conversation that goes on, "
    "write to me in a DM, or in a channel where I can use threads."
)
_ANSWER_THERE = "To answer in your own words, write where you asked."

log = structlog.get_logger()


def place_nearby(place: Place, detour: Detour, message_id: str) -> Place | None:
    """The thread under that message, or the thread's channel. None if the detour has neither."""
    if detour is Detour.THREAD and not place.thread and message_id:
        return replace(place, thread=message_id)
    if detour is Detour.CHANNEL and place.thread:
        return place.parent
    return None


async def dm_apart_from(context: HubContext, user: str, closed: Place) -> Place | None:
    """None if they can have no DM, or if that is the closed place itself."""
    platform = context.platform_of(closed)
    try:
        dm = await with_retries(
            lambda: platform.dm_with(user), attempts=_DM_ATTEMPTS, clock=context.clock
        )
    except ChatError as error:
        log.warning("no DM", user=user, error=str(error))
        return None
    return None if dm == closed else dm


async def cannot_post_in(context: HubContext, place: Place, user: str, reason: str) -> str:
    """A sentence for this person's DM."""
    return f"Cannot post {await _where(context, place, user)}: {_in_a_sentence(reason)}"


async def take_detour(context: HubContext, refused: Delivery, refusal: NotAllowedHere) -> bool:
    """False if the post has nowhere left to go. A reply tries one place nearby, and then a DM."""
    route = refused.route
    if not route or route.detour is Detour.DM:
        return False
    place = None
    if not route.detour and not refused.post.private_to:
        place = place_nearby(refused.place, refusal.detour, route.message_id)
    if place and await _answers_an_alert(context, route.turn_id):
        place = None  # at the top of the channel, another bot's watch would answer it in turn

    if place:
        detour = refusal.detour
        was_explained = await context.db.read(detours.has_led_to, route.turn_id, place)
        why = "" if was_explained else await _why_nearby(context, route.turn_id, refusal)
    else:
        detour = Detour.DM
        place = await dm_apart_from(context, route.requester, refused.place)
        if not place:
            return False
        why = await _why_by_dm(context, refused, route.requester, refusal.for_people)
    if route.takes_words:
        why = f"{why} {_ANSWER_THERE}".lstrip()

    log.info("detour", place=refused.place.key, to=place.key, reason=str(refusal))
    preface = posts.for_place(context, place, Reply(why, title=refused.post.title)) if why else []
    onward = replace(route, detour=detour, is_preface=False)
    await context.db.write(detours.take, context.owner, refused, place, onward, preface)
    return True


async def _answers_an_alert(context: HubContext, turn_id: int) -> bool:
    turn = await context.db.read(turns.get, turn_id)
    return turn is not None and turn.origin.kind is OriginKind.ALERT


async def _why_nearby(context: HubContext, turn_id: int, refusal: NotAllowedHere) -> str:
    why = f"This comes here, since {_in_a_sentence(refusal.for_people)}"
    turn = await context.db.read(turns.get, turn_id)
    if refusal.detour is Detour.CHANNEL and turn and not (turn.shares_channel or turn.command):
        return f"{why}\n\n{_HOW_TO_GO_ON}"
    return why


async def _why_by_dm(context: HubContext, refused: Delivery, user: str, reason: str) -> str:
    if refused.post.private_to:
        where = await _where(context, refused.place, user)
        return f"The answer to your command could not be shown privately {where}, so it comes here."
    cause = await cannot_post_in(context, refused.place, user, reason)
    return f"{cause} So this comes here.\n\n{HOW_TO_LET_ME_POST}"


async def _where(context: HubContext, place: Place, user: str) -> str:
    """It names the place, if the platform will."""
    try:
        async with context.clock.timeout(_NAME_SECONDS):
            view = await context.platform_of(place).view_of(place.parent, user)
    except (ChatError, TimeoutError):
        return "where you asked"
    return plain(f"in a thread of {view.name}" if place.thread else f"in {view.name}")


def _in_a_sentence(reason: str) -> str:
    return f"{escaped(one_line(reason, _REASON_CHARS).rstrip('.'))}."
