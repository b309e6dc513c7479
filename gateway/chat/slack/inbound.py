"""Slack's messages as ours. Text stays in Slack's encoding until `SlackDirectory.readable`."""

from __future__ import annotations

import re

from gateway.chat.slack.api import Json
from gateway.chat.slack.block_text import block_text
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import BotIdentity, is_dm, place_of, to_microseconds
from gateway.chat.text import join_lines
from gateway.model.chat import FileRef, Message

_WRITTEN_SUBTYPES = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
_OPENING_MENTION = re.compile(r"\s*<(?:@|!subteam\^)(\w+)")
_SLACKBOT = "USLACKBOT"


def to_message(channel: str, raw: Json, me: BotIdentity) -> Message | None:
    """The message as ours, or None for joins, topic changes and the like."""
    author = raw.get("user") or raw.get("bot_id")
    if raw.get("subtype") not in _WRITTEN_SUBTYPES or not author:
        return None
    own = me.wrote(raw)
    by_a_bot = own or bool(raw.get("bot_id")) or author == _SLACKBOT

    text = _other_bots_text(raw) if by_a_bot and not own else _shown_text(raw)
    opening = _OPENING_MENTION.match(text)
    addresses_other = opening is not None and opening[1] != me.user
    text, mentions_of_bot = re.subn(rf"<@{me.user}(?:\|[^<>]*)?>[:,]?[ \xa0]?", "", text)
    replies_to_bot = raw.get("parent_user_id") == me.user and not addresses_other

    quoted = []
    files = list(raw.get("files") or ())
    for attachment in raw.get("attachments") or ():
        if _is_forwarded(attachment):
            quoted.append(_forwarded_text(attachment))
            files += attachment.get("files") or ()
        elif not _is_link_preview(attachment):
            text = join_lines([text, _attachment_text(attachment)])

    return Message(
        place=place_of(channel, raw),
        id=raw["ts"],
        at=to_microseconds(raw["ts"]),
        author=author,
        text=text.strip(),
        quoted=join_lines(quoted),
        files=tuple(to_file_ref(file) for file in files if not _is_deleted(file)),
        direct=is_dm(channel),
        addressed=mentions_of_bot > 0 or replies_to_bot,
        addresses_other=addresses_other,
        bot_name=_bot_name(raw) if by_a_bot else "",
        own=own,
    )


def to_file_ref(file: Json) -> FileRef:
    name = file.get("name") or file.get("title") or file["id"]
    return FileRef(
        id=file["id"],
        name=name,
        size=file.get("size") or 0,
        media_type=file.get("mimetype") or "",
        url=file.get("url_private") or "",
        is_paste=file.get("mode") == "snippet" and name.partition(".")[0] == "Untitled",
    )


def _is_deleted(file: Json) -> bool:
    return file.get("mode") == "tombstone"


def _bot_name(raw: Json) -> str:
    profile = raw.get("bot_profile") or {}
    return str(raw.get("username") or profile.get("name") or "bot")


def _blocks_text(blocks: list[Json] | None) -> str:
    return join_lines(block_text(block) for block in blocks or ())


def _shown_text(raw: Json) -> str:
    """Blocks are what people see, and only they hold code exactly as it was typed."""
    return _blocks_text(raw.get("blocks")) or raw.get("text") or ""


def _other_bots_text(raw: Json) -> str:
    """A bot that lays out its own blocks may say something else in its notification text."""
    blocks = raw.get("blocks")
    notification = raw.get("text")
    if not notification or not blocks or blocks[0].get("type") == "rich_text":
        return _shown_text(raw)
    shown = _blocks_text(blocks)
    return shown if notification in shown else join_lines([notification, shown])


def _is_forwarded(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _is_link_preview(attachment: Json) -> bool:
    return bool(attachment.get("from_url") or attachment.get("original_url"))


def _forwarded_text(attachment: Json) -> str:
    name = attachment.get("author_name") or attachment.get("author_subname")
    author = escape(name) if name else f"<@{attachment.get('author_id', 'someone')}>"
    blocks: list[Json] = []
    for shared in attachment.get("message_blocks") or ():
        blocks += shared.get("message", {}).get("blocks") or ()
    return f"{author}: {_blocks_text(blocks) or _attachment_text(attachment)}"


def _attachment_text(attachment: Json) -> str:
    parts = [attachment.get(key) for key in ("pretext", "title", "title_link", "text")]
    for field in attachment.get("fields") or ():
        parts.append(f"{field.get('title', '')}: {field.get('value', '')}")
    parts.append(_blocks_text(attachment.get("blocks")))
    body = join_lines(parts) or attachment.get("fallback")
    return join_lines([body, attachment.get("footer")])
