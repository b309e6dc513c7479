"""Markdown as plain text for a notification, and as mrkdwn for the plainer layouts.

mrkdwn is Slack's older markup. All text is escaped last, so that none of it can mention anyone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING

import structlog

from gateway.chat.markdown import tables
from gateway.chat.markdown.blocks import Block, BlockKind, read_blocks
from gateway.chat.slack.encoding import escape
from gateway.chat.text import ZERO_WIDTH, clip_utf16, utf16_length, without_fences

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

log = structlog.get_logger()

_MAY_BE_MARKUP = re.compile(r"[\\`*_~\[<&#|>]|^ *[-+=]", re.MULTILINE)
_QUOTE = re.compile(r"^(?: {0,3}> ?)+")
_BULLET = re.compile(r"^(\s*+)[-*+] +")
_HEADING = re.compile(r"\s*+#{1,6}(?: +|$)")
_RULE = re.compile(r"\s*+([-*_=])(?: ?\1){2,}+\s*")
_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_UNFINISHED_LINK_OR_ENTITY = re.compile(r"(?<=.)(?:<[^<>]*|&\w*)\Z", re.DOTALL)

_STYLES = {"strong": "*", "em": "_", "s": "~"}
_FENCED = "```\n{}\n```"


def plain_text(markdown: str) -> str:
    """The words alone. They are not escaped."""
    if not _MAY_BE_MARKUP.search(markdown):  # so a short post need not load the parser
        return markdown
    try:
        return "\n".join(filter(None, map(_plain_block, read_blocks(markdown))))
    except Exception:  # a bug of ours must not cost the answer
        log.exception("cannot convert Markdown, so a notification shows it as it is")
        return markdown


def sections(markdown: str, limit: int) -> list[str]:
    """The text as mrkdwn, in parts whose `utf16_length` is within the limit."""
    try:
        return _packed(markdown, limit)
    except Exception:
        log.exception("cannot convert Markdown, so a post shows it as it is")
        return list(_cut(escape(markdown), limit))


def _packed(markdown: str, limit: int) -> list[str]:
    parts: list[str] = []
    for block in read_blocks(markdown):
        for piece in filter(str.strip, _pieces(block, limit)):
            if parts and utf16_length(joined := parts[-1] + block.separator + piece) <= limit:
                parts[-1] = joined
            else:
                parts.append(piece)
    return parts


def _plain_block(block: Block) -> str:
    if block.kind is BlockKind.CODE:
        return block.text
    if block.kind is BlockKind.TABLE:
        header, _, *body = map(tables.cells, block.text.split("\n"))
        return "\n".join(" · ".join(map(_plain_inline, row)) for row in (header, *body))
    return _prose(block.text, _plain_inline, heading="{}", quote="")


def _pieces(block: Block, limit: int) -> list[str]:
    if block.kind is BlockKind.CODE:
        code = block.text
    elif block.kind is BlockKind.TABLE:
        code = tables.aligned(block.text, _plain_inline)
    else:
        return list(_cut(_prose(block.text, _styled_inline, heading="*{}*", quote="&gt; "), limit))
    return [_FENCED.format(piece) for piece in _cut(_code(code), limit - len(_FENCED))]


def _cut(mrkdwn: str, limit: int) -> Iterator[str]:
    """Cut after a line or a word if possible, and not inside a link or an entity."""
    while utf16_length(mrkdwn) > limit:
        head = clip_utf16(mrkdwn, limit)
        end = head.rfind("\n") + 1 or head.rfind(" ") + 1 or len(head)
        head = _UNFINISHED_LINK_OR_ENTITY.sub("", head[:end])
        yield head.removesuffix("\n")
        mrkdwn = mrkdwn[len(head) :]
    yield mrkdwn


def _prose(text: str, inline: Callable[[str], str], *, heading: str, quote: str) -> str:
    """Neighbouring lines are read together, since emphasis or a link may span them."""
    shown = []
    for is_quoted, lines in groupby(text.split("\n"), key=lambda line: bool(_QUOTE.match(line))):
        unmarked = [
            _BULLET.sub(r"\1• ", line)
            for line in map(partial(_QUOTE.sub, ""), lines)
            if not _RULE.fullmatch(line)
        ]
        for is_heading, run in groupby(unmarked, key=lambda line: bool(_HEADING.match(line))):
            if is_heading:
                titles = [inline(_HEADING.sub("", line, count=1).replace("**", "")) for line in run]
                converted = [heading.format(title) for title in titles if title]
            else:
                converted = inline("\n".join(run)).split("\n")
            shown += [quote + line if is_quoted else line for line in converted]
    return "\n".join(shown)


def _plain_inline(markdown: str) -> str:
    return "".join(map(_words, _tokens(markdown)))


def _styled_inline(markdown: str) -> str:
    parts = []
    tokens = iter(_tokens(markdown))
    for token in tokens:
        if token.type == "link_open":
            parts.append(_link(str(token.attrs["href"]), _label(tokens)))
        elif token.type == "image":
            parts.append(_link(str(token.attrs["src"]), _words(token)))
        elif token.type == "code_inline":
            marks = "```" if "`" in token.content else "`"
            padding = ZERO_WIDTH if "`" in token.content else ""
            parts.append(marks + _code(padding + token.content + padding) + marks)
        else:
            parts.append(escape(_words(token)) or _STYLES.get(token.tag, ""))
    return "".join(parts)


def _label(tokens: Iterator[Token]) -> str:
    """Take the rest of a link from the tokens."""
    words = []
    for token in tokens:
        if token.type == "link_close":
            break
        words.append(_words(token))
    return " ".join("".join(words).split())


def _link(target: str, label: str) -> str:
    """Any other target, such as `!channel`, could make a mention."""
    if not _WEB_ADDRESS.match(target):
        return escape(label)
    if label in ("", target):
        return f"<{escape(target)}>"
    return f"<{escape(target)}|{escape(label)}>"


def _words(token: Token) -> str:
    if token.type == "image":
        return "".join(map(_words, token.children or ()))
    if token.type == "hardbreak":
        return "\n"
    if token.markup == "__":  # more often part of a name such as __init__ than bold
        return token.markup
    return token.content


def _code(code: str) -> str:
    return without_fences(escape(code))


def _tokens(markdown: str) -> list[Token]:
    (inline,) = _parser().parseInline(markdown)
    return inline.children or []


@cache
def _parser() -> MarkdownIt:
    """Without its rule for line breaks, the parser keeps the indentation of nested lists."""
    from markdown_it import MarkdownIt  # slow to import

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("newline")
