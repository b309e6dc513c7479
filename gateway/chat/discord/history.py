"""Reads what was said earlier in a channel or a thread."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import CHANNELS_WITH_THREADS, ChannelInfo, DiscordDirectory
from gateway.chat.discord.ids import NAME, id_of, last_id_by, time_of
from gateway.chat.discord.inbound import MessageReader
from gateway.chat.discord.payloads import UNKNOWN_TIME, DiscordMessage, Identified
from gateway.chat.discord.rest import requesting
from gateway.chat.payloads import Unreadable, skipped_if_unreadable
from gateway.model.chat import Message, Place
from gateway.model.excerpt import Excerpt

_PAGE_SIZE = 100


class DiscordHistory:
    """Lists earlier messages and active threads.

    The two iterators enter `requesting` themselves, step by step, so that its deadline does not
    run while their caller works.
    """

    def __init__(
        self, client: DiscordClient, directory: DiscordDirectory, reader: MessageReader
    ) -> None:
        self._client = client
        self._directory = directory
        self._reader = reader

    async def since(self, place: Place, after: int) -> AsyncIterator[Message]:
        """Every message later than `after`, oldest first."""
        async for raw in self.raw_since(place, after):
            async with requesting():
                message = await self._to_message(raw, place)
            if message:
                yield message

    async def raw_since(self, place: Place, after: int) -> AsyncIterator[discord.Message]:
        """Like `since`, but as discord.py gives them."""
        cursor = last_id_by(after)
        while True:
            async with requesting():
                page = await self._page_after(place, cursor)
            for raw in self._oldest_first(page, place):
                if raw.id > cursor:
                    yield raw
            last_id = max(_ids_in(page), default=cursor)
            if len(page) < _PAGE_SIZE or last_id <= cursor:
                return
            cursor = last_id

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        """The last `limit` messages before this one, and a thread's first message in any case."""
        place = message.place
        if message.id == place.thread:
            return []
        newest_first = await self._raw_above(place, int(message.id), after, limit)
        if place.thread and time_of(int(place.thread)) > after:
            await self._add_thread_start(newest_first, place)
        messages = [await self._to_message(raw, place) for raw in reversed(newest_first)]
        return [each for each in messages if each]

    async def excerpt(self, place: Place, after: int, before: int, limit: int) -> Excerpt:
        if not place.thread and (await self._directory.info(place.channel)).is_forum:
            return Excerpt()  # it holds only threads
        try:
            found = await self._raw_above(place, last_id_by(before - 1) + 1, after, limit + 1)
        except discord.NotFound:
            if not place.thread:
                raise
            found = []  # its first message has no replies
        newest_first = found[:limit]
        if place.thread and after < time_of(int(place.thread)) < before:
            await self._add_thread_start(newest_first, place)
        messages = [await self._to_message(raw, place) for raw in reversed(newest_first)]
        with_replies = [] if place.thread else [raw for raw in found if raw.flags.has_thread]
        return Excerpt(
            messages=tuple(each for each in messages if each),
            with_replies=frozenset(str(raw.id) for raw in with_replies),
            omits_earlier=len(found) > limit,
        )

    async def active_threads(self, place: Place, after: int) -> list[Place]:
        """The channel's threads with a message later than `after`, the latest first."""
        threads = await self._recent_threads(int(place.channel), after)
        last_message_ids = {thread.id: thread.last_message_id or 0 for thread in threads}
        latest_first = sorted(last_message_ids.items(), key=lambda item: item[1], reverse=True)
        return [
            Place(NAME, place.channel, str(thread_id))
            for thread_id, last_message_id in latest_first
            if last_message_id and time_of(last_message_id) > after
        ]

    async def _to_message(self, raw: discord.Message, place: Place) -> Message | None:
        # The parent is asked for the server, because the thread may not be open yet.
        parent = await self._directory.info(place.channel)
        return await self._reader.to_message(raw, ChannelInfo(place, parent.guild_id))

    async def _page_after(self, place: Place, cursor: int) -> Sequence[object]:
        parent = await self._directory.info(place.channel)
        if parent.is_forum and not place.thread:
            return []
        try:
            return await self._page(place, after=cursor)
        except discord.NotFound:
            if place.thread:
                return []  # it is not open yet
            raise

    async def _raw_above(
        self, place: Place, cursor: int, after: int, limit: int
    ) -> list[discord.Message]:
        newest_first: list[discord.Message] = []
        while wanted := min(limit - len(newest_first), _PAGE_SIZE):
            page = await self._page(place, before=cursor, limit=wanted)
            earlier = reversed(self._oldest_first(page, place))
            newest_first += [raw for raw in earlier if raw.id < cursor and time_of(raw.id) > after]
            first_id = min(_ids_in(page), default=cursor)
            if len(page) != wanted or first_id >= cursor or time_of(first_id) <= after:
                break
            cursor = first_id
        return newest_first

    async def _page(self, place: Place, limit: int = _PAGE_SIZE, **bound: int) -> Sequence[object]:
        """As Discord sent it. discord.py's own `history` gives up at a message it cannot parse."""
        page = await self._client.http.logs_from(id_of(place), limit, **bound)
        if not isinstance(page, list):
            raise Unreadable("Discord's answer is not a list of messages")
        return page

    def _oldest_first(self, page: Sequence[object], place: Place) -> list[discord.Message]:
        """The page's messages that can be read."""
        state, channel = self._client._connection, self._directory.partial_channel(place)
        messages = []
        for payload in page:
            with skipped_if_unreadable("a message in history", place=place.key):
                data = DiscordMessage.read(payload).for_library()
                messages.append(discord.Message(state=state, channel=channel, data=data))
        return sorted(messages, key=lambda raw: raw.id)

    async def _add_thread_start(self, newest_first: list[discord.Message], place: Place) -> None:
        if any(raw.id == int(place.thread) for raw in newest_first):
            return
        # It may have been deleted, or the thread may have begun without a message.
        with suppress(discord.NotFound, Unreadable):
            start = await self._directory.partial_message(place, place.thread)
            newest_first.append(await start.fetch())

    async def _recent_threads(self, channel_id: int, after: int) -> list[discord.Thread]:
        """The channel's open threads, and the archived ones that may have been active lately."""
        info = await self._directory.info(channel_id)
        if not info.guild_id:
            return []
        cached = None
        if await self._client.cache_is_live():
            cached = self._client.get_channel(channel_id)
        channel = cached or await self._client.fetch_channel(channel_id)
        if not isinstance(channel, CHANNELS_WITH_THREADS):
            return []

        open_threads = channel.threads if cached else await channel.guild.active_threads()
        threads = open_threads + await _archived_threads(channel, after)
        return [thread for thread in threads if thread.parent_id == channel_id]


def _ids_in(page: Sequence[object]) -> list[int]:
    """Also those of unreadable messages, so that a whole page of them can be passed."""
    ids = []
    for payload in page:
        with suppress(Unreadable):
            ids.append(Identified.read(payload).id)
    return ids


async def _archived_threads(
    channel: discord.TextChannel | discord.ForumChannel, after: int
) -> list[discord.Thread]:
    """The public threads archived since `after`, and the private ones that the bot is in."""
    since = datetime.fromtimestamp(after / 1_000_000, UTC)
    threads = []
    with suppress(discord.Forbidden):
        async for thread in channel.archived_threads(limit=None):  # the latest archived first
            if UNKNOWN_TIME < thread.archive_timestamp < since:
                break
            threads.append(thread)
        if isinstance(channel, discord.TextChannel):
            private = channel.archived_threads(private=True, joined=True)
            threads += [thread async for thread in private]
    return threads
