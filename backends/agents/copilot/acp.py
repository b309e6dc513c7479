"""Copilot's dialect of ACP."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from backends.agents.copilot.hooks import refuse_hooks
from backends.agents.copilot.records import coming_retry, model_usage
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import (
    Failed,
    MessageEnded,
    RequestUsage,
    ServerToolStarted,
    Signal,
    SubagentEnded,
    SubagentStarted,
    TextToSkip,
)
from backends.cli.acp.tool_calls import as_server_tool
from backends.cli.call_access import consults_us
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME

# Copilot also sends each of these events as if it were the model's text, after this label.
_REMARK_LABELS = {"session.info": "Info", "session.warning": "Warning", "session.error": "Error"}
_WANTED_EVENTS = [
    *_REMARK_LABELS,
    "assistant.message",
    "assistant.message_delta",
    "assistant.usage",
    "model.call_failure",
    "subagent.completed",
    "subagent.failed",
    "subagent.started",
    "tool.execution_start",
]
# Asks it, in the handshake, to send its own events beside the protocol's updates.
EXTENSIONS = {"github.com/copilot": {"events": _WANTED_EVENTS}}

_SERVER_AND_TOOL = re.compile(r"[\w.-]+-[\w.]+")  # none of its own tools has a hyphen in its name
_UNKNOWN_SERVER = "(unknown)"
_ORIGIN_OF_OUR_SERVER = ("user", "http")  # as it describes one that came with the session


def _session_params(context: LaunchContext) -> Json:
    refuse_hooks(context)
    return {}


def _mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    """The mode that asks. A session left in autopilot would resume with everything allowed."""
    if consults_us(context):
        for mode in offered:
            if mode.endswith("#agent"):  # the ids are URLs
                return mode
    return None


def _options(context: LaunchContext) -> dict[str, str]:
    return {"allow_all": "off" if consults_us(context) else "on"}


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method != "github.com/copilot/sessionEvent":
        return
    event_type = params["type"]
    data = params["data"]
    from_subagent = bool(params.get("agentId"))
    if event_type in _REMARK_LABELS:
        yield TextToSkip(f"{_REMARK_LABELS[event_type]}: {data['message']}")
    match event_type:
        case "session.error" if not from_subagent:
            yield Failed(data["message"], data.get("statusCode"))
        case "assistant.message" if not from_subagent:
            yield MessageEnded()
        case "assistant.message_delta":
            # The same text follows as an update, with no sign of whose it is. An empty text takes
            # back an earlier signal, so that the main agent's text always gets through.
            yield TextToSkip(data["deltaContent"] if from_subagent else "")
        case "assistant.usage":
            yield RequestUsage(model_usage(data, data.get("model")))
        case "model.call_failure":
            yield from coming_retry(data)
        case "tool.execution_start" if "mcpServerName" in data:
            yield ServerToolStarted(data["toolCallId"], _server_name(data), data["mcpToolName"])
        case "subagent.started":
            yield SubagentStarted(data["toolCallId"], params["agentId"], data["agentDescription"])
        case "subagent.completed":
            yield SubagentEnded(params["agentId"], succeeded=True)
        case "subagent.failed":
            yield SubagentEnded(params["agentId"], succeeded=False)


def _server_name(started_tool: Json) -> str:
    """The name of a tool's MCP server, changed if it only has the name of ours.

    Over ACP, a server in Copilot's own files or the repository's replaces ours of the same name.
    """
    name = str(started_tool["mcpServerName"])
    origin = (started_tool.get("mcpConfigSource"), started_tool.get("mcpTransport"))
    if name == SERVER_NAME and origin != _ORIGIN_OF_OUR_SERVER:
        return f"other_{name}"
    return name


def _tool_call(tool_call: Json) -> Json:
    """Recognises the tool of an MCP server, for which it gives no name and guesses a kind.

    It announces one under the title `SERVER-TOOL`, or under its `description` argument if it has
    one. Then it asks about it with the kind `other`, under the tool's own title or name.
    Where its events name the server, they outrank this. Only they can show a tool to be ours.
    """
    announced, title = str(tool_call.get("firstTitle", "")), str(tool_call.get("title", ""))
    arguments = tool_call.get("rawInput")
    is_an_argument = isinstance(arguments, dict) and announced in arguments.values()
    if _SERVER_AND_TOOL.fullmatch(announced) and not is_an_argument:
        tool = title if announced.endswith(f"-{title}") else announced.rpartition("-")[2]
        server = announced.removesuffix(f"-{tool}")
        if server != SERVER_NAME:
            return as_server_tool(tool_call, server, tool)
    if tool_call.get("lastKind") == "other" and title != announced:
        return as_server_tool(tool_call, _UNKNOWN_SERVER, title)
    return tool_call


def _made_by(update: Json) -> str | None:
    match update:
        case {"_meta": {"github.com/copilot": {"agentId": str(agent_id)}}}:
            return agent_id
    return None


DIALECT = AcpDialect(
    session_params=_session_params,
    mode=_mode,
    options=_options,
    model_at_launch=True,
    preamble=lambda context: "",  # its instructions are in a file
    signals=_signals,
    usage_from_signals=True,
    tool_call=_tool_call,
    made_by=_made_by,
)
