"""Fits the team's tools to a model, since too many or one bad schema would fail each request."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from backends.direct.model import Query
from backends.direct.tokens import guess_tool_tokens
from backends.text import paragraphs
from backends.toolbox import ANY_ARGUMENTS, SuppliedTool, ToolListing

_TOOLS_PERCENT = 40  # of the context. With more, no summary of the history would make room.
_BLAMES_A_SCHEMA = re.compile(r"schema|parameters|grammar", re.IGNORECASE)


def names_among(tools: Sequence[SuppliedTool]) -> frozenset[str]:
    """Returns the names of the team's tools among these, as the model knows them."""
    return frozenset(tool.listing.name for tool in tools if tool.is_the_teams)


def that_fit(tools: Sequence[SuppliedTool], context_tokens: int) -> tuple[SuppliedTool, ...]:
    """Returns our own tools, and as many of the team's as the context has room for."""
    room = context_tokens * _TOOLS_PERCENT // 100
    kept = []
    for tool in tools:
        size = guess_tool_tokens(tool.listing) if tool.is_the_teams else 0
        if size <= room:
            room -= size
            kept.append(tool)
    return tuple(kept)


def left_out_note(count: int) -> str:
    return (
        f"The model's context has no room for {count} of the team's tools. The operator can raise "
        "BACKEND_CONTEXT_TOKENS, or choose among them with `mcp:` or DENY_RULES."
    )


def blames_a_schema(rejection: str) -> bool:
    return bool(_BLAMES_A_SCHEMA.search(rejection))


def with_schemas_as_text(query: Query) -> Query:
    """Moves each team tool's schema into its description, for a server that rejects one."""
    tools = (_as_text(tool) if tool.name in query.team_tools else tool for tool in query.tools)
    return replace(query, tools=tuple(tools))


def _as_text(listing: ToolListing) -> ToolListing:
    description = paragraphs(listing.description, f"Its arguments: {json.dumps(listing.schema)}")
    return replace(listing, description=description, schema=ANY_ARGUMENTS)
