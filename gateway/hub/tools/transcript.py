"""Sets out an excerpt of chat for an agent: who wrote what, and when."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.hub.context import HubContext
from gateway.hub.look_ups import LookUps, Patience
from gateway.hub.tools.moments import Moments
from gateway.model.chat import Message, Person, Place
from gateway.model.excerpt import Excerpt
from gateway.model.quotation import marked_lines, quote_entry
from gateway.model.runner import Quote

MAX_CHARS = 24_000  # once its lines are marked; a tool's result may have 30,000
_MOST_PEOPLE = 50  # who are looked up
_MOST_LINES = 400  # of one message, since each line gains its marks
_BETWEEN_TEXTS = "\0"


@dataclass(frozen=True)
class Transcript:
    text: str
    count: int  # of its messages
    omits_before: int | None  # the time from which on it is whole, if earlier messages are left out


async def transcript_of(
    context: HubContext, place: Place, excerpt: Excerpt, moments: Moments
) -> Transcript:
    """As many of the latest messages as fit, and always a thread's first."""
    messages = excerpt.messages
    look_ups = LookUps(context.clock, Patience.BRIEF)
    people = await _people_in(context, look_ups, place, messages)
    texts = await _readable(context, look_ups, place, [_text_of(each) for each in messages])
    entries = [
        _entry(message, context.masker.mask(text), people, excerpt, moments)
        for message, text in zip(messages, texts, strict=True)
    ]

    start = 1 if messages and messages[0].id == place.thread else 0
    room = MAX_CHARS - sum(map(_size, entries[:start]))
    oldest = len(entries)
    while oldest > start and _size(entries[oldest - 1]) <= room:
        oldest -= 1
        room -= _size(entries[oldest])

    kept = entries[:start] + entries[oldest:]
    is_cut = oldest < len(entries) and (oldest > start or excerpt.omits_earlier)
    return Transcript("\n".join(kept), len(kept), messages[oldest].at if is_cut else None)


def _text_of(message: Message) -> str:
    files = [f"[file: {file.name}]" for file in message.files if not file.is_quoted]
    quoted = f"[replies to or forwards] {message.quoted}" if message.quoted else ""
    return "\n".join(filter(None, [message.text, *files, quoted]))


def _entry(
    message: Message, text: str, people: dict[str, Person], excerpt: Excerpt, moments: Moments
) -> str:
    """What we say of a message stands before its author's name, where no text of theirs can."""
    notes = [moments.shown(message.at)]
    if message.bot_name:
        author = Person(message.author, message.bot_name)
        notes.append("by you" if message.own else "by a bot")
    else:
        author = people.get(message.author) or Person.unknown(message.author)
    if message.mentions_bot:
        notes.append("to you")
    if any((people.get(each) or Person.unknown(each)).is_guest for each in message.quoted_authors):
        notes.append("quotes a guest")
    if message.id in excerpt.with_replies:
        notes.append(f"thread {message.id}")
    return f"[{', '.join(notes)}] {quote_entry(Quote(author.name, _cut(text), author.is_guest))}"


def _cut(text: str) -> str:
    lines = text.splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"[{len(lines) - _MOST_LINES} more lines are left out]"]
    return "\n".join(lines)


def _size(entry: str) -> int:
    return sum(len(line) + 1 for line in marked_lines(entry))


async def _people_in(
    context: HubContext, look_ups: LookUps, place: Place, messages: Sequence[Message]
) -> dict[str, Person]:
    """By id. Those who wrote last come first, if there are too many."""
    users = []
    for message in reversed(messages):
        users += [] if message.bot_name else [message.author]
        users += message.quoted_authors
    platform = context.platform_of(place)
    wanted = list(dict.fromkeys(users))[:_MOST_PEOPLE]
    return await look_ups.each(wanted, lambda user: platform.person(user, place))


async def _readable(
    context: HubContext, look_ups: LookUps, place: Place, texts: list[str]
) -> list[str]:
    """They are decoded as one text, since a platform limits its look-ups for each text."""
    joined = _BETWEEN_TEXTS.join(text.replace(_BETWEEN_TEXTS, "") for text in texts)
    decoded = await look_ups.one(context.platform_of(place).readable(joined, place))
    parts = (decoded or joined).split(_BETWEEN_TEXTS)
    return parts if len(parts) == len(texts) else texts
