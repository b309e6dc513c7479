"""Text for people: Markdown that shows any text as it is, and times and money in words."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_~\[\]|#<])", r"\\\1", text)


def code(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    ticks, lines = _ticks(text, 3), text.rstrip("\n")
    return f"{ticks}{language}\n{lines}\n{ticks}"


def printable_path(path: str) -> str:
    """A file's name as valid text on one line."""
    text = os.fsencode(path).decode(errors="replace")
    return "".join(c if c.isprintable() and c != "`" else "?" for c in text)


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plain(text: str) -> str:
    """A name as text, whatever Markdown it holds."""
    return escaped(one_line(text, 80))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:.2f}"


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name that `word` most resembles, ignoring case. None if none is close enough."""
    by_lower_case = {name.lower(): name for name in valid}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None
