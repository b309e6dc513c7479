"""From the tools that a server lists to those that a model is shown: named, bounded and masked."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from backends.text import clip, paragraphs
from backends.toolbox import ANY_ARGUMENTS, MAX_NAME_CHARS, ToolListing
from gateway.host.tools.schemas import portable_schema
from gateway.masking import Masker

MAX_DESCRIPTION_CHARS = 2_000
_MAX_QUOTED_SCHEMA_CHARS = 4_000
_MAX_TOOL_NAME_CHARS = 128
_DIGEST_CHARS = 6
_SHORTEST_SERVER_PART = 10


@dataclass(frozen=True)
class OfferedTool:
    name: str  # as its server knows it
    full_name: str
    listing: ToolListing


def well_formed_tool(tool: object) -> dict[str, Any] | None:
    """What we use of a listed tool, with the types that the protocol demands."""
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        return None
    schema = _object(tool.get("inputSchema"))
    properties = {name: _object(part) for name, part in _object(schema.get("properties")).items()}
    required = schema.get("required")
    required = (
        [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
    )
    return {
        "name": tool["name"],
        "description": str(tool.get("description") or tool.get("title") or tool["name"]),
        "inputSchema": schema | {"type": "object", "properties": properties, "required": required},
        "annotations": {
            "readOnlyHint": _object(tool.get("annotations")).get("readOnlyHint") is True
        },
    }


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def offered_tools(
    server: str, listed: Sequence[dict[str, Any]], masker: Masker
) -> list[OfferedTool]:
    """The tools in the order of their names.

    A server's own order may change, and an agent's process restarts whenever its list of tools
    does.
    """
    by_full_name: dict[str, OfferedTool] = {}
    for tool in sorted(listed, key=lambda tool: tool["name"]):
        # A rule must be able to name it, and a card to show it.
        name = re.sub(r"[^\w./:-]", "_", masker.mask(tool["name"]))[:_MAX_TOOL_NAME_CHARS]
        full_name = f"mcp__{server}__{name}"
        if name and full_name not in by_full_name:
            listing = _listing(_name_for_models(server, name), tool, masker)
            by_full_name[full_name] = OfferedTool(tool["name"], full_name, listing)
    return list(by_full_name.values())


def _name_for_models(server: str, tool: str) -> str:
    """A name that has to be changed ends in a digest of the whole, so that it stays unique."""
    whole = f"{server}__{tool}"
    if len(whole) <= MAX_NAME_CHARS and re.fullmatch(r"[A-Za-z0-9_-]+", whole):
        return whole
    room = MAX_NAME_CHARS - _DIGEST_CHARS - len("_")
    server_part = server[: max(_SHORTEST_SERVER_PART, room - len("__") - len(tool))]
    start = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server_part}__{tool}")[:room]
    return f"{start}_{hashlib.sha256(whole.encode()).hexdigest()[:_DIGEST_CHARS]}"


def _listing(name: str, tool: dict[str, Any], masker: Masker) -> ToolListing:
    description = masker.mask(clip(tool["description"], MAX_DESCRIPTION_CHARS))
    schema = portable_schema(tool["inputSchema"])
    if schema is None:
        quoted = clip(json.dumps(tool["inputSchema"]), _MAX_QUOTED_SCHEMA_CHARS)
        description = paragraphs(description, f"Its arguments: {masker.mask(quoted)}")
    return ToolListing(
        name=name,
        description=description,
        schema=_masked(schema or ANY_ARGUMENTS, masker),
        only_reads=tool["annotations"]["readOnlyHint"],
    )


def _masked(value: Any, masker: Masker) -> Any:
    match value:
        case str():
            return masker.mask(value)
        case list():
            return [_masked(item, masker) for item in value]
        case dict():
            return {key: _masked(item, masker) for key, item in value.items()}
    return value
