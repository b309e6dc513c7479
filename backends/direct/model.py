"""What the loop needs from a vendor."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from backends.direct.history import Assistant, Entry, Original
from backends.text import well_formed
from backends.tools.calls import ToolCall
from backends.tools.catalog import Tool
from backends.types import Usage

Json = dict[str, Any]
OnText = Callable[[str], Awaitable[None]]


@dataclass(frozen=True, kw_only=True)
class Query:
    model: str
    effort: str | None
    system: str
    entries: Sequence[Entry]
    tools: Sequence[Tool] = ()
    cache_key: str | None = None  # None: nothing will reuse this prompt


class StopReason(StrEnum):
    FINISHED = "finished"
    CUT_OFF = "cut off"  # by an output limit
    CONTEXT_FULL = "context full"
    REFUSED = "refused"


@dataclass(frozen=True)
class ModelReply:
    message: Assistant
    stop: StopReason
    usage: Usage | None  # None: the server did not say


class Model(Protocol):
    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        """Make one streamed request, with no retry. Raises `DirectCallError`."""

    async def close(self) -> None: ...


def sendable_arguments(call: ToolCall) -> dict[str, object]:
    """Servers reject a history that holds malformed arguments, even the model's own."""
    try:
        text = well_formed(
            json.dumps(json.loads(call.arguments), ensure_ascii=False, allow_nan=False)
        )
    except (ValueError, RecursionError):
        return {}
    arguments = json.loads(text)
    return arguments if isinstance(arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    return json.dumps(sendable_arguments(call), ensure_ascii=False)


def original(api: str, parts: list[Json]) -> Original:
    """Less half characters and NaN, which could not be sent back."""
    text = well_formed(json.dumps(parts, ensure_ascii=False))
    return Original(api, json.loads(text, parse_constant=lambda _: None))


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def string(value: object) -> str:
    """A text field of a streamed event, where null and absent mean empty."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value or ""


def join_well_formed(pieces: Sequence[str]) -> str:
    return well_formed("".join(pieces))
