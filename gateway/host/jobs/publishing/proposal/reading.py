"""Reads a title and a description out of an agent's answer.

`prompt_text` asks for this form, and models stray from it in many ways:

TITLE: one line
DESCRIPTION:
Markdown
"""

from __future__ import annotations

import json
import re

from markdown_it import MarkdownIt

from backends.text import well_formed
from gateway.forge.interface import Proposal

_MAX_ANSWER_CHARS = 50_000
_MAX_ANSWER_LINES = 1_000
_MAX_UNLABELLED_TITLE_CHARS = 100

_MARKDOWN = MarkdownIt("commonmark")


def _label(words: str) -> re.Pattern[str]:
    """Matches `Title: text`, also in bold or as a heading, and a heading that is only the word."""
    prefix = r"(?:(?:pr|pull request|commit|suggested|proposed) ){0,2}"
    return re.compile(rf"[-#*_\d. ]{{0,8}}{prefix}(?:{words})[*_ ]{{0,4}}(:|$)", re.IGNORECASE)


_TITLE_LABEL = _label("title|subject")
_DESCRIPTION_LABEL = _label("description|body")
_SECTION = _label("summary|description|changes|overview|what|why|pull request")
_HEADING = re.compile(r"#{1,3} +(.+)|\*\*([^*]+)\*\*$")
_PREAMBLE = re.compile(r"(?i)(here|sure|certainly|okay|ok|below|based on|let me|i|i'\w+)\b|.*:$")
_REFUSAL = re.compile(r"(?i)(sorry|unfortunately|error)\b|.*\?$")
_FENCE = re.compile(r"(`{3,}|~{3,}) *(?:markdown|md|text|txt|json)?", re.IGNORECASE)
_RULE = re.compile(r"[-=*_]{3,}")
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)


def read_proposal(answer: str) -> Proposal | None:
    """None if nothing in it looks like a title."""
    text = _THINKING.sub("", well_formed(answer[:_MAX_ANSWER_CHARS])).replace("\0", "")
    lines = _unwrapped(text.strip().splitlines()[:_MAX_ANSWER_LINES])
    if from_json := _read_json("\n".join(lines)):
        return from_json
    title, rest = _labelled_title(lines) or _unlabelled_title(lines)
    title = _undecorated(title)
    if not any(character.isalnum() for character in title):
        return None
    return Proposal(title, _description(rest))


def _unwrapped(lines: list[str]) -> list[str]:
    """What is inside a code fence around the whole proposal, if there is one."""
    is_past_preamble = False
    for start, line in enumerate(map(str.strip, lines)):
        if _TITLE_LABEL.match(line):
            break
        opening = _FENCE.fullmatch(line)
        inside = lines[start + 1 :] if opening else []
        if opening and inside and (not is_past_preamble or _TITLE_LABEL.match(inside[0])):
            # The last fence closes it: models do not lengthen it for the code blocks inside.
            ends = [number for number, each in enumerate(inside) if each.strip() == opening[1]]
            return inside[: ends[-1]] if ends else inside
        if line and not _PREAMBLE.match(line):
            is_past_preamble = True
    return lines


def _read_json(text: str) -> Proposal | None:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match fields:
        case {"title": str(title), "description": str(text)} | {
            "title": str(title),
            "body": str(text),
        } if title.strip():
            return Proposal(well_formed(title), well_formed(text))
    return None


def _labelled_title(lines: list[str]) -> tuple[str, list[str]] | None:
    """The title after the first label, on that line or a later one, and the lines after it."""
    for number, line in enumerate(lines):
        if label := _TITLE_LABEL.match(line):
            rest = _trimmed([_after(label), *lines[number + 1 :]])
            if rest and _FENCE.fullmatch(rest[0].strip()):  # the title has a code block of its own
                return "".join(rest[1:2]), rest[3:]
            if not rest or _DESCRIPTION_LABEL.match(rest[0]):
                return "", []
            return rest[0], rest[1:]
    return None


def _unlabelled_title(lines: list[str]) -> tuple[str, list[str]]:
    """The first line after any preamble, if it is a heading or looks like a commit's subject."""
    for number, line in enumerate(map(str.strip, lines)):
        rest = lines[number + 1 :]
        if _SECTION.match(line):
            break
        if heading := _HEADING.match(line):
            return heading[1] or heading[2], rest
        if not line or _RULE.fullmatch(line) or _PREAMBLE.match(line):
            continue
        if line.endswith(".") and _is_title_heading(_trimmed(rest)):
            continue
        has_body = len(rest) > 1 and not rest[0].strip()
        if has_body and len(line) <= _MAX_UNLABELLED_TITLE_CHARS and not _REFUSAL.match(line):
            return line, rest
        break
    return "", []


def _is_title_heading(lines: list[str]) -> bool:
    """Whether the lines begin with a heading that is not a section's."""
    return bool(lines and lines[0].startswith("# ") and not _SECTION.match(lines[0]))


def _undecorated(title: str) -> str:
    title = re.sub(r"^#+ ", "", title.strip())
    for mark in ("**", "`", '"', "'"):
        inner = title.removeprefix(mark).removesuffix(mark)
        if title == f"{mark}{inner}{mark}" and mark not in inner:
            title = inner
    if title.count("**") == 1:  # the bold began before the label
        title = title.removesuffix("**")
    return title.strip()


def _description(lines: list[str]) -> str:
    """A heading "Description" stays, since a template may have it. A label with a colon goes."""
    lines = _trimmed(lines)
    label = _DESCRIPTION_LABEL.match(lines[0]) if lines else None
    if label and (label[1] or not lines[0].startswith("#")):
        lines = _trimmed([_after(label), *lines[1:]])
    return "\n".join(lines[1:-1] if _is_one_code_block(lines) else lines).strip()


def _is_one_code_block(lines: list[str]) -> bool:
    blocks = _MARKDOWN.parse("\n".join(lines))
    if len(blocks) != 1 or len(lines) < 2:
        return False
    return all(_FENCE.fullmatch(line.strip()) for line in (lines[0], lines[-1]))


def _after(label: re.Match[str]) -> str:
    """The rest of the label's line, without the end of the label's own bold."""
    return re.sub(r"^[*_]{1,2}(?= |$)", "", label.string[label.end() :]).strip()


def _trimmed(lines: list[str]) -> list[str]:
    """Without the empty lines and rules at either end."""
    filled = [
        number
        for number, line in enumerate(lines)
        if line.strip() and not _RULE.fullmatch(line.strip())
    ]
    return lines[filled[0] : filled[-1] + 1] if filled else []
