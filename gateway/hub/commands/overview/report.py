"""Chooses the rows of an overview, and puts them under their headings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from backends.text import paragraphs
from gateway.hub.commands.invocation import CommandTools, Invocation
from gateway.hub.commands.overview.rows import Rows
from gateway.hub.concurrency import all_of
from gateway.hub.policy.audience import Audience, Channel
from gateway.hub.policy.rights import not_a_user
from gateway.model.chat import Person, Place, Reply
from gateway.model.chat_errors import ChatError
from gateway.store import overview
from gateway.store.card_posts import Posted
from gateway.store.overview import Item, Stage

_MOST_CHANNELS = 30  # that are looked up
_ROWS_FOR_ASKER = 20
_ROWS = 4  # under each other heading

_NOTHING = "Nothing is running, waiting or unmerged."
_NOTHING_HERE = "Nothing that can be shown here is running, waiting or unmerged."
_DM_SHOWS_MORE = "This is what everyone here may see. In a DM with me, `!status all` shows more."
_UNKNOWN_PERSON = "I could not check who you are just now. Try again in a moment."

_FOR_A_PERSON = (Stage.APPROVAL, Stage.QUESTION, Stage.BUDGET, Stage.CONTINUE, Stage.TERMINAL)
_FINISHED = (Stage.PULL_REQUEST, Stage.CHANGES)


class _Section(Enum):
    ASKER = "Waiting for you"
    OTHERS = "Waiting for someone else"
    UNDER_WAY = "Running or queued"
    UNMERGED = "Finished, not merged"


@dataclass(frozen=True, eq=False)
class _Entry:
    item: Item
    channel: Channel | None  # None if the platform did not answer
    shows_request: bool = True  # or else only its card, to an approver


async def status_all(invocation: Invocation) -> Reply:
    tools = invocation.tools
    report = _Report(tools, await invocation.audience(), invocation.person)
    place = invocation.turn.place
    if not tools.rights.may_use(invocation.person, place):  # let in as an approver
        return Reply(await report.cards_only(place.platform))
    return Reply(await report.text(place.platform))


async def private_page(tools: CommandTools, user: str, dm: Place) -> str:
    """The overview for a page that only this person sees, such as Slack's Home tab."""
    context, rights = tools.context, tools.rights
    try:
        asker = await rights.person(user, dm, attempts=1)
    except ChatError:
        return _UNKNOWN_PERSON
    served = context.settings.allowed_channels  # the DM need not be among them
    report = _Report(tools, Audience(context, rights, asker, shared=None), asker)
    if not rights.may_use(asker, Place(dm.platform, min(served, default=dm.channel))):
        return await report.cards_only(dm.platform)
    return await report.text(dm.platform)


