"""Discord's messages as ours. Mentions stay as numbers until `MentionDecoder.readable`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import ChannelInfo, DiscordDirectory
from gateway.chat.discord.ids import time_of
from gateway.chat.discord.marks import without_mark
from gateway.chat.discord.mentions import mentioned_ids, opening_mention, without_mentions
from gateway.chat.payloads import skipped_if_unreadable
from gateway.chat.text import join_lines
from gateway.model.chat import FileRef, Message

_WRITTEN_TYPES = {
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
}
_PASTE_NAME = "message.txt"  # what Discord calls a paste that is too long for a message

_MessageOrForward = discord.Message | discord.MessageSnapshot


class MessageReader:
    """Reads a message from the bot's point of view: what it says, and whom it is for."""

    def __init__(self, client: DiscordClient, directory: DiscordDirectory) -> None:
        self._client = client
        self._directory = directory

    def is_echo(self, raw: discord.Message) -> bool:
        """Whether this is the bot's visible copy of a slash command."""
        own = raw.author.id == self._client.own_id
        return own and raw.type is discord.MessageType.chat_input_command

    async def to_message(self, raw: discord.Message, channel: ChannelInfo) -> Message | None:
        """The message as ours, or None for joins, pins and the like."""
        if raw.type not in _WRITTEN_TYPES or raw.flags.ephemeral:
            return None
        if self.is_echo(raw) and raw.interaction_metadata:
            return command_message(channel, raw.id, raw.interaction_metadata.user.id, raw.content)
        my_ids = await self._ids_for_the_bot(raw.content, channel.guild_id)
        with skipped_if_unreadable("a message", place=channel.place.key, message=raw.id):
            return self._written_message(raw, channel, my_ids)
        return None

    def _written_message(
        self, raw: discord.Message, channel: ChannelInfo, my_ids: set[int]
    ) -> Message:
        me = self._client.own_id
        mentions_me = not my_ids.isdisjoint(mentioned_ids(raw.content))
        opening = opening_mention(raw.content)
        opens_with_other = opening is not None and opening not in my_ids

        replied = _replied_to(raw)
        replies_to_me = replied is not None and replied.author.id == me
        replies_to_other = replied is not None and replied.author.id not in (me, raw.author.id)

        typed = without_mark(without_mentions(raw.content, my_ids)).strip()
        # A person's embeds are only previews of their links.
        embeds = _embeds_text(raw) if _bot_name(raw) else ""

        return Message(
            place=channel.place,
            id=str(raw.id),
            at=time_of(raw.id),
            author=str(raw.author.id),
            text=join_lines([typed, embeds, _extras_text(raw)]),
            quoted=_quoted_text(raw),
            quoted_authors=_quoted_authors(raw),
            files=self.files(raw),
            direct=not channel.guild_id,
            addressed=mentions_me or replies_to_me,
            addresses_other=opens_with_other or replies_to_other,
            bot_name=_bot_name(raw),
            sender_ids=tuple(str(each) for each in (raw.webhook_id, raw.application_id) if each),
            own=raw.author.id == me,
            replies_to=str(replied.id) if replied else "",
        )

    def files(self, raw: discord.Message) -> tuple[FileRef, ...]:
        """A message's own files, and those of what it forwards or replies to."""
        files = [_file_ref(file) for file in raw.attachments]
        for forward in raw.message_snapshots:
            files += [_quoted_file_ref(file, author="") for file in forward.attachments]
        replied = _replied_to(raw)
        if replied and replied.author.id != self._client.own_id:
            author = "" if _bot_name(replied) else str(replied.author.id)
            files += [_quoted_file_ref(file, author) for file in replied.attachments]
        return tuple(files)

    async def _ids_for_the_bot(self, text: str, guild_id: int) -> set[int]:
        """The ids by which this text may mention the bot: its own, and that of its own role."""
        me = self._client.own_id
        ids = {me}
        mentions_a_role = "<@&" in text
        if guild_id and mentions_a_role:
            guild = await self._directory.guild(guild_id)
            ids.update(role.id for role in guild.roles if role.tags and role.tags.bot_id == me)
        return ids


def command_message(channel: ChannelInfo, echo_id: int, user_id: int, echo: str) -> Message:
    """A slash command, as if the person had typed its `!` form."""
    return Message(
        place=channel.place,
        id=str(echo_id),
        at=time_of(echo_id),
        author=str(user_id),
        text="!" + echo.removeprefix("/"),
        direct=not channel.guild_id,
        addressed=True,
    )


def _file_ref(file: discord.Attachment) -> FileRef:
    return FileRef(
        id=str(file.id),
        name=_full_name(file),
        size=file.size,
        media_type=(file.content_type or "").partition(";")[0],
        url=file.url,
        is_paste=file.filename == _PASTE_NAME,
    )


def _full_name(file: discord.Attachment) -> str:
    """A name that is not ASCII survives only in the title, which lacks its extension."""
    if not file.title:
        return file.filename
    extension = PurePosixPath(f"_{file.filename}").suffix  # the extension may be all that is left
    return file.title.removesuffix(extension) + extension


def _quoted_file_ref(file: discord.Attachment, author: str) -> FileRef:
    return replace(_file_ref(file), is_quoted=True, quoted_author=author)


def _bot_name(raw: discord.Message) -> str:
    if not (raw.author.bot or raw.webhook_id):
        return ""
    return raw.author.display_name or "bot"


def _replied_to(raw: discord.Message) -> discord.Message | None:
    if raw.type is not discord.MessageType.reply or raw.reference is None:
        return None
    replied = raw.reference.resolved
    return replied if isinstance(replied, discord.Message) else None


def _quoted_authors(raw: discord.Message) -> tuple[str, ...]:
    replied = _replied_to(raw)
    return (str(replied.author.id),) if replied and not _bot_name(replied) else ()


def _quoted_text(raw: discord.Message) -> str:
    """What a message replies to, and what either of the two forwards."""
    quotes = []
    forwards = []
    if replied := _replied_to(raw):
        quotes.append(f"{replied.author.display_name}: {_whole_text(replied)}")
        forwards += replied.message_snapshots
    forwards += raw.message_snapshots
    # Discord withholds the author of a forwarded message.
    quotes += [f"Forwarded: {_whole_text(forward)}" for forward in forwards]
    return join_lines(quotes)


def _whole_text(raw: _MessageOrForward) -> str:
    return join_lines([without_mark(raw.content), _embeds_text(raw), _extras_text(raw)])


def _embeds_text(raw: _MessageOrForward) -> str:
    parts: list[str | None] = []
    for embed in raw.embeds:
        parts += [embed.author.name, embed.title, embed.url, embed.description]
        parts += [f"{field.name}: {field.value}" for field in embed.fields]
        parts.append(embed.footer.text)
    return join_lines(parts)


def _extras_text(raw: _MessageOrForward) -> str:
    """The text of a message's components, stickers and poll."""
    parts = list(_component_texts(raw.components))
    parts += [f"[sticker: {sticker.name}]" for sticker in raw.stickers]
    if isinstance(raw, discord.Message) and raw.poll:
        answers = " / ".join(answer.text for answer in raw.poll.answers)
        parts.append(f"[poll: {raw.poll.question}] {answers}")
    return join_lines(parts)


def _component_texts(components: Iterable[discord.Component]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        elif isinstance(component, discord.Container | discord.SectionComponent):
            yield from _component_texts(component.children)
