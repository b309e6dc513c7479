"""Our replies as Slack's message bodies."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gateway.chat.markdown.dialect import MarkdownDialect
from gateway.chat.posts import split_reply
from gateway.chat.slack import mrkdwn
from gateway.chat.slack.api import Json
from gateway.chat.slack.encoding import escape
from gateway.chat.text import ZERO_WIDTH, join_lines
from gateway.model.chat import MAX_FOOTER, Button, Form, Post, Reply

# A post carries its key in metadata of this type. An upload takes no metadata, so it carries the
# key in the id of its caption's block, after this prefix.
_KEY_EVENT_TYPE = "threadhand_post"
_KEY_BLOCK_PREFIX = "threadhand:"

_NOTIFICATION_BYTES = 3000  # chat.update refuses more than 4,000, even beside blocks
_MAX_SECTION = 3000
_MAX_TEXT = 40_000  # Slack cuts off the rest
_MAX_BUTTON_LABEL = 75
_MAX_MENTIONS = 50  # more would not fit beside the longest text

_PERSON_ID = re.compile(r"[UW][A-Z0-9]{2,20}")
_GROUP_ID = re.compile(r"S[A-Z0-9]{2,20}")

# An address matches first and stays as it is, since Slack decodes nothing in a link's target.
_ADDRESS_OR_ENTITY = re.compile(r"(?P<address>https?://[^\s<>)\]]+)|(?:(?<!\\)\\)?&(?=#?\w+;)")
_UNFINISHED_ENTITY = re.compile(r"&\w*\Z")
_ANGLE_OUTSIDE_LINK = re.compile(r"(?:(?<!\\)\\)?<(?!https?://[^\s<>|]+>)")
_BARE_PING = re.compile(r"(?<![\w/])@(?=(?:here|channel|everyone)\b)", re.IGNORECASE)
_PING_AS_LINK = re.compile(r"\][(:]\s*+(?=\\?[!@])")
# A link's target may also stand on the line after its label.
_PING_AS_TARGET = re.compile(
    r"^[\s>]*+(?=\\?(?:!(?:here|channel|everyone|group|subteam)\b|@[UW][A-Z]*+\d))"
)
_PING = re.compile(r"<(?=@[\w.-]++[>|]|!(?:here|channel|everyone|group|subteam))", re.IGNORECASE)


def _defuse(ping: re.Pattern[str], text: str) -> str:
    """Put an invisible character after each match, so that Slack sees no mention there."""
    return ping.sub(rf"\g<0>{ZERO_WIDTH}", text)


def _escape_prose(text: str) -> str:
    """Without `<` there is no mention, so `>` can stay, and quotations with it."""
    text = _ADDRESS_OR_ENTITY.sub(lambda match: match["address"] or "&amp;", text)
    text = _ANGLE_OUTSIDE_LINK.sub("&lt;", text)
    for ping in (_BARE_PING, _PING_AS_LINK, _PING_AS_TARGET):
        text = _defuse(ping, text)
    return text


def _escape_code(text: str) -> str:
    """Entities might show in code, so only a live mention is changed, and invisibly."""
    return _defuse(_PING, text)


# Slack allows 12,000 characters, and 50 blocks once it has expanded the Markdown.
MARKDOWN = MarkdownDialect(
    limit=11_500, prose=_escape_prose, code=_escape_code, native_tables=True, max_parts=22
)


def split(reply: Reply) -> list[Post]:
    return split_reply(reply, MARKDOWN)


def bodies(post: Post) -> Iterator[Json]:
    """The post's layouts, richest first. Each is for when Slack rejects the one before."""
    is_rich = post.form is Form.RICH
    if is_rich:
        yield _with_blocks(post, _markdown_blocks(post))
    if is_rich or post.buttons:  # beside blocks, such as those of buttons, Slack shows no `text`
        yield _with_blocks(post, _section_blocks(post))
    yield {"text": _text_alone(post.without_buttons()), "blocks": []}


def metadata(key: str) -> Json:
    return {"event_type": _KEY_EVENT_TYPE, "event_payload": {"key": key}}


