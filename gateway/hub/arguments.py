"""Reads a command's argument, as people type it on keyboards and phones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeVar

from gateway.hub.errors import Rejected

BLANKS = " \t\r\n\xa0\u200b\u2060\ufeff"  # white space, and what phones insert unseen
_QUOTES = "\"'`“”‘’„«»"
_WORD = re.compile(
    rf"""
    [{_QUOTES}] (?P<quoted> [^{_QUOTES}]* ) [{_QUOTES}]
    | (?P<bare> (?:
        \{{ [^{{}}\s]* \}}    # the braces of a glob, with their commas
        | [^\s,{_QUOTES}]
    )+ )
    """,
    re.VERBOSE,
)

Choice = TypeVar("Choice", bound=str)


def words(argument: str) -> list[str]:
    """Split on spaces and commas, except inside quotes of any kind and the braces of a glob."""
    found = []
    for match in _WORD.finditer(argument):
        word = match["bare"] or match["quoted"].strip()
        if word:
            found.append(word)
    return found


def one_of(argument: str, choices: Sequence[Choice]) -> Choice:
    """Letter case, spaces, hyphens and underscores do not matter."""
    typed = "".join(words(argument)).lower().replace("-", "").replace("_", "")
    for choice in choices:
        if typed == choice.replace("-", ""):
            return choice
    raise Rejected(f"Choose one of: {', '.join(choices)}.")


def as_skill_message(argument: str) -> str:
    """Turns `NAME TEXT` into `/NAME TEXT`, the message that runs that skill."""
    name, *text = argument.split(maxsplit=1) or [""]  # the host says that there is no such skill
    name = name.strip(_QUOTES).lstrip("/")
    return " ".join([f"/{name}", *text])


def says_all(argument: str) -> bool:
    typed = words(argument)
    return bool(typed) and typed[0].lower().rstrip(".!?") == "all"
