"""Replies in Discord's Markdown, cut to its size."""

import re
from dataclasses import replace

from gateway.chat.discord.marks import MARK_LENGTH
from gateway.chat.discord.pings import MAX_PINGS, Pings, ids_among
from gateway.chat.markdown.dialect import MarkdownDialect
from gateway.chat.posts import split_reply
from gateway.chat.text import ZERO_WIDTH, utf16_length, without_fences
from gateway.model.chat import MAX_FOOTER, Post, Reply

_MENTION = re.compile(r"@(?=everyone|here)|(?<=<)@(?=[!&]?\d)")
# What Discord would hide as a spoiler, or underline. Addresses and escapes match first, so that
# they stay as they are.
_MISREAD = re.compile(r"https?://\S+|\\.|(?P<misread>\|\||\b__[a-z]\w{0,40}?__\b)")
_DEEP_HEADING = re.compile(r"^#{4,6} ")
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}")
_IMAGE_SIGN = re.compile(r"!(?=\[[^\[\]]+\]\(https?://)")
_MARKUP = re.compile(r"[\\*_~`|<\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_DRAWN_RULE = "\N{BOX DRAWINGS LIGHT HORIZONTAL}" * 12


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _escape_misread(match: re.Match[str]) -> str:
    return _escape_markup(match[0]) if match["misread"] else match[0]


def _defuse_mentions(text: str) -> str:
    return _MENTION.sub("@" + ZERO_WIDTH, text)


def _escape_prose(text: str) -> str:
    """Discord has no rules, no images and only three levels of heading."""
    if _RULE.fullmatch(text):
        return _DRAWN_RULE
    text = _DEEP_HEADING.sub("### ", text)
    text = _IMAGE_SIGN.sub("", text)
    text = _MISREAD.sub(_escape_misread, text)
    return _defuse_mentions(text)


# Discord ends a code block at any three backticks, however long its fence was.
_MARKDOWN = MarkdownDialect(limit=2000, prose=_escape_prose, code=without_fences)


def split(reply: Reply) -> list[Post]:
    """Posts that still fit once `content` has added the mention, the footer and the mark."""
    others = ids_among(reply.also_notify, besides=reply.notify)
    first = others[:MAX_PINGS]
    overflow = [
        others[start : start + MAX_PINGS] for start in range(MAX_PINGS, len(others), MAX_PINGS)
    ]
    longest = Pings(users=ids_among([reply.notify]), roles=first)  # a role's mention is longer
    # The one character of text stands for the white space before the mark.
    sample = Post("#", reply.footer, buttons=reply.buttons, takes_words=reply.takes_words)
    # Should the buttons be refused, the footer grows.
    added = max(
        utf16_length(content(post, pings=longest)) for post in (sample, sample.without_buttons())
    )
    posts = split_reply(replace(reply, also_notify=first), _MARKDOWN, reserve=added + MARK_LENGTH)
    return posts + [Post("", also_notify=ids, private_to=reply.private_to) for ids in overflow]


def content(post: Post, mark: str = "", pings: Pings | None = None) -> str:
    """All that the message says: the mentions, the text, the footer and the key's mark.

    Without `pings`, it mentions only the asker.
    """
    pings = pings or Pings(users=ids_among([post.notify]))
    text = post.text
    if pings.markup:
        # Headings, lists and fences work only at the start of a line.
        separator = " " if text[:1].isalpha() else "\n"
        text = f"{pings.markup}{separator}{text}".rstrip()

    footer = " ".join((post.footer or _non_ascii_file_name(post))[:MAX_FOOTER].split())
    if footer:
        small_print = "-# " + _defuse_mentions(_escape_markup(footer))
        text = f"{text}\n{small_print}".lstrip("\n")

    if mark and text:
        # The mark stands apart, or it would become part of an address or a fence.
        text += "\n" if text.endswith("```") else " "
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text) + mark


def _non_ascii_file_name(post: Post) -> str:
    """Discord drops from a file's name whatever is not ASCII, so the footer shows such a name."""
    return post.file.name if post.file and not post.file.name.isascii() else ""
