"""Tells Claude Code of our MCP server."""

from __future__ import annotations

from backends.cli.door import CALL_SECONDS, TOKEN_VARIABLE, URL_VARIABLE
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME


def our_server(context: LaunchContext) -> Json:
    """Our entry of `mcpServers`, if any. Claude Code fills it in from `DoorPass.variables`."""
    if not context.door:
        return {}
    server = {
        "type": "http",
        "url": f"${{{URL_VARIABLE}}}",
        "headers": {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"},
        "timeout": CALL_SECONDS * 1000,
        "alwaysLoad": True,  # the first request to the model waits for its tools
    }
    return {SERVER_NAME: server}
