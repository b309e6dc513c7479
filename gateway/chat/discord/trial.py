"""Discord's part of `doctor --channel`, with the points that its documentation leaves open."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import ChannelInfo, DiscordDirectory
from gateway.chat.discord.ids import id_of
from gateway.chat.discord.marks import mark_for, mark_in
from gateway.chat.discord.rest import requesting
from gateway.chat.trial.posts import TrialPost, within_limits
from gateway.chat.trial.steps import CODE, REPORT_IT, ChannelTrial, Finding, Step
from gateway.model.chat import Place
from gateway.model.chat_errors import Refused
from gateway.model.checks import Check, TrialReport
from gateway.model.platform import ChatPlatform

_REQUEST_NAMES = {"POST": "posts", "PATCH": "edits"}

T = TypeVar("T")


async def run_trial(
    platform: ChatPlatform, channel_id: str, directory: DiscordDirectory, client: DiscordClient
) -> TrialReport:
    async with requesting(ChannelTrial.preparing_seconds):
        channel = await directory.info(channel_id)
    if channel.is_forum:
        fix = "Give the id of one of its posts."
        return TrialReport([Check("Post", "fail", "a forum takes no message itself", fix)])
    return await _DiscordTrial(platform, channel, client).run()


class _DiscordTrial(ChannelTrial):
    left_to_people = (
        "That a press of a button arrives. Ask the running bot for something slow, and press Stop.",
        "That nothing strange shows at the end of the bot's messages, where its mark is hidden.",
        "That `/help` is offered, and that only you see its answer.",
    )

    def __init__(self, platform: ChatPlatform, channel: ChannelInfo, client: DiscordClient) -> None:
        super().__init__(platform, channel.place)
        self._client = client
        self._is_in_server = bool(channel.guild_id)

    def _assumptions(self) -> dict[str, Step]:
        return {
            "Typing indicator": self._typing,
            "Rate limits": self._rate_limits,
            "A repeated nonce": self._repeated_nonce,
        }

    async def _has_threads(self) -> bool:
        return self._is_in_server and not self._channel.thread

    async def _read_back_mark(self) -> Finding:
        raw = await self._read_back(self._first)
        if mark_in(raw["content"]) == mark_for(self._first.key):
            return Finding("its zero-width characters are kept")
        return Finding("Discord strips it, so a post is recognised by its text", "warn", REPORT_IT)

    async def _judge_layout(self, sent: TrialPost) -> Finding:
        if CODE in (await self._read_back(sent))["content"]:
            return Finding("taken, with the code as written")
        return Finding("Discord has changed the code", "warn", REPORT_IT)

    async def _button_labels(self, sent: TrialPost) -> list[str]:
        rows = (await self._read_back(sent)).get("components", ())
        return [button["label"] for row in rows for button in row["components"]]

    async def _typing(self) -> Finding:
        await _request(lambda: self._client.http.send_typing(id_of(self._place)))
        return Finding("shown")

    async def _rate_limits(self) -> Finding:
        """Status messages count on about one post and one edit a second in each channel."""
        limits = self._client.http_hooks.limits_on_messages
        if not limits:
            return Finding("none were announced, as behind a proxy that keeps to them itself")
        detail = ", ".join(
            f"{limit.requests} {_REQUEST_NAMES[method]} in {limit.seconds} s"
            for method, limit in limits.items()
        )
        if any(limit.requests < limit.seconds for limit in limits.values()):
            return Finding(f"{detail}, which is less than one a second", "warn", REPORT_IT)
        return Finding(detail)

    async def _repeated_nonce(self) -> Finding:
        """How long it lasts in all, a trial of one minute cannot tell."""
        first = self._first
        age = first.age
        again = replace(first, id="")
        await self._posts.deliver(again)
        if again.id != first.id:
            return Finding(f"posted twice after {age:.0f} s", "warn", REPORT_IT)
        self._posts.in_chat.remove(again)
        return Finding(f"not posted twice after {age:.0f} s")

    async def _remove(self, sent: TrialPost) -> None:
        await within_limits(lambda: self._platform.delete(sent.place, sent.id))

    async def _close_thread(self, thread: Place) -> str:
        """To delete a thread, even its own, the bot would need Manage Threads."""

        async def archive() -> str:
            try:
                await self._client.http.edit_channel(thread.thread, archived=True)
            except discord.NotFound:  # it was never opened
                return ""
            return ", and the empty thread is archived"

        return await _request(archive)

    async def _read_back(self, sent: TrialPost) -> Mapping[str, Any]:
        """From history, where the daemon looks too. Without the permission, that is empty."""
        http, just_before = self._client.http, int(sent.id) - 1
        page = await _request(lambda: http.logs_from(id_of(sent.place), 1, after=just_before))
        if not page:
            raise Refused("history does not show the post; the bot may lack Read Message History")
        return page[0]


async def _request(request: Callable[[], Awaitable[T]]) -> T:
    async def with_our_errors() -> T:
        async with requesting():
            return await request()

    return await within_limits(with_our_errors)
