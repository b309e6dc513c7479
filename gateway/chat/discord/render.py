"""Replies in Discord's Markdown, cut to its size."""

import re
from dataclasses import replace

from gateway.chat.discord.ids import MARK_LENGTH
from gateway.chat.markdown import split as markdown
from gateway.chat.markdown.split import utf16_length
from gateway.chat.text import ZERO_WIDTH
from gateway.model.chat import MAX_FOOTER, Post, Reply

LIMIT = 2000

_MENTION = re.compile(r"@(?=everyone|here)|(?<=<)@(?=[!&]?\d)")
# What Discord would hide as a spoiler or underline, unless it is part of an address.
_MISREAD = re.compile(r"https?://\S+|\\.|(\|\||\b__[a-z]\w{0,40}?__\b)")
_DEEP_HEADING = re.compile(r"^#{4,6} ")
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}")
_IMAGE = re.compile(r"!(?=\[[^\[\]]+\]\(https?://)")
_FENCE = re.compile(r"``(?=`)")
_MARKUP = re.compile(r"[\\*_~`|<\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _prose(text: str) -> str:
    if _RULE.fullmatch(text):
        return "\N{BOX DRAWINGS LIGHT HORIZONTAL}" * 12
    text = _IMAGE.sub("", _DEEP_HEADING.sub("### ", text))
    text = _MISREAD.sub(lambda match: _escaped(match[1]) if match[1] else match[0], text)
    return _MENTION.sub("@" + ZERO_WIDTH, text)


def _code(text: str) -> str:
    """Discord ends a block at any three backticks, however long the fence was."""
    return _FENCE.sub("``" + ZERO_WIDTH, text)


DIALECT = markdown.MarkdownDialect(limit=LIMIT, prose=_prose, code=_code)


def split(reply: Reply) -> list[Post]:
    footer = reply.footer[:MAX_FOOTER]
    frame = content(Post("#", footer=footer, notify=reply.notify))
    chunks = markdown.split(reply.text, DIALECT, reserve=utf16_length(frame) + MARK_LENGTH)
    if not chunks and (footer or reply.buttons or not reply.files):
        chunks = [""]
    posts = [Post(chunk, title=reply.title) for chunk in chunks]
    if posts:
        posts[-1] = replace(posts[-1], footer=footer, buttons=reply.buttons)
    posts += [Post("", file=file, title=reply.title) for file in reply.files]
    posts[0] = replace(posts[0], notify=reply.notify, reply_to=reply.reply_to)
    return posts


def content(post: Post, mark: str = "") -> str:
    """All that the message says: the mention, the text, the footer and the key's mark."""
    text = post.text
    if post.notify:  # headings, lists and fences work only at the start of a line
        gap = " " if text[:1].isalpha() else "\n"
        text = f"<@{post.notify}>{gap}{text}".rstrip()
    if footer := " ".join(post.footer[:MAX_FOOTER].split()):
        text = f"{text}\n-# {_MENTION.sub('@' + ZERO_WIDTH, _escaped(footer))}".lstrip("\n")
    if mark and text:  # apart, or it would become part of an address or a fence
        text += "\n" if text.endswith("```") else " "
    return _SURROGATE.sub("\ufffd", text) + mark


def clip(text: str, limit: int) -> str:
    return text.encode("utf-16-le", "replace")[: 2 * limit].decode("utf-16-le", "ignore")
