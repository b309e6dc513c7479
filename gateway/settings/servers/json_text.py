"""Reads JSON as editors take it in their settings: with comments and trailing commas."""

from __future__ import annotations

import json
import re
from typing import Any

from gateway.settings.errors import SettingsError

_STRING = r'(?P<string>"(?:[^"\\\n]|\\.)*+")'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?\*/")
_STRING_OR_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # copied with a README's example
_ADVICE = {
    "Invalid \\escape": "Write each backslash twice.",
    "Expecting ',' delimiter": "Look for a missing comma or bracket before that.",
    "Expecting property name enclosed in double quotes": "Use straight double quotes.",
    "Invalid control character at": "Close the quotes on that line.",
}


def parse_json(text: str) -> object:
    """Raises `SettingsError`, which never quotes a value, since that may be a secret."""
    text = _CODE_FENCE.sub("", text)
    for pattern in (_STRING_OR_COMMENT, _STRING_OR_TRAILING_COMMA):
        text = pattern.sub(_blank_unless_string, text)
    if not text.strip():
        raise SettingsError('is empty. Write {"mcpServers": {…}} in it.')
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at")
        advice = _ADVICE.get(error.msg, "")
        raise SettingsError(f"{where}: this is not JSON ({cause}). {advice}".strip()) from None
    except (ValueError, RecursionError):
        raise SettingsError("holds a number or a nesting that is too large to read.") from None


def _blank_unless_string(match: re.Match[str]) -> str:
    """Blanks keep the line and the column of all that follows."""
    return match["string"] or re.sub(r"[^\n]", " ", match[0])


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise SettingsError(f"{key!r} is written twice in one object. Rename or remove one.")
        found[key] = value
    return found
