"""Discord's messages as ours."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import ChannelInfo, DiscordDirectory
from gateway.chat.discord.ids import moment, unmarked
from gateway.model.chat import FileRef, Message

WRITTEN = {
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
}
MAX_NAMES = 50  # look-ups for one text

# Each pattern matches code first, so that what looks like a mention in code stays as typed.
CODE = r"```.*?```|``.+?``|`[^`]+`"
MENTION = re.compile(rf"{CODE}|<@[!&]?(\d{{1,20}})> ?", re.DOTALL)
TOKEN = re.compile(
    rf"{CODE}|<(@[!&]?|#|a?:\w+:|/[\w -]+:|t:)(\d{{1,20}})(?::[a-zA-Z])?>", re.DOTALL
)

Content = discord.Message | discord.MessageSnapshot


class MessageReader:
    def __init__(self, client: DiscordClient, directory: DiscordDirectory) -> None:
        self._client = client
        self._directory = directory

    def is_echo(self, raw: discord.Message) -> bool:
        """The bot's visible copy of a slash command."""
        own = raw.author.id == self._client.own_id
        return own and raw.type is discord.MessageType.chat_input_command

    async def message(self, raw: discord.Message, site: ChannelInfo) -> Message | None:
        """None for joins, pins and the like."""
        if raw.type not in WRITTEN or raw.flags.ephemeral:
            return None
        if self.is_echo(raw) and raw.interaction_metadata:
            return command(site, raw.id, raw.interaction_metadata.user.id, raw.content)
        me = self._client.own_id
        mine = {me}
        if site.guild and "<@&" in raw.content:
            roles = (await self._directory.guild(site.guild)).roles
            mine |= {role.id for role in roles if role.tags and role.tags.bot_id == me}
        mentions = [match for match in MENTION.finditer(raw.content) if match[1]]
        opening = MENTION.match(raw.content.lstrip())
        replied = _replied_to(raw)
        replied_author = replied.author.id if replied else None
        text = MENTION.sub(lambda m: "" if m[1] and int(m[1]) in mine else m[0], raw.content)
        return Message(
            place=site.place,
            id=str(raw.id),
            at=moment(raw.id),
            author=str(raw.author.id),
            # A person's embeds are only previews of their links.
            text=_lines(unmarked(text).strip(), *_extras(raw, embeds=raw.author.bot)),
            quoted=_lines(*_quotes(raw)),
            files=self.files(raw),
            direct=not site.guild,
            addressed=replied_author == me or any(int(match[1]) in mine for match in mentions),
            addresses_other=bool(opening and opening[1] and int(opening[1]) not in mine)
            or replied_author not in (None, me, raw.author.id),
            bot_name=raw.author.display_name if raw.author.bot or raw.webhook_id else "",
            own=raw.author.id == me,
        )

    def files(self, raw: discord.Message) -> tuple[FileRef, ...]:
        """Its own, and those of what it forwards or replies to."""
        quoted = [file for snapshot in raw.message_snapshots for file in snapshot.attachments]
        if (replied := _replied_to(raw)) and replied.author.id != self._client.own_id:
            quoted += replied.attachments
        return tuple(
            FileRef(
                id=str(file.id),
                name=file.filename,
                size=file.size,
                media_type=(file.content_type or "").partition(";")[0],
                url=file.url,
                is_paste=file.filename == "message.txt" and file not in quoted,
            )
            for file in raw.attachments + quoted
        )

    async def readable(self, text: str, channel: str) -> str:
        names: dict[str, str] = {}
        for match in TOKEN.finditer(text):
            if match[1] and match[0] not in names and len(names) < MAX_NAMES:
                names[match[0]] = match[0]
                with suppress(discord.HTTPException, OverflowError, ValueError, OSError):
                    names[match[0]] = await self._name(match[1], int(match[2]), channel)
        return TOKEN.sub(lambda match: names.get(match[0], match[0]), text)

    async def _name(self, kind: str, number: int, channel: str) -> str:
        if kind == "t:":
            return f"{datetime.fromtimestamp(number, UTC):%Y-%m-%d %H:%M} UTC"
        if kind == "#":
            return "#" + await self._directory.channel_name(number)
        if kind.startswith("/"):
            return kind.removesuffix(":")
        if kind.endswith(":"):  # a custom emoji
            return kind.removeprefix("a")
        guild = (await self._directory.site(channel)).guild
        if kind == "@&":
            role = (await self._directory.guild(guild)).get_role(number) if guild else None
            return f"@{role.name if role else 'unknown-role'}"
        return "@" + (await self._directory.person(number, guild)).name


def command(site: ChannelInfo, echo_id: int, user: int, echo: str) -> Message:
    """A slash command, as if the person had typed its `!` form."""
    return Message(
        place=site.place,
        id=str(echo_id),
        at=moment(echo_id),
        author=str(user),
        text="!" + echo.removeprefix("/"),
        direct=not site.guild,
        addressed=True,
    )


def _replied_to(raw: discord.Message) -> discord.Message | None:
    resolved = raw.reference.resolved if raw.reference else None
    is_reply = raw.type is discord.MessageType.reply
    return resolved if is_reply and isinstance(resolved, discord.Message) else None


def _quotes(raw: discord.Message) -> Iterator[str]:
    if replied := _replied_to(raw):
        yield f"{replied.author.display_name}: {_whole(replied)}"
    for source in (replied, raw):
        for snapshot in source.message_snapshots if source else ():
            yield f"Forwarded: {_whole(snapshot)}"  # Discord withholds its author


def _whole(raw: Content) -> str:
    return _lines(unmarked(raw.content), *_extras(raw, embeds=True))


def _extras(raw: Content, *, embeds: bool) -> Iterator[str | None]:
    for embed in raw.embeds if embeds else ():
        yield from (embed.author.name, embed.title, embed.url, embed.description)
        yield from (f"{field.name}: {field.value}" for field in embed.fields)
        yield embed.footer.text
    yield from _displayed(raw.components)
    yield from (f"[sticker: {sticker.name}]" for sticker in raw.stickers)
    if isinstance(raw, discord.Message) and raw.poll:
        yield f"[poll: {raw.poll.question}] " + " / ".join(a.text for a in raw.poll.answers)


def _displayed(components: Iterable[discord.Component]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        elif isinstance(component, discord.Container | discord.SectionComponent):
            yield from _displayed(component.children)


def _lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))
