"""Small text helpers that the platforms and the Markdown renderer share."""

import re
from collections.abc import Iterable

ZERO_WIDTH = "\u200b"
BACKTICKS = re.compile(r"`+")
_TWO_OF_THREE_BACKTICKS = re.compile(r"``(?=`)")


def join_lines(parts: Iterable[str | None]) -> str:
    """The parts that are not empty, each on a line of its own."""
    return "\n".join(part for part in parts if part)


def utf16_length(text: str) -> int:
    """The length as the platforms count it, where most emoji are two characters."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip_utf16(text: str, limit: int) -> str:
    """Cut the text to a `utf16_length` of `limit`, without leaving half a character."""
    encoded = text.encode("utf-16-le", "replace")
    return encoded[: 2 * limit].decode("utf-16-le", "ignore")


def without_fences(code: str) -> str:
    """Breaks up each row of three backticks invisibly, since any such row would end the code."""
    return _TWO_OF_THREE_BACKTICKS.sub("``" + ZERO_WIDTH, code)
