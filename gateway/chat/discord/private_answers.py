"""Answers that only the person who used a slash command sees."""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import discord
from cachetools import TTLCache

from gateway.chat.discord.buttons import view_for
from gateway.chat.discord.directory import MAX_CACHED
from gateway.chat.discord.marks import mark_for, mark_in
from gateway.chat.discord.pings import Pings
from gateway.chat.discord.render import content
from gateway.chat.transfers import open_for_upload
from gateway.model.chat import Post
from gateway.model.chat_errors import Detour, NotAllowedHere

_TOKEN_SECONDS = 15 * 60 - 10  # Discord counts from the command, and a request takes time
_SOCKET_DELAY_SECONDS = 3.0
_GONE = "Discord no longer takes a private answer to that command"


@dataclass
class _Answer:
    interaction: discord.Interaction
    first_key: str = ""  # of the post that has replaced the command's echo
    in_doubt: dict[str, asyncio.Event] = field(default_factory=dict)  # by mark; set once it is seen
    message_ids: dict[str, int] = field(default_factory=dict)  # by mark


class PrivateAnswers:
    """Sends them through the command's interaction, which a restart loses and history omits."""

    def __init__(self) -> None:
        self._answers: TTLCache[str, _Answer] = TTLCache(MAX_CACHED, _TOKEN_SECONDS)

    def expect(self, interaction: discord.Interaction) -> None:
        """Keep the interaction, so that its answer can be sent later."""
        self._answers[str(interaction.id)] = _Answer(interaction)

    def on_event(self, event: str, subject: Any) -> None:
        """Note the id of each private post that the socket shows, in case its response is lost."""
        if event == "message" and subject.flags.ephemeral and (mark := mark_in(subject.content)):
            for answer in self._answers.values():
                if mark in answer.in_doubt:
                    answer.message_ids[mark] = subject.id
                    answer.in_doubt[mark].set()

    async def send(self, post: Post, key: str) -> str:
        answer = self._answers.get(post.private_to)
        if not answer:
            raise NotAllowedHere(_GONE, Detour.DM)
        try:
            return str(await self._send(answer, post, key))
        except discord.HTTPException as error:
            # Here a 401 is about the interaction's token, and not the bot's.
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
                raise NotAllowedHere(_GONE, Detour.DM) from error
            raise

    async def find(self, post: Post, key: str) -> str | None:
        """The first post is never found. It is an edit, which does no harm when it is repeated."""
        answer, mark = self._answers.get(post.private_to), mark_for(key)
        if not answer or mark not in answer.in_doubt:
            return None
        with suppress(TimeoutError):
            await asyncio.wait_for(answer.in_doubt[mark].wait(), _SOCKET_DELAY_SECONDS)
            return str(answer.message_ids[mark])
        return None

    async def _send(self, answer: _Answer, post: Post, key: str) -> int:
        mark, nobody = mark_for(key), Pings()  # its only reader is looking at it
        text = content(post, mark, nobody)
        extras: dict[str, Any] = {"view": view_for(post)} if post.buttons else {}
        with ExitStack() as stack:
            files = []
            if post.file:
                upload = stack.enter_context(open_for_upload(post.file))
                files.append(discord.File(upload, post.file.name))
            if answer.first_key in ("", key):
                answer.first_key = key
                edited = await answer.interaction.edit_original_response(
                    content=text, attachments=files, allowed_mentions=nobody.allowed, **extras
                )
                return edited.id
            answer.in_doubt.setdefault(mark, asyncio.Event())
            sent: discord.WebhookMessage = await answer.interaction.followup.send(
                text,
                files=files or discord.utils.MISSING,
                allowed_mentions=nobody.allowed,
                ephemeral=True,
                suppress_embeds=True,
                wait=True,
                **extras,
            )
            return sent.id
