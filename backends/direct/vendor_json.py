"""Helpers for reading a server's JSON, and for making it fit to be sent back."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from backends.direct.entries import OriginalReply
from backends.text import well_formed
from backends.tools.calls import ToolCall

Json = dict[str, Any]


def text_field(value: object) -> str:
    """Checks a field of a streamed event that should be text. Null and absent mean empty."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value


def join_well_formed(pieces: Iterable[str]) -> str:
    """Joins streamed pieces, and mends a surrogate pair that was split between two of them."""
    return well_formed("".join(pieces))


def without_keys(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def sendable_arguments(tool_call: ToolCall) -> Json:
    """Returns the arguments as an object, which is empty if they are malformed.

    Servers reject a history that holds malformed arguments, even the model's own.
    """
    try:
        parsed = json.loads(tool_call.arguments)
        text = json.dumps(parsed, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        return {}
    arguments = json.loads(well_formed(text))
    return arguments if isinstance(arguments, dict) else {}


def sendable_arguments_text(tool_call: ToolCall) -> str:
    return json.dumps(sendable_arguments(tool_call), ensure_ascii=False)


def sendable_original(api: str, parts: list[Json]) -> OriginalReply:
    """Keeps a reply's parts, without the half surrogate pairs and NaN that cannot be sent back."""
    text = well_formed(json.dumps(parts, ensure_ascii=False))
    return OriginalReply(api, json.loads(text, parse_constant=lambda _: None))


def with_tool_calls(parts: list[Json], tool_calls: list[Json], part_type: str) -> list[Json]:
    """Completes an original reply: each part of that type gets the next tool call's fields."""
    remaining = iter(tool_calls)
    completed = []
    for part in parts:
        if part.get("type") == part_type:
            completed.append(part | next(remaining))
        else:
            completed.append(part)
    return completed
