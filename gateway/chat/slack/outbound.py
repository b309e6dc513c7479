"""Our replies as Slack's message bodies."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gateway.chat.markdown import split as markdown
from gateway.chat.markdown.split import MarkdownDialect
from gateway.chat.text import ZERO_WIDTH
from gateway.chat.slack.api import Json
from gateway.chat.slack.inbound import escape
from gateway.model.chat import MAX_FOOTER, Button, Post, Reply

_EVENT_TYPE = "threadhand_post"
_FILE_MARK = "threadhand:"
_PREVIEW_BYTES = 3000  # chat.update refuses more than 4,000, even beside blocks

_ANGLE = re.compile(r"(?:(?<!\\)\\)?<(?!https?://[^\s<>|]+>)")
_BARE_PING = re.compile(r"(?<![\w/])@(?=(?:here|channel|everyone)\b)", re.IGNORECASE)
_PING_AS_LINK = re.compile(r"\][(:]\s*+(?=[!@])")
_PING = re.compile(r"<(?=@[\w.-]++[>|]|!(?:here|channel|everyone|group|subteam))", re.IGNORECASE)
_THEN_A_BREAK = rf"\g<0>{ZERO_WIDTH}"


def _prose(text: str) -> str:
    """Without `<` there is no mention, so `>` can stay and quotations with it."""
    text = _BARE_PING.sub(_THEN_A_BREAK, _ANGLE.sub("&lt;", text))
    return _PING_AS_LINK.sub(_THEN_A_BREAK, text)


def _code(text: str) -> str:
    """Entities might show in code, so only a live mention is changed, and invisibly."""
    return _PING.sub(_THEN_A_BREAK, text)


def _inert(rendered: str) -> str:
    return rendered.replace("<", "&lt;").replace(">", "&gt;")


# Slack allows 12,000 characters, and 50 blocks once it has expanded the Markdown.
MARKDOWN = MarkdownDialect(limit=11_500, prose=_prose, code=_code, native_tables=True, max_parts=22)
_SECTION = MarkdownDialect(limit=3000, prose=_inert, code=_inert)


def split(reply: Reply) -> list[Post]:
    posts = [Post(chunk) for chunk in markdown.split(reply.text, MARKDOWN)]
    if not posts and (reply.footer or reply.buttons or not reply.files):
        posts = [Post("")]
    if posts:
        posts[-1] = replace(posts[-1], footer=reply.footer[:MAX_FOOTER], buttons=reply.buttons)
    posts += (Post("", file=file) for file in reply.files)
    posts[0] = replace(posts[0], notify=reply.notify, reply_to=reply.reply_to, title=reply.title)
    return posts


def bodies(post: Post) -> Iterator[Json]:
    """The post as Markdown, then in plainer forms for when Slack rejects the one before."""
    text = _inert(post.text or post.footer) or ZERO_WIDTH
    preview = text.encode(errors="replace")[:_PREVIEW_BYTES].decode(errors="ignore")
    tail = _tail(post)
    body = [{"type": "markdown", "text": post.text}] if post.text else []
    yield {"text": preview, "blocks": body + tail}
    sections = [
        {"type": "section", "text": _mrkdwn(chunk)} for chunk in markdown.split(post.text, _SECTION)
    ]
    yield {"text": preview, "blocks": sections + tail}
    last_line = " ".join(filter(None, (post.notify and f"<@{post.notify}>", escape(post.footer))))
    yield {"text": f"{_inert(post.text)}\n{last_line}".strip() or ZERO_WIDTH, "blocks": []}


def caption(post: Post, name: str, key: str) -> list[Json]:
    """An upload takes no metadata, so the key is the id of the block that names the file."""
    return [{**_small_print(post.notify, name), "block_id": _FILE_MARK + key}]


def metadata(key: str) -> Json:
    return {"event_type": _EVENT_TYPE, "event_payload": {"key": key}}


def key_of(raw: Json) -> str | None:
    if (data := raw.get("metadata") or {}).get("event_type") == _EVENT_TYPE:
        return str(data.get("event_payload", {}).get("key"))
    ids = (block.get("block_id", "") for block in raw.get("blocks") or ())
    return next((id_.removeprefix(_FILE_MARK) for id_ in ids if id_.startswith(_FILE_MARK)), None)


def _tail(post: Post) -> list[Json]:
    blocks = [_small_print(post.notify, post.footer)] if post.notify or post.footer else []
    if post.buttons:
        buttons = [_button(number, button) for number, button in enumerate(post.buttons)]
        blocks.append({"type": "actions", "elements": buttons})
    return blocks


def _small_print(notify: str, text: str) -> Json:
    """A mention here notifies as well as one in the body, and stays out of the answer."""
    elements = [_mrkdwn(f"<@{notify}>")] if notify else []
    if text:
        elements.append({"type": "plain_text", "text": _code(text[:MAX_FOOTER]), "emoji": False})
    return {"type": "context", "elements": elements}


def _mrkdwn(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # or Slack links a bare @here


def _button(number: int, button: Button) -> Json:
    label = _code(button.label.strip()) or "…"
    return {
        "type": "button",
        "text": {"type": "plain_text", "text": label if len(label) <= 75 else label[:74] + "…"},
        "action_id": f"button-{number}",
        "value": button.action,
        **({} if button.style == "plain" else {"style": button.style}),
    }
