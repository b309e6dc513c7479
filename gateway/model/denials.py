"""Recognises a denial that is written in words."""

from __future__ import annotations

import re

# The mark tells "no, use staging" from "no idea", and "deny: too risky" from "deny rules are odd".
_OPENING = re.compile(
    r"""
    \s* (?: no | nope | deny | denied )
    (?: [,:;] | [.!]+ (?= \s | $ ) | \s+ -+ (?= \s ) | \s* [–—] | [ \t]* (?: \n | $ ) )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def reason_in(text: str) -> str | None:
    """The reason that it gives, which may be empty. None unless it plainly starts as a denial."""
    opening = _OPENING.match(text)
    return text[opening.end() :].strip() if opening else None
