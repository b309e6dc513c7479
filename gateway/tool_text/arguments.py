"""A tool call's arguments as `name: value` lines, in place of the JSON that agents send."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress

_LONG_ENTRY_CHARS = 300
_MAX_LEVELS = 8  # what lies deeper stays JSON, or indenting would multiply its length
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_PLAIN_NAME = re.compile(r"\w[\w.-]*(?: [\w.-]+)*")
# Without quotation marks, such a text would pass for something else.
_NOT_PLAIN_TEXT = re.compile(r'true|false|null|\(empty\)|-?\d[\d.eE+-]*|\||["\s].*|.*\s|')


def readable_arguments(detail: str, mask: Callable[[str], str] = str) -> str:
    """Nothing is left out. Any text but a JSON object is returned as it is.

    `mask` gets each text in which indenting or quoting could disguise a secret. The result must
    still be masked as a whole.
    """
    if not detail.startswith("{"):
        return detail
    with suppress(ValueError, RecursionError):
        return "\n".join(_entries(json.loads(detail), mask))
    return detail


def argument(lines: str, *names: str) -> str:
    """The value of the first of these names that has a one-line value in `readable_arguments`."""
    for name in names:
        if found := re.search(rf"^{re.escape(name)}: (?!\|$)(.+)$", lines, re.MULTILINE):
            return found[1]
    return ""


def _entries(
    values: dict[str, object] | list[object], mask: Callable[[str], str], depth: int = 0
) -> list[str]:
    if isinstance(values, list):
        return [_entry("-", value, mask, depth) for value in values]
    entries = []
    for name, value in values.items():
        label = name if _PLAIN_NAME.fullmatch(name) else _quoted(mask(name))
        entries.append(_entry(f"{label}:", value, mask, depth))
    # Long ones come last, so that they cannot push a recipient or a flag out of sight.
    return sorted(entries, key=lambda entry: max(len(entry), _LONG_ENTRY_CHARS))


def _entry(label: str, value: object, mask: Callable[[str], str], depth: int) -> str:
    """What takes several lines is indented, so that it cannot pass for another argument."""
    if isinstance(value, str) and _NEEDS_ESCAPE.search(value):
        value = mask(value)
    if isinstance(value, dict | list) and not value:
        return f"{label} (empty)"
    if isinstance(value, dict | list) and depth < _MAX_LEVELS:
        return _indented("\n".join([label, *_entries(value, mask, depth + 1)]))
    if isinstance(value, str) and "\n" in value:
        return _indented(f"{label} |\n{value}")
    if isinstance(value, str) and not _NOT_PLAIN_TEXT.fullmatch(value):
        return f"{label} {value}"
    return f"{label} {_quoted(value)}"


def _indented(text: str) -> str:
    """All but the first line."""
    return text.replace("\n", "\n  ")


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
