"""OpenCode's dialect of ACP, with what our plug-in adds to it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from backends.agents.opencode.config import OUR_AGENT
from backends.agents.opencode.records import (
    DOOR_METHOD,
    FAILED_METHOD,
    RETRY_METHOD,
    STEP_METHOD,
    retry_event,
    step_usage,
)
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import Failed, RequestUsage, Signal
from backends.cli.acp.tool_calls import as_server_tool
from backends.cli.call_access import consults_us
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME

_NO_OP_PREFIX = ":\n"  # the plug-in puts this before each command, to make OpenCode ask
_OUR_TOOL = re.compile(rf"(?:t\d+-)?{SERVER_NAME}_([\w-]+)")  # as door.js names them
# It calls a server's tool `SERVER_TOOL`. These are its own tools with a name of that form.
_OWN_TOOLS = (
    "apply_patch",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "plan_enter",
    "plan_exit",
    "read_mcp_resource",
)


def _mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    return OUR_AGENT if consults_us(context) else context.config.permission_mode


def _compact(advertised: Sequence[str]) -> str | None:
    """The command that compacts, or None if a skill might have its name.

    OpenCode never advertises its own `compact`, so one that is advertised must be a skill. That
    would run instead, with any shell commands in it. With no list, we cannot rule one out.
    """
    if not advertised or "compact" in advertised:
        return None
    return "compact"


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method == STEP_METHOD:
        yield RequestUsage(step_usage(params))
    elif method == RETRY_METHOD:
        yield retry_event(params)
    elif method == FAILED_METHOD:
        yield Failed(params["message"], params.get("statusCode"))


def _tool_call(tool_call: Json) -> Json:
    """Names a server's tool as rules do, and shows a command as the model wrote it."""
    name = str(tool_call.get("name", ""))
    if ours := _OUR_TOOL.fullmatch(name):
        return as_server_tool(tool_call, SERVER_NAME, ours[1])
    if "_" in name and name not in _OWN_TOOLS:
        server, _, tool = name.partition("_")
        return as_server_tool(tool_call, server, tool)
    arguments = tool_call.get("rawInput") or {}
    command = arguments.get("command")
    if not isinstance(command, str):
        return tool_call
    return tool_call | {"rawInput": arguments | {"command": command.removeprefix(_NO_OP_PREFIX)}}


def _subagent_task(tool_call: Json) -> str | None:
    if tool_call.get("name") != "task":
        return None
    arguments = tool_call.get("rawInput") or {}
    return str(arguments.get("description", ""))


DIALECT = AcpDialect(
    session_params=lambda context: {"mcpServers": []},  # or every session would get this one's
    mode=_mode,
    keeps_directory=True,
    preamble=lambda context: "",  # its instructions are in a file
    compact=_compact,
    signals=_signals,
    usage_from_signals=True,
    door_method=DOOR_METHOD,
    tool_call=_tool_call,
    subagent_task=_subagent_task,
    made_by=lambda update: update.get("madeBy"),  # from the plug-in
)
