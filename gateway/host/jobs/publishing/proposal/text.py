"""Makes a title and a description fit for a forge: of bounded length, and notifying nobody."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt

from gateway.text import printable_path

CREDIT = "Requested-by:"  # before the requester's name, in our commits and pull requests
MAX_TITLE_CHARS = 72
MAX_DESCRIPTION_CHARS = 10_000

_MARKDOWN = MarkdownIt("commonmark")
_MENTION_OR_OTHER = re.compile(
    r"(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"  # code
    r"|https?://[^\s<>]+|\]\([^()\s]*\)|\\[`\\]"  # an address, or an escape
    r"|(?P<stray_ticks>`+)"
    r"|(?<![A-Za-z0-9])\\?(?P<mention>@[A-Za-z0-9](?:[\w./-]*[A-Za-z0-9])?)",
    re.DOTALL,
)


def as_title(text: str) -> str:
    """One short line, which mentions nobody."""
    words = " ".join(text.split())
    title = "`".join(printable_path(part) for part in words.split("`"))
    if len(title) > MAX_TITLE_CHARS:
        title = f"{title[: MAX_TITLE_CHARS - 1]}…"
    return _without_mentions(title, stray_tick="'")


def as_description(markdown: str) -> str:
    """Of bounded length, and with each `@name` as code, of which a forge notifies nobody."""
    if len(markdown) > MAX_DESCRIPTION_CHARS:
        markdown = f"{markdown[:MAX_DESCRIPTION_CHARS]}…"
    lines = markdown.splitlines()
    # Code cannot span two blocks, so each is looked at alone. The last comes first, since the
    # lines of a block are replaced by one string.
    blocks = [token for token in _MARKDOWN.parse("\n".join(lines)) if token.map]
    for block in reversed(blocks):
        assert block.map
        start, end = block.map
        text = "\n".join(lines[start:end])
        if block.type == "inline":
            lines[start:end] = [_without_mentions(text)]
        elif block.type == "html_block":
            lines[start:end] = [_without_mentions(text, "<code>{}</code>", stray_tick="`")]
    return "\n".join(lines)


def leaves_block_open(markdown: str) -> bool:
    """Whether a paragraph after it would become part of its code block or its HTML comment."""
    return _MARKDOWN.parse(f"{markdown}\n\nend")[-1].type != "paragraph_close"


def _without_mentions(text: str, as_code: str = "`{}`", stray_tick: str = r"\`") -> str:
    def replacement(match: re.Match[str]) -> str:
        if match["mention"]:
            return as_code.format(match["mention"])
        if match["stray_ticks"]:  # it would pair up with one of ours
            return stray_tick * len(match[0])
        return match[0]

    return _MENTION_OR_OTHER.sub(replacement, text) if "@" in text else text
