"""From a reply to the deliveries that the outbox stores.

Callers store these in the same transaction as whatever else they change.
"""

from __future__ import annotations

from dataclasses import replace

from backends.text import clip, well_formed
from gateway.hub.context import HubContext
from gateway.model.chat import Place, Reply
from gateway.model.runner import File
from gateway.model.turn import OriginKind, Turn
from gateway.store import headings
from gateway.store.outbox import Delivery, Route
from gateway.text import one_line

ANSWER_FILE = "answer.md"
_LONG_ANSWER_CHARS = 12_000
_ANSWER_FILE_CHARS = 1_000_000  # it waits in the database, so a longer one loses its middle
_OPENING_CHARS = 1_800
_TITLE_CHARS = 80


def for_answer(context: HubContext, turn: Turn, reply: Reply) -> list[Delivery]:
    """A turn's one answer, which notifies its requester."""
    # Masked before it is shortened, since the whole text then goes into a file.
    reply = replace(reply, text=context.masker.mask(reply.text))
    reply = _within_length(context, turn.place, reply)
    reply = replace(_to_requester(turn, reply), reply_to=turn.reply_to)
    if turn.origin.kind is OriginKind.ALERT:  # its requester did not ask for it
        reply = replace(reply, notify="")
    return _for_turn(context, turn, reply)


def for_card(context: HubContext, turn: Turn, card: Reply) -> list[Delivery]:
    """A card is never shortened: an approver must see all of it."""
    return _for_turn(context, turn, _to_requester(turn, card))


def for_notice(context: HubContext, turn: Turn, text: str) -> list[Delivery]:
    """Something that the thread should know before the answer comes. It notifies nobody."""
    reply = Reply(text, title=thread_title(turn))
    return _for_turn(context, turn, _within_length(context, turn.place, reply))


def for_place(
    context: HubContext, place: Place, reply: Reply, queue_key: str | None = None
) -> list[Delivery]:
    """Masked, and split to fit the platform. They join the place's own queue by default."""
    mask = context.masker.mask
    reply = replace(reply, text=mask(well_formed(reply.text)), title=mask(reply.title))
    posts = context.platform_of(place).split(reply)
    return [Delivery(queue_key or place.key, place, post) for post in posts]


def thread_title(turn: Turn) -> str:
    if turn.origin.kind is OriginKind.ALERT and turn.quotes:  # all alerts have the same text
        return one_line(turn.quotes[0].text, _TITLE_CHARS)
    if not turn.command:
        return one_line(turn.text, _TITLE_CHARS)
    is_pressed = turn.origin.kind is OriginKind.BUTTON  # its text is then another turn's tag
    return one_line(f"!{turn.command} {'' if is_pressed else turn.text}", _TITLE_CHARS)


def _for_turn(context: HubContext, turn: Turn, reply: Reply) -> list[Delivery]:
    """These take a detour if the turn's place takes no posts."""
    if turn.origin.kind is OriginKind.MESSAGE and turn.message and turn.message.is_private:
        reply = replace(reply, private_to=turn.message.id)
    route = Route(
        turn_id=turn.id,
        requester=turn.requester,
        message_id=turn.reply_to,
        takes_words=reply.takes_words,
    )
    queue_key = headings.queue_key_for(turn) if turn.heading else None
    return [replace(each, route=route) for each in for_place(context, turn.place, reply, queue_key)]


def _to_requester(turn: Turn, reply: Reply) -> Reply:
    return replace(reply, notify=turn.requester, title=thread_title(turn))


def _within_length(context: HubContext, place: Place, reply: Reply) -> Reply:
    """A very long text becomes its opening and a file."""
    if len(reply.text) <= _LONG_ANSWER_CHARS or not context.platform_of(place).limits_length:
        return reply
    content = clip(reply.text, _ANSWER_FILE_CHARS).encode(errors="replace")
    whole = File(ANSWER_FILE, content, "text/markdown")
    footer = f"Continues in {ANSWER_FILE}"
    if reply.footer:
        footer += f" · {reply.footer}"
    return replace(reply, text=_opening(reply.text), footer=footer, files=(whole, *reply.files))


def _opening(text: str) -> str:
    """Cut at the end of a paragraph, a line or a word, unless that loses half of it."""
    opening = text[:_OPENING_CHARS]
    for separator in ("\n\n", "\n", " "):
        end = opening.rfind(separator)
        if end > _OPENING_CHARS // 2:
            return opening[:end]
    return opening
