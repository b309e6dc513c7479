"""The tools that a host supplies to an agent: the team's, and those that need the chat."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backends.tools.calls import Image

# The MCP server through which a CLI gets them. Most CLIs put this prefix before their names.
SERVER_NAME = "threadhand"
OUR_TOOLS_PREFIX = f"mcp__{SERVER_NAME}__"
# Every model's API takes a name of 64 characters, which must include the prefix.
MAX_NAME_CHARS = 64 - len(OUR_TOOLS_PREFIX)
# Replaces a tool's own schema where that cannot be given to a model.
ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}


def without_our_prefix(name: str) -> str:
    """The name of another MCP server's tool, changed if it could pass for one of ours."""
    if name.startswith(OUR_TOOLS_PREFIX):
        return name.replace("mcp__", "mcp__other_", 1)
    return name


@dataclass(frozen=True, kw_only=True)
class ToolListing:
    """A tool as a model sees it."""

    name: str  # ASCII letters, digits, `_` and `-`, and at most MAX_NAME_CHARS
    description: str
    schema: dict[str, Any]  # the JSON Schema of its arguments
    only_reads: bool = False  # a hint for the agent, on which no rule depends


@dataclass(frozen=True)
class ToolOutput:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SuppliedTool:
    """A tool that the host gives an agent.

    An adapter puts each tool call to `Authorize` once, under `full_name`, and only then runs it.
    """

    listing: ToolListing
    full_name: str  # `mcp__SERVER__TOOL`, as rules, cards and the audit know it
    # It is given the arguments, and raises `ToolError` with a message for the model.
    run: Callable[[dict[str, Any]], Awaitable[ToolOutput]] = field(repr=False, compare=False)

    @property
    def is_the_teams(self) -> bool:
        return not self.full_name.startswith(OUR_TOOLS_PREFIX)
