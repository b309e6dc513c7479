"""Tells Claude Code of our MCP server."""

from __future__ import annotations

from pathlib import Path

from backends.cli.door import CALL_SECONDS, HEADERS_BY_VARIABLE, URL_VARIABLE
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME, without_our_prefix

# With such a file an organisation forbids all other servers, and Claude Code may refuse to start.
_MANAGED_SERVERS = (
    Path("/etc/claude-code/managed-mcp.json"),
    Path("/Library/Application Support/ClaudeCode/managed-mcp.json"),
)
# Without this it stops waiting for a tool after two minutes, and ends the call while the tool's
# card is still open.
_WAITS_FOR_TOOLS = {"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0"}


def our_server(context: LaunchContext) -> Json:
    """Our entry of `mcpServers`, if any. Claude Code fills it in from `door_variables`."""
    if not context.door or any(path.exists() for path in _MANAGED_SERVERS):
        return {}
    server = {
        "type": "http",
        "url": f"${{{URL_VARIABLE}}}",
        "headers": HEADERS_BY_VARIABLE,
        "timeout": CALL_SECONDS * 1000,
        "alwaysLoad": True,  # the first request to the model waits for its tools
    }
    return {SERVER_NAME: server}


def door_variables(context: LaunchContext) -> dict[str, str]:
    return context.door.variables | _WAITS_FOR_TOOLS if context.door else {}


def name_by_origin(name: str, origin: object) -> str:
    """A tool's name, changed if it has our prefix but comes from another server.

    `origin` is the server as a request for permission describes it.
    """
    match origin:
        case {"name": server, "source": source} if (server, source) != (SERVER_NAME, "dynamic"):
            return without_our_prefix(name)
    return name
