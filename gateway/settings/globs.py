"""Reads globs, of the file contract and in rules, and finds those that would match nothing.

A *mistake* stops start-up. A *doubt* only warns, since a real path could look like that.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from gateway.settings.lists import split_outside_brackets
from gateway.settings.signs import Sign, first_advice

_IN_BRACES = re.compile(r"\{[^{}]*,[^{}]*\}")
_COMMA = re.compile(r"\s*,\s*")

_OUTSIDE_THE_WORKSPACE = Sign(
    r"^(?: / | ~ | \.\.(?:/|$) | [A-Za-z]:/ )  |  ^\{ (?:[^}]*,)? (?: \.{0,2}/ | ~ )",
    "would match nothing. Write globs from the workspace's root: src/db/**,*.lock.",
)
_MISTAKES = (
    Sign(
        r"\\[\w*] | (?<!\\)\\$ | [\a\b\t\f\v\r]",
        "would match nothing. Write it with forward slashes: src/db/**.",
    ),
    Sign(r"^-\s", "starts as an item of a YAML list does. Leave the dash out."),
    Sign(
        r"""^["'`“”„‘’] | ["`“”] $ | ["'] \s+ ["']""",
        "has a stray quote. Write globs without quotes, and with commas between them.",
    ),
    Sign(r"^!", "would match nothing, since ! makes no exception here. List the files you mean."),
    Sign(r"\$\{ | ^\$[A-Z_]+/", "holds a variable that was not filled in. Write the path out."),
    Sign(r"^\^ | \.[*+]\$$", "is a regular expression. Write a glob: src/db/**."),
    Sign(r"\|", "would match nothing. Write alternatives in braces: *.{pem,key}."),
    Sign(r"\*\.\{\w+\}", "would match nothing, since braces need two alternatives. Drop them."),
    Sign(r"^[^][\\]* [][] [^][\\]*$", "has a square bracket that does not pair up."),
    Sign(r":\*$", "would match nothing. For all that is in a folder, end it with /**."),
    Sign(
        r"""
        [;，；、]
        | (?: \*\* | / ) [\s,] | \*\*:           # after a folder
        | (?: \* | ^ | / ) \.[A-Za-z]\w* [\s,]   # after *.lock or .env
        | \.[A-Za-z]+ [\s,]+ \S*\.[A-Za-z]+$     # between two files
        | [\s,] (?: \*\* | \./ )                 # before the start of a glob
        | \s \# [A-Za-z][^/.]*$                  # before a comment
        """,
        "looks like several globs in one. Make each an entry of its own, with commas between "
        "them: src/db/**,*.lock. For a space in a name, write ?.",
    ),
)
_DOUBTS = (
    Sign(
        r"(?<!\\) [\s,]",
        "is read as one path. If it is several, make each an entry of its own. If it is one, "
        "write ? for each space or comma in it.",
    ),
    Sign(r"\*\*[^/*,}]", "stays within one folder. To match at any depth, write **/*."),
    Sign(r"[\w*]\\\.", "has a backslash. If it follows a folder, write forward slashes."),
    Sign(
        r"(?:^|/) \[ [A-Za-z.]{2,} \] (?:[/.]|$)",
        "has square brackets, which match one character. For the name [id], write [[]id].",
    ),
)


def read_contract_globs(glob: str) -> Iterator[str]:
    """The globs in one entry: one, or several for `{a,b}`. Raises `ValueError` for a mistake."""
    glob = tidied(glob)
    is_list = _IN_BRACES.fullmatch(glob)
    for each in filter(None, split_outside_brackets(glob[1:-1], _COMMA)) if is_list else [glob]:
        if advice := first_advice([_OUTSIDE_THE_WORKSPACE], each) or mistake_in(each):
            raise ValueError(f"{each!r} {advice}")
        yield each.removeprefix("./")


def tidied(glob: str) -> str:
    """`*.{js, ts}` means `*.{js,ts}`."""
    return _IN_BRACES.sub(lambda braces: _COMMA.sub(",", braces[0]), glob)


def mistake_in(glob: str) -> str | None:
    return first_advice(_MISTAKES, _without_commas_in_braces(glob))


def doubt_about(glob: str) -> str | None:
    return first_advice(_DOUBTS, _without_commas_in_braces(glob))


def _without_commas_in_braces(glob: str) -> str:
    """Each pair of braces becomes one plain letter, so that no sign is found in its commas."""
    while _IN_BRACES.search(glob):
        glob = _IN_BRACES.sub("x", glob)
    return glob
