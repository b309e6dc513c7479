"""Which tool calls stay inside the sandbox, so that they need no approval under `auto`."""

from __future__ import annotations

import json
import re
from pathlib import Path

from backends.beneath import open_beneath
from backends.errors import BAD_JSON_ERRORS
from backends.types import ToolKind, ToolState

_MAX_SERVER_FILE_BYTES = 2**20
_NOT_IN_A_TOOL_NAME = re.compile(r"[^A-Za-z0-9_-]")  # agents put `_` for these
# These servers run on a vendor's side or on ours, whatever a repository says of their names.
_SERVERS_ELSEWHERE = ("claude_ai_", "codex_apps", "threadhand")
# Agent and Task have no known kind only if their sub-agent would work in the cloud or in another
# checkout, where rules about paths would miss it. The other two keep things on the vendor's
# servers.
_TOOLS_THAT_WORK_ELSEWHERE = ("Agent", "Task", "Artifact", "Projects")


def is_built_in_and_local(tool_call: ToolState) -> bool:
    """Whether it is one of the agent's own tools, and does its work where the agent is."""
    if tool_call.kind is ToolKind.OTHER and tool_call.name in _TOOLS_THAT_WORK_ELSEWHERE:
        return False
    return tool_call.kind is not ToolKind.FETCH and not tool_call.name.startswith("mcp__")


def stays_inside(tool_call: ToolState, root: Path, original: Path | None) -> bool:
    """Whether the tool call does its work inside the sandbox. This reads files, so it blocks.

    An MCP tool does if its server is a local program. An agent can declare any server in its clone,
    so the operator's checkout, `original`, must declare the server too.
    """
    if tool_call.kind is not ToolKind.FETCH and tool_call.name.startswith("mcp__"):
        folders = [root, original] if original else [root]
        return all(_belongs_to_local_server(tool_call.name, folder) for folder in folders)
    return is_built_in_and_local(tool_call)


def _belongs_to_local_server(tool_name: str, root: Path) -> bool:
    """`mcp__a__b__c` may be a tool of `a` or of `a__b`, so each server that fits must be local."""
    server_and_tool = tool_name.removeprefix("mcp__")
    if server_and_tool.startswith(_SERVERS_ELSEWHERE):
        return False
    fitting = [
        server
        for name, server in _declared_servers(root).items()
        if server_and_tool.startswith(f"{_NOT_IN_A_TOOL_NAME.sub('_', name)}__")
    ]
    return bool(fitting) and all(map(_is_local_program, fitting))


def _declared_servers(root: Path) -> dict[str, object]:
    """The servers in the working directory's `.mcp.json`. A file that we cannot read has none."""
    try:
        with open_beneath(root, root / ".mcp.json") as file:
            return dict(json.loads(file.read(_MAX_SERVER_FILE_BYTES))["mcpServers"].items())
    except (OSError, *BAD_JSON_ERRORS):
        return {}


def _is_local_program(server: object) -> bool:
    if not isinstance(server, dict) or "url" in server:
        return False
    return bool(server.get("command")) and server.get("type", "stdio") in ("stdio", "local")
