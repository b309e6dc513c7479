"""Sends, finds and changes the bot's messages."""

import io
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any

import discord

from gateway.chat.discord import rest
from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import DiscordDirectory, keep
from gateway.chat.discord.ids import MARK, mark
from gateway.chat.discord.render import clip, content
from gateway.model.chat import Place, Post, Refused

DEFAULT_FILE_BYTES = 10 * 2**20
STYLES = {
    "plain": discord.ButtonStyle.secondary,
    "primary": discord.ButtonStyle.primary,
    "danger": discord.ButtonStyle.danger,
}


class DiscordPoster:
    def __init__(self, client: DiscordClient, directory: DiscordDirectory) -> None:
        self._client = client
        self._directory = directory
        self._sent: dict[int, str] = {}  # recent message ids, with their keys
        self._deleted_threads: dict[str, None] = {}

    def thread_deleted(self, thread_id: int) -> None:
        keep(self._deleted_threads, str(thread_id), None)

    async def send(self, place: Place, post: Post, key: str) -> str:
        if post.file and len(post.file.data) > DEFAULT_FILE_BYTES:
            guild = self._client.get_guild((await self._directory.site(place.channel)).guild)
            if not guild or len(post.file.data) > guild.filesize_limit:
                raise Refused("it is above Discord's size limit here")
        opened = False
        while True:  # each refusal means that nothing was posted, and is mended only once
            try:
                sent = await self._create(place, post, key)
            except discord.HTTPException as error:
                if error.code == rest.UNKNOWN_CHANNEL and place.thread and not opened:
                    await self._open_thread(place, post.title)
                    opened = True
                elif post.file and (error.status == 413 or error.code == rest.TOO_LARGE):
                    raise Refused("it is above Discord's size limit here") from error
                elif post.file and error.code == rest.MISSING_PERMISSION:
                    raise Refused("the bot lacks the Attach Files permission here") from error
                elif post.reply_to and error.code == rest.NO_REPLY_WITHOUT_HISTORY:
                    post = replace(post, reply_to="")
                else:
                    raise
            else:
                keep(self._sent, sent.id, key)
                return str(sent.id)

    async def find(
        self, post: Post, key: str, messages: AsyncIterator[discord.Message]
    ) -> str | None:
        """By its mark. Should Discord strip marks, by its words and its file's size."""
        wanted, lookalike = mark(key), None
        looks = (_letters(content(post)), [len(post.file.data)] if post.file else [])
        async for raw in messages:
            if raw.author.id != self._client.own_id or raw.interaction_metadata:
                continue
            if found := MARK.search(raw.content):
                if found[1] == wanted:
                    return str(raw.id)
            elif self._sent.get(raw.id) == key:
                return str(raw.id)
            elif (
                raw.id not in self._sent
                and not raw.edited_at  # an edit drops the mark, but only a known post is edited
                and (_letters(raw.content), [file.size for file in raw.attachments]) == looks
            ):
                lookalike = str(raw.id)
        return lookalike

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        await self.change(
            place,
            message_id,
            lambda message: message.edit(
                content=content(post) or "\u200b",
                view=_buttons(post),
                allowed_mentions=_pings(post),
            ),
        )

    async def change(
        self,
        place: Place,
        message_id: str,
        act: Callable[[discord.PartialMessage], Awaitable[object]],
    ) -> None:
        """Posting wakes an archived thread, but anything else has to wake it first."""
        message = await self._directory.message(place, message_id)
        try:
            await act(message)
        except discord.HTTPException as error:
            if error.code != rest.ARCHIVED:
                raise
            await self._client.http.edit_channel(message.channel.id, archived=False)
            await act(message)

    async def _create(self, place: Place, post: Post, key: str) -> discord.Message:
        channel = self._directory.channel(place)
        extras: dict[str, Any] = {}
        if post.file:
            extras["file"] = discord.File(io.BytesIO(post.file.data), post.file.name)
        if post.reply_to and post.reply_to != place.thread:  # that one is in the parent channel
            extras["reference"] = discord.MessageReference(
                message_id=int(post.reply_to), channel_id=channel.id, fail_if_not_exists=False
            )
        if post.buttons:
            extras["view"] = _buttons(post)
        return await channel.send(
            content(post, mark(key)),
            nonce=key,
            allowed_mentions=_pings(post),
            suppress_embeds=True,
            **extras,
        )

    async def _open_thread(self, place: Place, title: str) -> None:
        if place.thread in self._deleted_threads:
            raise Refused("the Discord thread was deleted")
        try:
            await self._client.http.start_thread_with_message(
                place.channel,
                place.thread,
                name=clip(" ".join(title.split()), 100) or "Conversation",
                auto_archive_duration=1440,
            )
        except discord.HTTPException as error:
            if error.code != rest.THREAD_EXISTS:
                raise


def _pings(post: Post) -> discord.AllowedMentions:
    users = [discord.Object(int(post.notify))] if post.notify else []
    return discord.AllowedMentions(everyone=False, roles=False, users=users, replied_user=False)


def _buttons(post: Post) -> discord.ui.View | None:
    if not post.buttons:
        return None
    view = discord.ui.View(timeout=None)
    for index, button in enumerate(post.buttons):
        view.add_item(
            discord.ui.Button(
                label=clip(button.label, 80).strip() or "…",
                style=STYLES[button.style],
                custom_id=f"{index}:{button.action}",  # Discord refuses two that are alike
            )
        )
    view.stop()  # presses come back by their id alone, so discord.py need not keep it
    return view


def _letters(text: str) -> str:
    return "".join(char for char in text if char.isprintable() and not char.isspace())
