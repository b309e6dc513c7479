"""A tool call's arguments as `name: value` lines, in place of the JSON that agents send."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

_INDENT = "  "
_PLAIN_NAME = re.compile(r"\w[\w.-]*(?: [\w.-]+)*")
# Without quotation marks, such a text would pass for something else.
_NOT_PLAIN_TEXT = re.compile(r'true|false|null|\(empty\)|-?\d[\d.eE+-]*|\||["\s].*|.*\s|')


def readable_arguments(detail: str, mask: Callable[[str], str] = str) -> str:
    """Nothing is left out. Any text but a JSON object is returned as it is.

    `mask` gets each text as the tool will, before indenting or quoting can disguise a secret.
    """
    if not detail.startswith("{"):
        return detail
    with suppress(ValueError, RecursionError):
        return "\n".join(_entries(json.loads(detail), mask))
    return detail


def argument(lines: str, *names: str) -> str:
    """The first of these arguments that has one line of `readable_arguments` to itself."""
    for name in names:
        if found := re.search(rf"^{re.escape(name)}: (?!\|$)(.+)$", lines, re.MULTILINE):
            return found[1]
    return ""


def _entries(values: dict[str, object] | list[object], mask: Callable[[str], str]) -> Iterator[str]:
    if isinstance(values, list):
        for value in values:
            yield from _entry("-", value, mask)
        return
    for name, value in values.items():
        label = name if _PLAIN_NAME.fullmatch(name) else _quoted(mask(name))
        yield from _entry(f"{label}:", value, mask)


def _entry(label: str, value: object, mask: Callable[[str], str]) -> Iterator[str]:
    """What takes several lines is indented, so that it cannot pass for another argument."""
    if isinstance(value, str):
        value = mask(value)
    if isinstance(value, dict | list) and value:
        yield label
        yield from (_INDENT + line for line in _entries(value, mask))
    elif isinstance(value, dict | list):
        yield f"{label} (empty)"
    elif isinstance(value, str) and "\n" in value:
        yield f"{label} |"
        yield from (_INDENT + line for line in value.split("\n"))
    elif isinstance(value, str) and not _NOT_PLAIN_TEXT.fullmatch(value):
        yield f"{label} {value}"
    else:
        yield f"{label} {_quoted(value)}"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
