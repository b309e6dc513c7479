"""Any text as Markdown that shows it as it is."""

import re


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
