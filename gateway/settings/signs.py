"""A sign: something in a pattern which shows that it would not match what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sign:
    expression: str  # a regular one, to be found anywhere in the pattern
    advice: str  # the cause and the fix, as a sentence that the pattern begins


def first_advice(signs: Iterable[Sign], pattern: str) -> str | None:
    for sign in signs:
        if re.search(sign.expression, pattern, re.VERBOSE):
            return sign.advice
    return None
