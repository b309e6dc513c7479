"""Slack's messages as ours. Text stays in Slack's encoding until `SlackDirectory.readable`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gateway.chat.slack.api import Json
from gateway.model.chat import FileRef, Message, Place

_CONTENT = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
_OPENING_MENTION = re.compile(r"\s*<(?:@|!subteam\^)(\w+)")
_STYLES = {"code": "`", "bold": "**", "italic": "_", "strike": "~~"}


@dataclass(frozen=True)
class BotIdentity:
    """Who the bot is."""

    user: str = ""
    bot: str = ""
    team: str = ""
    enterprise: str = ""

    def wrote(self, raw: Json) -> bool:
        return raw.get("user") == self.user or raw.get("bot_id") == self.bot


def micros(ts: str) -> int:
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0")[:6])


def timestamp(at: int) -> str:
    return "{}.{:06}".format(*divmod(max(at, 0), 10**6))


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def place_of(channel: str, raw: Json) -> Place:
    """A thread's first message belongs to the channel, with or without replies."""
    thread = raw.get("thread_ts") or ""
    return Place("slack", channel, "" if thread == raw.get("ts") else thread)


def to_message(channel: str, raw: Json, me: BotIdentity) -> Message | None:
    """None for joins, topic changes and the like."""
    if raw.get("subtype") not in _CONTENT or not (author := raw.get("user") or raw.get("bot_id")):
        return None
    own = me.wrote(raw)
    bot_name = ""
    if own or raw.get("bot_id") or author == "USLACKBOT":
        bot_name = raw.get("username") or (raw.get("bot_profile") or {}).get("name") or "bot"

    text = _content(raw.get("blocks"), raw.get("text"), fallback_adds=bool(bot_name) and not own)
    opening = _OPENING_MENTION.match(text)
    addresses_other = bool(opening and opening[1] != me.user)
    text, mentions = re.subn(rf"<@{me.user}(?:\|[^<>]*)?>[:,]?[ \xa0]?", "", text)

    quoted, files = [], list(raw.get("files") or ())
    for attachment in raw.get("attachments") or ():
        if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
            quoted.append(_forwarded(attachment))
            files += attachment.get("files") or ()
        elif not (attachment.get("from_url") or attachment.get("original_url")):  # a link preview
            text = _lines((text, _attachment(attachment)))

    return Message(
        place=place_of(channel, raw),
        id=raw["ts"],
        at=micros(raw["ts"]),
        author=author,
        text=text.strip(),
        quoted=_lines(quoted),
        files=tuple(file_ref(file) for file in files if file.get("mode") != "tombstone"),
        direct=channel.startswith("D"),
        addressed=bool(mentions) or (raw.get("parent_user_id") == me.user and not addresses_other),
        addresses_other=addresses_other,
        bot_name=bot_name,
        own=own,
    )


def file_ref(file: Json) -> FileRef:
    name = file.get("name") or file.get("title") or file["id"]
    return FileRef(
        id=file["id"],
        name=name,
        size=file.get("size") or 0,
        media_type=file.get("mimetype") or "",
        url=file.get("url_private") or "",
        is_paste=file.get("mode") == "snippet" and name.partition(".")[0] == "Untitled",
    )


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))


def _content(blocks: list[Json] | None, fallback: str | None, fallback_adds: bool = False) -> str:
    """Blocks are what people see, and only they hold code exactly as it was typed."""
    shown = _lines(map(_block, blocks or ()))
    if fallback_adds and fallback and blocks and blocks[0].get("type") != "rich_text":
        return shown if fallback in shown else _lines((fallback, shown))
    return shown or fallback or ""


def _forwarded(attachment: Json) -> str:
    author = attachment.get("author_name") or attachment.get("author_subname")
    name = escape(author) if author else f"<@{attachment.get('author_id', 'someone')}>"
    blocks = [
        block
        for shared in attachment.get("message_blocks") or ()
        for block in shared.get("message", {}).get("blocks") or ()
    ]
    return f"{name}: {_content(blocks, _attachment(attachment))}"


def _attachment(attachment: Json) -> str:
    parts = [attachment.get(key) for key in ("pretext", "title", "title_link", "text")]
    for field in attachment.get("fields") or ():
        parts.append(f"{field.get('title', '')}: {field.get('value', '')}")
    parts += map(_block, attachment.get("blocks") or ())
    return _lines((_lines(parts) or attachment.get("fallback"), attachment.get("footer")))


def _block(node: Json | None) -> str:
    """The text of a block or an element. One of an unknown type gives whatever text it holds."""
    if not node:
        return ""
    children = node.get("elements") or ()
    match node.get("type"):
        case "rich_text":
            return _lines(_block(child).removesuffix("\n") for child in children)
        case "rich_text_section":
            return "".join(map(_styled, children))
        case "rich_text_quote":
            return "&gt; " + "".join(map(_styled, children)).replace("\n", "\n&gt; ")
        case "rich_text_preformatted":
            code = "".join(_inline(child, as_typed=True) for child in children)
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
            return f"{fence}\n{code}\n{fence}"
        case "rich_text_list":
            indent, ordered = "    " * node.get("indent", 0), node.get("style") == "ordered"
            return _lines(
                f"{indent}{f'{number}.' if ordered else '-'} {_block(child)}"
                for number, child in enumerate(children, node.get("offset", 0) + 1)
            )
        case "table":
            return _lines(" | ".join(map(_block, row)) for row in node.get("rows") or ())
        case "markdown" | "raw_text":
            return escape(node.get("text", ""))
        case "image":
            return f"[image: {escape(node.get('alt_text', ''))}]"
        case "button":
            return f"[{_block(node.get('text'))}]" + (f"({node['url']})" if "url" in node else "")
    text = node.get("text")
    parts = (*(node.get("fields") or ()), *children, node.get("accessory"))
    return _lines((text if isinstance(text, str) else _block(text), *map(_block, parts)))


def _styled(element: Json) -> str:
    style = element.get("style") or {}
    text = _inline(element, as_typed=bool(style.get("code")))
    if element.get("type") in ("text", "link") and (core := text.strip()):
        marks = [mark for name, mark in _STYLES.items() if style.get(name)]
        core = text if style.get("code") else core
        return text.replace(core, "".join((*reversed(marks), core, *marks)), 1)
    return text


def _inline(element: Json, as_typed: bool) -> str:
    match element.get("type"):
        case "user":
            return f"<@{element['user_id']}>"
        case "channel":
            return f"<#{element['channel_id']}>"
        case "usergroup":
            return f"<!subteam^{element['usergroup_id']}>"
        case "broadcast":
            return f"<!{element['range']}>"
        case "emoji":
            return f":{element['name']}:"
        case "link" if not as_typed and element.get("text"):
            return f"<{escape(element['url']).replace('|', '%7C')}|{escape(element['text'])}>"
    keys = ("text", "url", "fallback", "value")
    return escape(next((str(element[key]) for key in keys if element.get(key)), ""))
