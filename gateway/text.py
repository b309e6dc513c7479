"""Text for people: Markdown that shows any text as it is, and times and money in words."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_~\[\]|#<])", r"\\\1", text)


def plain(name: str) -> str:
    """A name as one short line of text, whatever Markdown it holds."""
    return escaped(one_line(name, 80))


def code(text: str) -> str:
    marks = _more_backticks_than_in(text, at_least=1)
    if "`" in text:
        return f"{marks} {text} {marks}"
    return f"{marks}{text}{marks}"


def fenced(text: str, language: str = "") -> str:
    fence = fence_for(text)
    lines = text.rstrip("\n")
    return f"{fence}{language}\n{lines}\n{fence}"


def fence_for(text: str) -> str:
    """A code fence that nothing in the text can close."""
    return _more_backticks_than_in(text, at_least=3)


def _more_backticks_than_in(text: str, at_least: int) -> str:
    longest = max((len(row) for row in re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)


def printable_path(path: str) -> str:
    """A file's name as valid text on one line, which can stand between backticks."""
    text = os.fsencode(path).decode(errors="replace").replace("`", "?")
    return "".join(character if character.isprintable() else "?" for character in text)


def short_commit(commit: str) -> str:
    return commit[:10]


def one_line(text: str, limit: int) -> str:
    beginning = text[: limit * 4]  # enough, even if most of it is white space
    line = " ".join(beginning.split())
    if len(line) <= limit:
        return line
    return line[: limit - 1] + "…"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 60:
        return f"{seconds:.0f} s"
    minutes, whole_seconds = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {whole_seconds} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    if 0 < usd < 0.1:
        return f"${usd:.4f}"
    return f"${usd:.2f}"


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name that `word` most resembles, ignoring case. None if none is close enough."""
    by_lower_case = {name.lower(): name for name in valid}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None
