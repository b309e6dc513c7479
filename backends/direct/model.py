"""What the agent loop needs from a vendor's API."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from backends.direct.entries import Assistant, Entry
from backends.toolbox import ToolListing
from backends.types import Usage

OnText = Callable[[str], Awaitable[None]]


@dataclass(frozen=True, kw_only=True)
class Query:
    """What one request to a model holds, on any API."""

    model: str
    effort: str | None
    system: str
    entries: Sequence[Entry]
    tools: Sequence[ToolListing] = ()
    team_tools: frozenset[str] = frozenset()  # the names of those among them that are the team's
    cache_key: str | None = None  # None if no later request will begin as this one does


class StopReason(StrEnum):
    FINISHED = "finished"
    CUT_OFF = "cut off"  # by an output limit
    CONTEXT_FULL = "context full"
    REFUSED = "refused"


@dataclass(frozen=True)
class ModelReply:
    message: Assistant
    stop_reason: StopReason
    usage: Usage | None  # None if the server did not say


class ModelApi(Protocol):
    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        """Makes one streamed request, with no retry. Raises `DirectCallError`."""

    async def close(self) -> None: ...
