"""Signs that a glob or a rule would not match what its writer meant, each with its advice."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sign:
    expression: str  # a verbose regular expression, searched for anywhere in the pattern
    advice: str  # the cause and the fix; it follows the quoted pattern in a message


def first_advice(signs: Iterable[Sign], pattern: str) -> str | None:
    for sign in signs:
        if re.search(sign.expression, pattern, re.VERBOSE):
            return sign.advice
    return None
