"""Finds `repo:NAME` in a message, as keyboards, phones and chat services send it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway.hub.arguments import BLANKS

# What is not the writer's own prose: code, quoted lines, and links other than those of a pick.
_NOT_PROSE = re.compile(
    r"""
    ``` .*? (?: ``` | \Z )
    | `` [^\n]*? ``
    | ` [^`\n]* `
    | ^ [ \t]* (?: > | &gt; ) [^\n]*
    | (?<!repo:) < https?:// [^<>]{0,2000} >
    | (?<![^\s(]) https?:// \S+
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_NAME = r"[^\W_] (?: [\w.-]{0,62} [^\W_] )?"
_PICK = re.compile(
    rf"""
    (?<! [^\s\u200b\u2060\ufeff] )
    [(\[*_<]{{0,3}}
    repo [:：] (?P<space> [ \xa0]* )
    (?: < https?:// [^|<>\s]{{1,80}} \| )?      # Slack makes a link of a name such as docs.io
    (?P<name> {_NAME} )
    (?: \| repo: {_NAME} )?                     # or of the whole
    [)\]*_>]{{0,3}} [.,:;!?。，]{{0,3}}
    (?: \s+ | \Z )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HIDDEN = "\0"


@dataclass(frozen=True)
class Picks:
    names: tuple[str, ...]  # as typed, each once
    request: str  # the message, less a pick at its start; elsewhere one is part of a sentence


def find_picks(text: str, is_repository: Callable[[str], object]) -> Picks:
    """A space after the colon, which phones add, counts only at the start and with a known name."""
    prose = _NOT_PROSE.sub(lambda match: _HIDDEN * len(match[0]), text)
    start = len(text) - len(text.lstrip(BLANKS))
    names: dict[str, str] = {}
    request = text
    for match in _PICK.finditer(prose):
        name = match["name"]
        is_first = match.start() == start
        if match["space"] and not (is_first and is_repository(name)):
            continue
        names.setdefault(name.lower(), name)
        if is_first:
            request = text[match.end() :]
    return Picks(tuple(names.values()), request)
