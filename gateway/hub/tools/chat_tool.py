"""What a tool that needs the chat is made of."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from backends.tools.catalog import Tool
from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.model.turn import Turn


@dataclass(frozen=True)
class ToolUse:
    """One call to such a tool."""

    context: HubContext
    rights: Rights
    turn: Turn
    key: str  # stays the same if a restarted hub is given this call again


@dataclass(frozen=True)
class ChatTool:
    tool: Tool[Any]
    # It is given the tool's parsed arguments. It returns the text for the model, or raises
    # `ToolError`.
    run: Callable[[ToolUse, Any], Awaitable[str]]
