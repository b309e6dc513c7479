"""Finds well-known kinds of token by their shape, and tells them from names that look alike."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.masking.spans import Span, starts_inside_word


class _TokenShape(NamedTuple):
    """A well-known kind of token, as two patterns. The opening alone identifies a cut one."""

    opening: str
    rest: str


_TOKEN_SHAPES = (
    # Slack
    _TokenShape(r"xox[abeoprs][-.]", r"[\w.-]{9,}\w"),
    _TokenShape(r"xapp-", r"[\w-]{10,}"),
    _TokenShape(r"hooks\.slack\.com/services/", r"[\w/]{20,}"),
    # Anthropic, OpenAI and OpenRouter, but not the end of a word such as "task-" or "disk-"
    _TokenShape(
        r"sk-(?<![aiue]sk-)", r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"
    ),
    _TokenShape(r"sk_live_", r"[A-Za-z0-9]{16,}"),  # Stripe
    _TokenShape(r"rk_live_", r"[A-Za-z0-9]{16,}"),
    _TokenShape(r"gh[pousr]_", r"[A-Za-z0-9]{20,}"),  # GitHub
    _TokenShape(r"github_pat_", r"\w{20,}"),
    _TokenShape(r"glpat-", r"[\w-]{20,}"),  # GitLab
    _TokenShape(r"npm_", r"[A-Za-z0-9]{30,}"),
    _TokenShape(r"pypi-AgE", r"[\w-]{30,}"),
    _TokenShape(r"hf_", r"[A-Za-z0-9]{30,}"),  # Hugging Face
    _TokenShape(r"AIza", r"[\w-]{30,}"),  # Google
    _TokenShape(r"A[KS]IA", r"[A-Z0-9]{16}"),  # AWS
    _TokenShape(r"eyJ(?<![\w-]{4}eyJ)", r"[\w-]{10,500}+\.eyJ[\w-]{10,}\.[\w-]*"),  # a JWT
    _TokenShape(r"[MNO][TDjz][\w-]{21,26}\.", r"[\w-]{6}\.[\w-]{27,}"),  # Discord
)

# One pattern for each shape, and not one for all: a literal opening makes a search fast.
_WHOLE_TOKENS = [
    re.compile(f"{shape.opening}(?P<rest>{shape.rest})", re.ASCII) for shape in _TOKEN_SHAPES
]
_ANY_OPENING = "|".join(shape.opening for shape in _TOKEN_SHAPES)
_UNFINISHED_TOKEN = re.compile(rf"(?=(?:{_ANY_OPENING})[\w./-]*\Z)", re.ASCII)
_WORDS = re.compile(r"[a-z]{1,15}(?:[_.-][a-z]{1,15})++")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{20,}")


def find_tokens(text: str) -> Iterator[Span]:
    for pattern in _WHOLE_TOKENS:
        for match in pattern.finditer(text):
            if not _is_a_name(text, match):
                yield Span(*match.span())


def find_unfinished_token(text: str, start: int) -> Iterator[Span]:
    """The start of a token that the end of the text cuts off, looked for from `start` on."""
    for match in _UNFINISHED_TOKEN.finditer(text, start):
        if not starts_inside_word(text, match.start()):
            yield Span(match.start(), len(text))


def _is_a_name(text: str, match: re.Match[str]) -> bool:
    """Such as `xapp-deployment-notes`, or the end of `linuxapp-5d8f7c9b6d`."""
    if starts_inside_word(text, match.start()):
        return not any(map(_has_digit_and_capital, _LONG_RUN.findall(match[0])))
    return _WORDS.fullmatch(match["rest"]) is not None


def _has_digit_and_capital(run: str) -> bool:
    return any(map(str.isdigit, run)) and any(map(str.isupper, run))