class _Report:
    def __init__(self, tools: CommandTools, audience: Audience, asker: Person) -> None:
        self._context = tools.context
        self._rights = tools.rights
        self._audience = audience
        self._asker = asker
        self._approvers = tools.approvers
        self._rows = Rows(tools.context, tools.approvers)

    async def text(self, platform: str) -> str:
        items = await self._items(platform)
        channels = await self._look_at_channels(items)

        sections: dict[_Section, list[_Entry]] = {section: [] for section in _Section}
        unchecked = 0
        for item in items:
            channel = channels.get(item.turn.place.parent)
            if channel and self._audience.may_see(item.turn, channel):
                sections[await self._section_of(item, channel.asker)].append(_Entry(item, channel))
            elif await self._was_shown_card(item, channel):
                sections[_Section.ASKER].append(_Entry(item, channel, shows_request=False))
            elif not channel:
                unchecked += 1

        parts = await all_of(self._section_text(*each) for each in sections.items())
        if unchecked:
            parts.append(f"Left out: {unchecked} in channels that I could not check.")
        if self._audience.is_asker_alone:
            return paragraphs(*parts) or _NOTHING
        return paragraphs(paragraphs(*parts) or _NOTHING_HERE, _DM_SHOWS_MORE)

    async def cards_only(self, platform: str) -> str:
        """For someone who may not use the bot, but may be an approver."""
        items = [item for item in await self._items(platform) if item.stage is Stage.APPROVAL]
        channels = await self._look_at_channels(items)
        entries = []
        for item in items:
            channel = channels.get(item.turn.place.parent)
            if await self._was_shown_card(item, channel):
                entries.append(_Entry(item, channel, shows_request=False))
        text = await self._section_text(_Section.ASKER, entries)
        return text or not_a_user(self._asker.id, as_markdown=True)

    async def _items(self, platform: str) -> list[Item]:
        """In the order of their rows."""
        stored = await self._context.db.read(overview.items, platform, self._context.owner)
        items = [item for item in stored if self._audience.could_see(item.turn.place)]
        return sorted(items, key=lambda item: item.stage.value)

    async def _look_at_channels(self, items: Sequence[Item]) -> dict[Place, Channel | None]:
        """If there are too many, those of cards and of the asker's own requests come first."""
        ranked = sorted(items, key=lambda item: not (item.card or self._is_own(item)))
        places = list(dict.fromkeys(item.turn.place.parent for item in ranked))[:_MOST_CHANNELS]
        channels = await all_of(map(self._audience.look_at, places))
        return dict(zip(places, channels, strict=True))

    def _is_own(self, item: Item) -> bool:
        return item.turn.requester == self._asker.id

    def _copy_of(self, item: Item) -> Posted | None:
        return item.copies.get(self._asker.id) if self._audience.is_asker_alone else None

    async def _was_shown_card(self, item: Item, channel: Channel | None) -> bool:
        """Whether the asker is an approver who has a copy of the card, or can read its channel."""
        if self._copy_of(item):
            return True
        if item.stage is not Stage.APPROVAL or not self._audience.is_asker_alone:
            return False
        has_moved = not item.card_post or item.card_post.place.parent != item.turn.place.parent
        if has_moved or not channel or not channel.view.is_open_to_them:
            return False
        return await self._waits_for(item, channel.asker)

    async def _section_of(self, item: Item, asker: Person) -> _Section:
        if item.stage in _FINISHED:
            return _Section.UNMERGED
        if item.stage not in _FOR_A_PERSON:
            return _Section.UNDER_WAY
        return _Section.ASKER if await self._waits_for(item, asker) else _Section.OTHERS

    async def _waits_for(self, item: Item, person: Person) -> bool:
        match item.stage:
            case Stage.APPROVAL:
                assert item.card
                return not await self._approvers.why_not_answer(person, item.turn, item.card)
            case Stage.BUDGET:
                return self._rights.is_admin(person, item.turn.place)
            case Stage.TERMINAL:
                return item.held_by == person.name
        return item.turn.requester == person.id

    async def _section_text(self, section: _Section, entries: Sequence[_Entry]) -> str:
        most = _ROWS_FOR_ASKER
        if section is not _Section.ASKER:
            most = _ROWS
            entries = _one_card_of_each_request(entries)
        own_first = sorted(entries, key=lambda entry: not self._is_own(entry.item))
        kept = [entry for entry in entries if entry in own_first[:most]]
        rows = await all_of(self._row(section, entry) for entry in kept)
        lines = [f"- {row}" for row in rows if row]
        if len(entries) > most:
            lines.append(f"- and {len(entries) - most} more")
        return "\n".join([f"**{section.value}**", *lines]) if lines else ""

    async def _row(self, section: _Section, entry: _Entry) -> str:
        """Empty if it turns out to be in a thread that is closed to a reader."""
        item, channel = entry.item, entry.channel
        is_in_sight = channel and await self._audience.may_see_thread(item.turn.place)
        copy = self._copy_of(item)
        if channel and is_in_sight and entry.shows_request:
            item = replace(item, card_post=copy or item.card_post)
            is_for_asker = section is _Section.ASKER
            return await self._rows.whole(item, channel.view.name, is_for_asker=is_for_asker)
        post = copy or (item.card_post if is_in_sight else None)
        return await self._rows.of_card(item, post) if post else ""


def _one_card_of_each_request(entries: Sequence[_Entry]) -> list[_Entry]:
    """Keep only the oldest card of each request, since their rows would read alike."""
    oldest = {entry.item.turn.id: entry for entry in entries if entry.item.card}
    return [each for each in entries if not each.item.card or each is oldest[each.item.turn.id]]
