"""Slack's messages as ours. Text stays in Slack's encoding until `SlackDirectory.readable`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from gateway.chat.payloads import Unreadable
from gateway.chat.slack import transcripts
from gateway.chat.slack.block_text import blocks_text
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import BotIdentity, is_dm, place_of, to_microseconds
from gateway.chat.slack.payloads import Attachment, SlackFile, SlackMessage
from gateway.chat.text import join_lines
from gateway.model.chat import FileRef, Message

_WRITTEN_SUBTYPES = {"", "bot_message", "file_share", "me_message", "thread_broadcast"}
_OPENING_MENTION = re.compile(r"\s*<(?:@|!subteam\^)(\w+)")
_NAMED_GROUP = re.compile(r"<!subteam\^(\w+)\|[^<>]+>")
_SLACK_ITSELF = {"USLACK", "USLACKBOT"}
_CANVAS_MODES = {"canvas", "quip"}


def to_message(channel: str, raw: SlackMessage, me: BotIdentity) -> Message | None:
    """The message as ours, or None for joins, topic changes and the like."""
    if raw.subtype not in _WRITTEN_SUBTYPES:
        return None
    if not raw.author:
        raise Unreadable(f"message {raw.ts} has no readable author")
    own = me.goes_by(raw.user, raw.bot_id)
    by_a_bot = own or raw.has_bot_id or raw.author in _SLACK_ITSELF

    mention_of_bot = re.compile(rf"<@{me.user}(?:\|[^<>]*)?>[:,]?[ \xa0]?")
    text = _other_bots_text(raw) if by_a_bot and not own else _shown_text(raw)
    if not by_a_bot and mention_of_bot.search(raw.text) and not mention_of_bot.search(text):
        text = raw.text  # the blocks have lost the mention, and perhaps more
    opening = _OPENING_MENTION.match(text)
    addresses_other = opening is not None and opening[1] != me.user
    text, mentions_of_bot = mention_of_bot.subn("", text)
    replies_to_bot = raw.thread_author == me.user and not addresses_other

    text = join_lines([text, *map(transcripts.as_text, raw.files)])
    forwards = []
    files = _file_refs(raw.files)
    for attachment in raw.attachments:
        if _is_forwarded(attachment):
            forwards.append(attachment)
            files += [
                replace(file, is_quoted=True, quoted_author=attachment.author_id)
                for file in _file_refs(attachment.files)
            ]
        elif not _is_link_preview(attachment):
            text = join_lines([text, _attachment_text(attachment)])

    return Message(
        place=place_of(channel, raw),
        id=raw.ts,
        at=to_microseconds(raw.ts),
        author=raw.author,
        text=text.strip(),
        quoted=join_lines(_forwarded_text(forward) for forward in forwards),
        quoted_authors=tuple(forward.author_id for forward in forwards if forward.author_id),
        files=tuple(files),
        direct=is_dm(channel),
        addressed=mentions_of_bot > 0 or replies_to_bot,
        only_by_thread=replies_to_bot and not mentions_of_bot,
        addresses_other=addresses_other,
        bot_name=_bot_name(raw) if by_a_bot else "",
        sender_ids=_sender_ids(raw),
        own=own,
    )


def to_file_ref(file: SlackFile) -> FileRef:
    name = file.name or file.title or file.id
    if file.mode in _CANVAS_MODES:  # it is served as HTML, whose size Slack does not give
        name = f"{file.title or name}.html"
        return FileRef(id=file.id, name=name, media_type="text/html", url=file.url_private)
    return FileRef(
        id=file.id,
        name=name,
        size=file.size,
        media_type=file.mimetype,
        url=file.url_private,
        is_paste=file.mode == "snippet" and name.partition(".")[0] == "Untitled",
    )


def _file_refs(files: Iterable[SlackFile]) -> list[FileRef]:
    refs = []
    for file in files:
        if not _is_deleted(file):
            refs += [to_file_ref(file), *transcripts.as_files(file)]
    return refs


def _is_deleted(file: SlackFile) -> bool:
    return file.mode == "tombstone"


def _bot_name(raw: SlackMessage) -> str:
    profile_name = raw.bot_profile.name if raw.bot_profile else ""
    return raw.username or profile_name or "bot"


def _sender_ids(raw: SlackMessage) -> tuple[str, ...]:
    app_id = raw.app_id or (raw.bot_profile.app_id if raw.bot_profile else "")
    return tuple(each for each in (raw.bot_id, app_id) if each)


def _shown_text(raw: SlackMessage) -> str:
    """Blocks are what people see, and only they hold code exactly as it was typed.

    Only `text` may hold the name of a user group.
    """
    shown = blocks_text(raw.blocks) or raw.text
    for group in _NAMED_GROUP.finditer(raw.text):
        shown = shown.replace(f"<!subteam^{group[1]}>", group[0])
    return shown


def _other_bots_text(raw: SlackMessage) -> str:
    """A bot that lays out its own blocks may say something else in its notification text."""
    notification = raw.text
    if not notification or not raw.blocks or raw.blocks[0].type == "rich_text":
        return _shown_text(raw)
    shown = blocks_text(raw.blocks)
    return shown if notification in shown else join_lines([notification, shown])


def _is_forwarded(attachment: Attachment) -> bool:
    return attachment.is_share or attachment.is_msg_unfurl


def _is_link_preview(attachment: Attachment) -> bool:
    return attachment.from_url or attachment.original_url


def _forwarded_text(attachment: Attachment) -> str:
    name = attachment.author_name or attachment.author_subname
    author = escape(name) if name else f"<@{attachment.author_id or 'someone'}>"
    text = join_lines(blocks_text(shared.message.blocks) for shared in attachment.message_blocks)
    spoken = map(transcripts.as_text, attachment.files)
    return f"{author}: {join_lines([text or _attachment_text(attachment), *spoken])}"


def _attachment_text(attachment: Attachment) -> str:
    parts = [attachment.pretext, attachment.title, attachment.title_link, attachment.text]
    parts += [f"{field.title}: {field.value}" for field in attachment.fields]
    parts.append(blocks_text(attachment.blocks))
    body = join_lines(parts) or attachment.fallback
    return join_lines([body, attachment.footer])
