"""What may stand before a command and leave it the same command: `CI=1`, `timeout 60`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from gateway.host.permissions.paths import stays_within

_NUMBER = re.compile(r"\d+(?:\.\d+)?[smh]?")
_PLAIN_VALUE = r"(?:[\w*][\w.,:=@*+-]*(?:/\w+)?)?"
# Variables are listed by name, since any other might load code, as LD_PRELOAD and PATH do.
_SHAPES_OUTPUT = re.compile(
    rf"""
    (?: LANG | LC_[A-Z]+ | TZ | TERM | COLUMNS | NO_COLOR | FORCE_COLOR | CI ) = {_PLAIN_VALUE}
    | (?: GIT_PAGER | PAGER ) = (?:cat)?
    """,
    re.VERBOSE,
)
_SETS_A_MODE = re.compile(
    rf"""
    (?: DEBUG | VERBOSE | LOG_LEVEL | (?:APP|FLASK|MIX|NODE|RACK|RAILS)_ENV
      | PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|FAULTHANDLER|UTF8)
      | RUST_(?:BACKTRACE|LOG|TEST_THREADS) | CARGO_TERM_COLOR | CGO_ENABLED | GOOS | GOARCH
    ) = {_PLAIN_VALUE}
    """,
    re.VERBOSE,
)
_SEARCH_PATHS = ("PYTHONPATH", "MYPYPATH", "NODE_PATH")


def harmless_prefix_length(argv: Sequence[str]) -> int:
    """How many leading words only limit, time or format whatever command follows them."""
    return _prefix_length(argv, ())


def allowed_prefix_length(argv: Sequence[str], folders: Sequence[Path], workspace: Path) -> int:
    """How many leading words an allow rule or a grant may pass over.

    Besides a harmless prefix, these are variables that set a mode, such as DEBUG, and search paths
    that stay in the workspace. `folders` are all those in which the command might run.
    """
    settings = [
        word
        for word in argv
        if _SETS_A_MODE.fullmatch(word) or _is_search_path_within(word, folders, workspace)
    ]
    return _prefix_length(argv, settings)


def _prefix_length(argv: Sequence[str], more_settings: Sequence[str]) -> int:
    length = 0
    while step := _wrapper_length(argv[length:], more_settings):
        length += step
    return length if length < len(argv) and "=" not in argv[length] else 0


def _wrapper_length(argv: Sequence[str], more_settings: Sequence[str]) -> int:
    """How many words the first wrapper takes, or 0. The parser gives `A=b cmd` as `env A=b cmd`."""
    match argv:
        case ["env", *rest]:
            for count, word in enumerate(rest, start=1):
                if not _SHAPES_OUTPUT.fullmatch(word) and word not in more_settings:
                    return count
        case ["timeout", "-k", grace, limit, *_] if _are_numbers(grace, limit):
            return 4
        case ["nice", "-n", level, *_] if _are_numbers(level):
            return 3
        case ["timeout", limit, *_] if _are_numbers(limit):
            return 2
        case ["time" | "nice", program, *_] if program != "cd":  # `time cd a` moves the shell
            return 1
    return 0


def _are_numbers(*words: str) -> bool:
    return all(map(_NUMBER.fullmatch, words))


def _is_search_path_within(word: str, folders: Sequence[Path], workspace: Path) -> bool:
    name, _, value = word.partition("=")
    if name not in _SEARCH_PATHS:
        return False
    return all(
        stays_within(cwd / part, [workspace]) for cwd in folders for part in value.split(":")
    )
