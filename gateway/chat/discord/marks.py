"""Marks: a post's key, hashed and written at its end in characters that nobody sees.

Discord's history does not return the nonce that a message was sent with, so the mark is how a post
is found again. It is a number in base 4, whose digits are four characters of no width.
"""

import hashlib
import re

MARK_LENGTH = 16

_DIGITS = "\u2060\u2061\u2062\u2063"
_MARK = re.compile(f"[ \n]?([{_DIGITS}]{{{MARK_LENGTH}}})$")


def mark_for(key: str) -> str:
    """The first four bytes of the key's hash in base 4, with the lowest digit first."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])
    digits = []
    for _ in range(MARK_LENGTH):
        number, digit = divmod(number, len(_DIGITS))
        digits.append(_DIGITS[digit])
    return "".join(digits)


def mark_in(content: str) -> str | None:
    match = _MARK.search(content)
    return match[1] if match else None


def without_mark(content: str) -> str:
    return _MARK.sub("", content)