def caption(post: Post, file_name: str, key: str) -> list[Json]:
    """The blocks that go with an upload: they name the file, and carry the key."""
    block = _small_print(_mentions(post), file_name)
    block["block_id"] = _KEY_BLOCK_PREFIX + key
    return [block]


def key_of(raw: Json) -> str | None:
    """The key under which a message was sent, from its `metadata` or its `caption`."""
    data = raw.get("metadata") or {}
    if data.get("event_type") == _KEY_EVENT_TYPE:
        return str(data.get("event_payload", {}).get("key"))
    for block in raw.get("blocks") or ():
        block_id: str = block.get("block_id", "")
        if block_id.startswith(_KEY_BLOCK_PREFIX):
            return block_id.removeprefix(_KEY_BLOCK_PREFIX)
    return None


def _mentions(post: Post) -> str:
    """Of those to notify, only Slack's people and user groups can be mentioned."""
    mentions = [f"<@{post.notify}>"] if post.notify else []
    for entry in post.also_notify:
        if _PERSON_ID.fullmatch(entry):
            mentions.append(f"<@{entry}>")
        elif _GROUP_ID.fullmatch(entry):
            mentions.append(f"<!subteam^{entry}>")
    return " ".join(list(dict.fromkeys(mentions))[:_MAX_MENTIONS])


def _with_blocks(post: Post, blocks: list[Json]) -> Json:
    return {"text": _notification(post), "blocks": blocks + _closing_blocks(post)}


def _notification(post: Post) -> str:
    """What a phone shows, which is never empty. It sees nothing of the blocks."""
    words = mrkdwn.plain_text(post.text[:_NOTIFICATION_BYTES])
    words = _defuse(_BARE_PING, escape(words.strip() or post.footer))
    text = f"{_mentions(post)} {words}".strip() or ZERO_WIDTH
    clipped = text.encode(errors="replace")[:_NOTIFICATION_BYTES].decode(errors="ignore")
    return _UNFINISHED_ENTITY.sub("", clipped)


def _markdown_blocks(post: Post) -> list[Json]:
    return [{"type": "markdown", "text": post.text}] if post.text else []


def _section_blocks(post: Post) -> list[Json]:
    parts = mrkdwn.sections(post.text, _MAX_SECTION)
    return [{"type": "section", "text": _mrkdwn(part)} for part in parts]


def _text_alone(post: Post) -> str:
    """This is the notification too, so the mentions come first."""
    text = "\n".join(mrkdwn.sections(post.text, _MAX_TEXT))
    return join_lines([_mentions(post), text, escape(post.footer)]) or ZERO_WIDTH


def _closing_blocks(post: Post) -> list[Json]:
    """What follows the text: the mention and the footer, and then the buttons."""
    blocks = []
    mentions = _mentions(post)
    if mentions or post.footer:
        blocks.append(_small_print(mentions, post.footer))
    if post.buttons:
        buttons = [_button(number, button) for number, button in enumerate(post.buttons)]
        blocks.append({"type": "actions", "elements": buttons})
    return blocks


def _small_print(mentions: str, text: str) -> Json:
    """A mention here notifies as well as one in the body, and stays out of the answer."""
    elements = []
    if mentions:
        elements.append(_mrkdwn(mentions))
    if text:
        shown = _defuse(_PING, text[:MAX_FOOTER])
        elements.append({"type": "plain_text", "text": shown, "emoji": False})
    return {"type": "context", "elements": elements}


def _mrkdwn(text: str) -> Json:
    # Without `verbatim`, Slack would make a mention of a bare @here.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _button(number: int, button: Button) -> Json:
    label = _defuse(_PING, button.label.strip()) or "…"
    if len(label) > _MAX_BUTTON_LABEL:
        label = label[: _MAX_BUTTON_LABEL - 1] + "…"
    element = {
        "type": "button",
        "text": {"type": "plain_text", "text": label},
        "action_id": f"button-{number}",
        "value": button.action,
    }
    if button.style != "plain":
        element["style"] = button.style
    return element
