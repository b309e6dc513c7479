"""Sends, finds and changes the bot's messages."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any
from weakref import WeakValueDictionary

import discord
from cachetools import FIFOCache

from gateway.chat.discord.buttons import view_for
from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import MAX_CACHED, DiscordDirectory
from gateway.chat.discord.ids import id_of
from gateway.chat.discord.marks import mark_for, mark_in
from gateway.chat.discord.mentions import MentionDecoder
from gateway.chat.discord.pings import PingResolver
from gateway.chat.discord.refusals import PostingRights
from gateway.chat.discord.render import content
from gateway.chat.discord.rest import ErrorCode
from gateway.chat.text import ZERO_WIDTH, clip_utf16
from gateway.chat.transfers import open_for_upload
from gateway.model.chat import Place, Post
from gateway.model.chat_errors import Refused, RetryLater
from gateway.model.runner import File

_FILE_BYTES_EVERYWHERE = 10 * 2**20  # a server may allow more
_TOO_LARGE = "it is above Discord's size limit here"
_MAX_THREAD_NAME = 100
_MENTION = re.compile(r"<@&?\d+>")


class DiscordPoster:
    """Sends each post with its key's mark, by which it is found if Discord's answer was lost."""

    def __init__(
        self,
        client: DiscordClient,
        directory: DiscordDirectory,
        rights: PostingRights,
        mentions: MentionDecoder,
    ) -> None:
        self._client = client
        self._directory = directory
        self._rights = rights
        self._mentions = mentions
        self._pings = PingResolver(directory)
        self._keys_by_message: FIFOCache[int, str] = FIFOCache(MAX_CACHED)
        self._deleted_threads: FIFOCache[str, bool] = FIFOCache(MAX_CACHED)
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def on_event(self, event: str, subject: Any) -> None:
        """Note a thread that someone deletes, so that a later post does not open it again."""
        if event == "raw_thread_delete":
            self._deleted_threads[str(subject.thread_id)] = True

    async def send(self, place: Place, post: Post, key: str) -> str:
        """A refusal means that nothing was posted."""
        if post.file:
            await self._check_size(place, post.file)
        try:
            return await self._send_with_remedies(place, post, key)
        except discord.HTTPException as error:
            if post.file:
                await self._rights.check(place)  # one code stands for any missing permission
                _explain_refused_file(error)
            await self._rights.explain(place, error)
            raise

    async def _send_with_remedies(self, place: Place, post: Post, key: str) -> str:
        """Send, and try again after opening a missing thread or dropping a refused reply."""
        opened_thread = False
        while True:
            try:
                sent = await self._send_once(place, post, key)
            except RetryLater as error:
                # Discord limits each thread by itself, and one in slow mode may wait for hours.
                raise RetryLater(error.seconds, of_place_alone=True) from None
            except discord.HTTPException as error:
                if error.code == ErrorCode.UNKNOWN_CHANNEL and place.thread and not opened_thread:
                    await self._open_thread(place, post.title)
                    opened_thread = True
                elif error.code == ErrorCode.NO_REPLY_WITHOUT_HISTORY and post.reply_to:
                    post = replace(post, reply_to="")
                else:
                    raise
            else:
                self._keys_by_message[sent.id] = key
                return str(sent.id)

    async def find(
        self, post: Post, key: str, messages: AsyncIterator[discord.Message]
    ) -> str | None:
        """Find a post among these messages by its mark.

        Should Discord ever strip marks, the last message that looks like the post will do.
        """
        wanted_mark = mark_for(key)
        lookalike = None
        async for raw in messages:
            if raw.author.id != self._client.own_id or raw.interaction_metadata:
                continue
            if mark := mark_in(raw.content):
                if mark == wanted_mark:
                    return str(raw.id)
            elif raw.id in self._keys_by_message:
                if self._keys_by_message[raw.id] == key:
                    return str(raw.id)
            # An edit drops the mark too, but a post whose id was lost cannot have been edited.
            elif not raw.edited_at and _looks_like(raw, post):
                lookalike = str(raw.id)
        return lookalike

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        pings = await self._pings.of(post, place)

        async def apply(message: discord.PartialMessage) -> None:
            await message.edit(
                content=content(post, pings=pings) or ZERO_WIDTH,
                view=view_for(post),
                allowed_mentions=pings.allowed,
            )

        await self._change(place, message_id, apply)

    async def delete(self, place: Place, message_id: str) -> None:
        with suppress(discord.NotFound):
            await self._change(place, message_id, lambda message: message.delete())

    async def react(self, place: Place, message_id: str) -> None:
        async def apply(message: discord.PartialMessage) -> None:
            async with self._one_at_a_time("reaction", str(message.channel.id)):
                await message.add_reaction("\N{EYES}")

        await self._change(place, message_id, apply)

    async def show_typing(self, place: Place) -> None:
        with suppress(discord.NotFound):  # the thread opens with its first post
            await self._client.http.send_typing(id_of(place))

    def _one_at_a_time(self, request: str, channel: str) -> asyncio.Lock:
        """For a request of which all threads of a channel share one rate limit.

        discord.py's own queue lets too many through when several wait in it.
        """
        return self._locks.setdefault((request, channel), asyncio.Lock())

    async def _change(
        self,
        place: Place,
        message_id: str,
        apply: Callable[[discord.PartialMessage], Awaitable[object]],
    ) -> None:
        """Apply a change to a message. If its thread is archived, open that again first."""
        message = await self._directory.partial_message(place, message_id)
        try:
            await apply(message)
        except discord.HTTPException as error:
            if error.code != ErrorCode.THREAD_ARCHIVED:
                raise
            await self._client.http.edit_channel(message.channel.id, archived=False)
            await apply(message)

    async def _check_size(self, place: Place, file: File) -> None:
        if file.size <= _FILE_BYTES_EVERYWHERE:
            return
        channel = await self._directory.info(place.channel)
        guild = self._client.get_guild(channel.guild_id)
        if not guild or file.size > guild.filesize_limit:
            raise Refused(_TOO_LARGE)

    async def _send_once(self, place: Place, post: Post, key: str) -> discord.Message:
        channel = self._directory.partial_channel(place)
        pings = await self._pings.of(post, place)
        extras: dict[str, Any] = {}
        # A thread's first message is in the parent channel, where no reply can point, and a
        # private command is no message at all.
        if post.reply_to and post.reply_to not in (place.thread, post.private_to):
            extras["reference"] = discord.MessageReference(
                message_id=int(post.reply_to), channel_id=channel.id, fail_if_not_exists=False
            )
        if post.buttons:
            extras["view"] = view_for(post)
        with ExitStack() as stack:
            if post.file:
                upload = stack.enter_context(open_for_upload(post.file))
                extras["file"] = discord.File(upload, post.file.name)
            return await channel.send(
                content(post, mark_for(key), pings),
                nonce=key,
                allowed_mentions=pings.allowed,
                suppress_embeds=True,
                **extras,
            )

    async def _open_thread(self, place: Place, title: str) -> None:
        if place.thread in self._deleted_threads:
            raise Refused("the Discord thread was deleted")
        readable = await self._mentions.title(title, place.channel)
        name = clip_utf16(" ".join(readable.split()), _MAX_THREAD_NAME)
        try:
            async with self._one_at_a_time("new thread", place.channel):
                await self._client.http.start_thread_with_message(
                    place.channel,
                    place.thread,
                    name=name or "Conversation",
                    auto_archive_duration=1440,  # minutes
                )
        except discord.HTTPException as error:
            if error.code != ErrorCode.THREAD_EXISTS:
                raise


def _explain_refused_file(error: discord.HTTPException) -> None:
    """If the error is about the post's file, raise `Refused` with the reason in plain words."""
    if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or error.code == ErrorCode.TOO_LARGE:
        raise Refused(_TOO_LARGE) from error
    if error.code == ErrorCode.MISSING_PERMISSION:
        raise Refused("the bot lacks the Attach Files permission here") from error


def _looks_like(raw: discord.Message, post: Post) -> bool:
    """Whether a message has the post's visible text, and a file of the same size or none."""
    sizes = [file.size for file in raw.attachments]
    expected_sizes = [post.file.size] if post.file else []
    return sizes == expected_sizes and _visible(raw.content) == _visible(content(post))


def _visible(text: str) -> str:
    """The text's visible characters, without mentions, which change as the roles do."""
    return "".join(
        char for char in _MENTION.sub("", text) if char.isprintable() and not char.isspace()
    )
