"""Tells Codex of our MCP server, and tells that server's tool calls from any other's."""

from __future__ import annotations

from backends.cli.door import CALL_SECONDS, TOKEN_VARIABLE
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import OUR_TOOLS_PREFIX, SERVER_NAME, without_our_prefix

# Codex merges two servers of one name and cannot start the result, so ours has an unlikely name.
_OUR_SERVER = f"{SERVER_NAME}_door"
# How long the model's first request waits for servers that are still starting. Were ours marked
# `required` instead, every turn would fail for a Codex that cannot reach it.
_WAITS_FOR_SERVERS = {"mcp_optional_startup_grace_ms": 5_000}


def with_our_server(
    settings: dict[str, object], context: LaunchContext, *, can_ask: bool = False
) -> dict[str, object]:
    """The settings, with our MCP server added if the call has one."""
    if not context.door:
        return settings
    server: Json = {
        "url": context.door.url,
        "enabled": True,
        # If Codex asks, the door allows that at once and shows nobody. Its request is of use all
        # the same, since it tells us which sub-agent is calling.
        "default_tools_approval_mode": "prompt" if can_ask else "approve",
        # This makes the model call our tools directly. It would have to search for a deferred tool.
        # In code mode it would poll every ten seconds while a card is open, and each poll costs a
        # request.
        "omit_tools_from": ["deferred", "code_mode"],
        "supports_parallel_tool_calls": True,
        "tool_timeout_sec": CALL_SECONDS,
    }
    if context.config.mode == "oneshot":  # these settings are arguments, which anyone can read
        server["bearer_token_env_var"] = TOKEN_VARIABLE
    else:  # all threads of a process have the same variables
        server["http_headers"] = context.door.headers
    others = settings.get("mcp_servers", {})
    assert isinstance(others, dict)
    return settings | _WAITS_FOR_SERVERS | {"mcp_servers": others | {_OUR_SERVER: server}}


def mcp_tool_name(server: str, tool: str) -> str:
    """The name that rules and cards know. Only our own server's tools get our prefix."""
    if server == _OUR_SERVER:
        return OUR_TOOLS_PREFIX + tool
    return without_our_prefix(f"mcp__{server}__{tool}")
