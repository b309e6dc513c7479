"""Mentions, emoji and times, which Discord writes as numbers between angle brackets."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

import discord

from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.people import DiscordPeople
from gateway.chat.payloads import Unreadable

_MAX_LOOKUPS = 50  # for one text; further mentions keep their ids

# Each pattern matches code first, so that what looks like a mention in code stays as typed.
# A match of code has no `id`.
_CODE = r"```.*?```|``.+?``|`[^`]+`"
_MENTION = re.compile(rf"{_CODE}|<@[!&]?(?P<id>\d{{1,20}})> ?", re.DOTALL)
_REFERENCE = re.compile(
    rf"{_CODE}|<(?P<prefix>@[!&]?|#|a?:\w+:|/[\w -]+:|t:)(?P<id>\d{{1,20}})(?::[a-zA-Z])?>",
    re.DOTALL,
)
# What is left of a reference in a text that was cut short.
_CUT_REFERENCE = re.compile(r"<(?:[@#][!&]?\d*|a?:\w*(?::\d*)?|/[\w -]+:\d*|t:[\d:a-zA-Z]*)(?=…$)")
_STAND_INS = {"#": "#channel", "@": "@someone", "@!": "@someone", "@&": "@role"}


def mentioned_ids(text: str) -> set[int]:
    """The users and roles that the text mentions."""
    return {int(match["id"]) for match in _MENTION.finditer(text) if match["id"]}


def opening_mention(text: str) -> int | None:
    """The user or role whose mention is the first thing in the text."""
    match = _MENTION.match(text.lstrip())
    return int(match["id"]) if match and match["id"] else None


def without_mentions(text: str, ids: Collection[int]) -> str:
    def replacement(match: re.Match[str]) -> str:
        return "" if match["id"] and int(match["id"]) in ids else match[0]

    return _MENTION.sub(replacement, text)


class MentionDecoder:
    """Turns the references in a text into what Discord shows for them."""

    def __init__(self, directory: DiscordDirectory, people: DiscordPeople) -> None:
        self._directory = directory
        self._people = people

    async def readable(self, text: str, channel_id: str) -> str:
        shown: dict[str, str] = {}
        for match in _REFERENCE.finditer(text):
            reference = match[0]
            if not match["id"] or reference in shown or len(shown) >= _MAX_LOOKUPS:
                continue
            try:
                shown[reference] = await self._show(match["prefix"], int(match["id"]), channel_id)
            except (discord.HTTPException, Unreadable, OverflowError, ValueError, OSError):
                shown[reference] = reference  # such as a hidden channel, or an impossible date
        return _REFERENCE.sub(lambda match: shown.get(match[0], match[0]), text)

    async def title(self, text: str, channel_id: str) -> str:
        """For a thread's name, which Discord shows letter for letter. No id is left in it."""

        def stand_in(match: re.Match[str]) -> str:
            return _STAND_INS.get(match["prefix"], "") if match["id"] else match[0]

        text = await self.readable(_CUT_REFERENCE.sub("", text), channel_id)
        return _REFERENCE.sub(stand_in, text)

    async def _show(self, prefix: str, number: int, channel_id: str) -> str:
        if prefix == "t:":
            return f"{datetime.fromtimestamp(number, UTC):%Y-%m-%d %H:%M} UTC"
        if prefix == "#":
            return "#" + await self._directory.channel_name(number)
        if prefix.startswith("/"):  # a slash command
            return prefix.removesuffix(":")
        if prefix.endswith(":"):  # a custom emoji, with "a" before it if it is animated
            return prefix.removeprefix("a")

        channel = await self._directory.info(channel_id)
        if prefix == "@&":
            return "@" + await self._role_name(number, channel.guild_id)
        person = await self._people.person(number, channel.guild_id)
        return "@" + person.name

    async def _role_name(self, role_id: int, guild_id: int) -> str:
        if guild_id:
            guild = await self._directory.guild(guild_id)
            if role := guild.get_role(role_id):
                return role.name
        return "unknown-role"
