"""Splits a setting's text into items, whichever way of writing a list someone has used."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gateway.settings.text_files import with_plain_characters

_BETWEEN_WORDS = re.compile(r"[,;\s]")
_BETWEEN_PHRASES = re.compile(r"[,\n]")
# Docker's --env-file leaves a comment in the value. A file's name may start with `#`.
_COMMENT_AFTER_WORDS = re.compile(r"(?<=\s)#.*")
_COMMENT_AMONG_PHRASES = re.compile(r"(?<!\S)#(?!\S).*")

_IN_QUOTES = re.compile(r"([\"'])(?P<text>.*)\1")
_ALL_IN_ONE_PAIR_OF_QUOTES = re.compile(r"([\"'])(?P<text>(?:(?!\1).)*\S)\s*\1", re.DOTALL)
_JSON_LIST = re.compile(r"\[\s*(?P<text>[\"'].*[\"'])\s*\]", re.DOTALL)
_ALL_IN_SQUARE_BRACKETS = re.compile(r"\[(?P<text>(?:[^][]|\[[^][]+\])*)\]")
_RANGES_OF_A_GLOB = re.compile(r"!?(?:\w-\w)+")  # as in [0-9]
_IPV6_ADDRESS = re.compile(r"[\da-fA-F]*(?::[\da-fA-F.]*){2,}")  # as in [::1]


def words(text: str) -> tuple[str, ...]:
    """Items that hold no space, such as ids. Each is returned once."""
    return _items(text, _BETWEEN_WORDS, _COMMENT_AFTER_WORDS)


def phrases(text: str) -> tuple[str, ...]:
    """Items that may hold spaces, such as globs. Each is returned once."""
    return _items(text, _BETWEEN_PHRASES, _COMMENT_AMONG_PHRASES)


def _items(text: str, separator: re.Pattern[str], comment: re.Pattern[str]) -> tuple[str, ...]:
    text = "".join(split_outside_brackets(with_plain_characters(text), comment)).strip()
    pieces = [piece.strip() for piece in split_outside_brackets(_unwrapped(text), separator)]
    items = [_without_quotes(piece) for piece in pieces if piece]
    if text and not items:
        raise ValueError("has separators but no entries. Leave it empty for the default.")
    return tuple(dict.fromkeys(items))


def _unwrapped(text: str) -> str:
    """Takes off quotes and square brackets that stand round the whole list."""
    if quoted := _ALL_IN_ONE_PAIR_OF_QUOTES.fullmatch(text):
        text = quoted["text"]
    listed = _JSON_LIST.fullmatch(text) or _ALL_IN_SQUARE_BRACKETS.fullmatch(text)
    # `[]` stays an item that matches nothing, since no items at all can mean everything.
    if listed and listed["text"].strip() and not _needs_its_brackets(listed["text"]):
        return listed["text"]
    return text


def _needs_its_brackets(inner: str) -> bool:
    """Whether the square brackets belong to one item, as in `[0-9]` or `[::1]`."""
    return bool(_RANGES_OF_A_GLOB.fullmatch(inner) or _IPV6_ADDRESS.fullmatch(inner))


def _without_quotes(item: str) -> str:
    quoted = _IN_QUOTES.fullmatch(item)
    return quoted["text"] if quoted else item


def split_outside_brackets(text: str, separator: re.Pattern[str]) -> Iterator[str]:
    """A separator inside brackets belongs to its item, as in `*.{js,ts}` or `Bash(a, b)`."""
    start = position = depth = 0
    while position < len(text):
        found = separator.match(text, position) if depth == 0 else None
        if found:
            yield text[start:position]
            start = found.end()
            if start > position:  # a separator may also match no characters
                position = start
                continue
        if text[position] in "({":
            depth += 1
        elif text[position] in ")}":
            depth -= 1
        position += 1
    if depth != 0:
        raise ValueError(f"the brackets in {text!r} do not pair up.")
    yield text[start:]
