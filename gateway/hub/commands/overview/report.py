"""Chooses the rows of an overview, and puts them under their headings."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from enum import Enum

from backends.text import paragraphs
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.overview.audience import Audience, Channel, audience_of
from gateway.hub.commands.overview.rows import row
from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.model.chat import ChatError, Person, Place, Reply
from gateway.store import overview
from gateway.store.overview import Item, Stage

_MOST_CHANNELS = 30  # that are looked up
_ROWS_FOR_ASKER = 8
_ROWS = 4  # under each other heading

_NOTHING = "Nothing is running, waiting or unmerged."
_NOTHING_HERE = "Nothing that can be shown here is running, waiting or unmerged."
_DM_SHOWS_MORE = "This is what everyone here may see. In a DM with me, `!status all` shows more."
_UNKNOWN_PERSON = "I could not check who you are just now. Try again in a moment."


class _Section(Enum):
    ASKER = "Waiting for you"
    OTHERS = "Waiting for someone else"
    UNDER_WAY = "Running or queued"
    UNMERGED = "Finished, not merged"


_FOR_A_PERSON = (Stage.APPROVAL, Stage.QUESTION, Stage.BUDGET, Stage.CONTINUE, Stage.TERMINAL)
_FINISHED = (Stage.PULL_REQUEST, Stage.CHANGES)


async def status_all(invocation: Invocation) -> Reply:
    context, rights = invocation.tools.context, invocation.tools.rights
    place, asker = invocation.turn.place, invocation.person
    audience = await audience_of(invocation)
    return Reply(await _report(context, rights, audience, asker, place.platform))


async def private_page(context: HubContext, rights: Rights, user: str, dm: Place) -> str:
    try:
        asker = await rights.person(user, dm, attempts=1)
    except ChatError:
        return _UNKNOWN_PERSON
    served = context.settings.allowed_channels  # the DM need not be among them
    if not rights.may_use(asker, Place(dm.platform, min(served, default=dm.channel))):
        return (
            "You are not allowed to use this bot. To get access, ask its operator to add "
            f"`{user}` to `ALLOWED_USERS`."
        )
    audience = Audience(context, rights, asker, shared=None)
    return await _report(context, rights, audience, asker, dm.platform)


async def _report(
    context: HubContext, rights: Rights, audience: Audience, asker: Person, platform: str
) -> str:
    stored = await context.db.read(overview.items, platform, context.owner)
    items = [item for item in stored if audience.could_see(item.turn.place)]
    items.sort(key=lambda item: item.stage.value)
    channels = await _look_at_channels(audience, items, asker)

    sections: dict[_Section, list[tuple[Item, Channel]]] = {section: [] for section in _Section}
    unchecked = 0
    for item in items:
        channel = channels.get(item.turn.place.parent)
        if not channel:
            unchecked += 1
        elif audience.may_see(item.turn, channel):
            sections[_section_of(item, channel.asker, rights)].append((item, channel))

    parts = await asyncio.gather(
        *(_section_text(context, rights, audience, *section) for section in sections.items())
    )
    text = paragraphs(*parts)
    if unchecked:
        text = paragraphs(text, f"Left out: {unchecked} in channels that I could not check.")
    if audience.is_asker_alone:
        return text or _NOTHING
    return paragraphs(text or _NOTHING_HERE, _DM_SHOWS_MORE)


async def _look_at_channels(
    audience: Audience, items: Sequence[Item], asker: Person
) -> dict[Place, Channel | None]:
    """If there are too many, those of the asker's own requests come first."""
    own_first = sorted(items, key=lambda item: item.turn.requester != asker.id)
    places = list(dict.fromkeys(item.turn.place.parent for item in own_first))[:_MOST_CHANNELS]
    return dict(zip(places, await asyncio.gather(*map(audience.look_at, places)), strict=True))


def _section_of(item: Item, asker: Person, rights: Rights) -> _Section:
    if item.stage in _FINISHED:
        return _Section.UNMERGED
    if item.stage not in _FOR_A_PERSON:
        return _Section.UNDER_WAY
    return _Section.ASKER if _waits_for(item, asker, rights) else _Section.OTHERS


def _waits_for(item: Item, person: Person, rights: Rights) -> bool:
    match item.stage:
        case Stage.APPROVAL:
            return not rights.why_not_approve(person, item.turn)
        case Stage.BUDGET:
            return rights.is_admin(person, item.turn.place)
        case Stage.TERMINAL:
            return item.held_by == person.name
    return item.turn.requester == person.id


async def _section_text(
    context: HubContext,
    rights: Rights,
    audience: Audience,
    section: _Section,
    entries: Sequence[tuple[Item, Channel]],
) -> str:
    async def row_if_visible(item: Item, channel: Channel) -> str:
        if not await audience.may_see_thread(item.turn.place):
            return ""
        return await row(context, rights, item, channel, is_for_asker=section is _Section.ASKER)

    most = _ROWS_FOR_ASKER if section is _Section.ASKER else _ROWS
    found = await asyncio.gather(*(row_if_visible(*entry) for entry in entries[:most]))
    lines = [f"- {text}" for text in found if text]
    if len(entries) > most:
        lines.append(f"- and {len(entries) - most} more")
    return "\n".join([f"**{section.value}**", *lines]) if lines else ""
