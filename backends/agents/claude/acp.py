"""Claude Code behind its ACP adapter, which passes our options on to it."""

from __future__ import annotations

from collections.abc import Iterator

from backends.agents.claude import environment
from backends.agents.claude.door import door_variables, name_by_origin, our_server
from backends.agents.claude.edits import diff_of_file
from backends.agents.claude.repository_code import hook_settings, repositorys_servers
from backends.agents.claude.setup import missing_setup, subagents_file
from backends.agents.claude.tools import (
    FILE_READING_TOOLS,
    NOT_OFFERED,
    SUBAGENT_TASK_TYPES,
    SUBAGENT_TOOLS,
    runs_a_command,
    tool_state,
    web_tools,
)
from backends.agents.claude.usage import token_usage
from backends.cli.acp.dialect import AcpDialect, asking_mode
from backends.cli.acp.signals import (
    Activity,
    RequestUsage,
    Signal,
    SubagentEnded,
    SubagentStarted,
    retrying,
)
from backends.cli.call_access import consults_us, offers_subagents
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.process.environment import agent_environment
from backends.text import paragraphs
from backends.types import Access, BackendAdapterConfig, TurnRequest

ADAPTERS = ("claude-agent-acp", "claude-code-acp")
_REPLACED_BY_OUR_TOOLS = ("Read", "Glob", "Grep", "Write", "Edit", "NotebookEdit", "Bash")
# Claude Code's own records, which we ask the adapter to forward for what it does not translate.
_FORWARDED_RECORDS = [
    {"type": "system", "subtype": "api_retry"},
    {"type": "system", "subtype": "session_state_changed"},
    {"type": "system", "subtype": "task_started"},
    {"type": "system", "subtype": "task_notification"},
    {"type": "assistant"},
    {"type": "result"},
]


def variables(config: BackendAdapterConfig) -> dict[str, str]:
    """The environment that Claude Code would get if we started it ourselves."""
    own = environment.OWN_VARIABLES
    cloud = environment.cloud_variables(agent_environment(config, own))
    return agent_environment(config, (*own, *cloud))


def _session_params(context: LaunchContext) -> Json:
    setup = missing_setup(context, sends_attachments=False)
    options: Json = {
        "promptSuggestions": False,
        "extraArgs": _extra_flags(context, setup),
        **_permission_options(context),
        **_tool_options(context),
    }
    if context.door:
        options["env"] = door_variables(context)
        options["mcpServers"] = options.get("mcpServers", {}) | our_server(context)
    meta: Json = {"claudeCode": {"options": options, "emitRawSDKMessages": _FORWARDED_RECORDS}}
    if instructions := paragraphs(context.request.system_prompt, setup):
        meta["systemPrompt"] = {"append": instructions}
    # The adapter would put a server of ACP's own list, with its token, on a command line.
    return {"_meta": meta, "mcpServers": []}


def _extra_flags(context: LaunchContext, setup: str) -> dict[str, str]:
    flags = {"system-prompt-snapshot": "off"}
    if setup:
        flags["append-subagent-system-prompt-file"] = str(context.file("setup.md", setup))
    if definitions := subagents_file(context):
        flags["agents"] = str(definitions)
    return flags


def _permission_options(context: LaunchContext) -> Json:
    if not consults_us(context):
        return {}
    settings: Json = {"permissions": {"ask": ["*"]}}
    options: Json = {"settings": settings, "allowDangerouslySkipPermissions": False}
    if context.request.access is not Access.FULL:
        settings |= hook_settings(context)
        settings["permissions"]["deny"] = list(context.setup.denials.rules)
        # A project's settings can allow tools and run programs.
        options["settingSources"] = ["user"]
        options["strictMcpConfig"] = True
        options["mcpServers"] = repositorys_servers(context)
    return options


def _tool_options(context: LaunchContext) -> Json:
    disallowed = list(NOT_OFFERED)
    if context.config.mcp_tools:
        disallowed += _REPLACED_BY_OUR_TOOLS
    granted = context.read_only_tools
    if granted is None:
        return {"disallowedTools": disallowed}
    tools = list(FILE_READING_TOOLS) if granted.files else []
    if offers_subagents(context):
        tools.append("Agent")
    tools += web_tools(granted)
    return {"disallowedTools": disallowed, "tools": tools}


def _signals(method: str, params: Json) -> Iterator[Signal]:
    """Reads the records that the adapter forwards."""
    if method != "_claude/sdkMessage":
        return
    record: Json = params["message"]
    match record:
        case {"subtype": "api_retry", "error": error, "retry_delay_ms": delay_ms}:
            problem = f"{error} (next attempt in {round(delay_ms / 1000)} s)"
            yield retrying(problem, record["error_status"])
        case {"subtype": "session_state_changed", "state": state}:
            yield Activity(is_idle=state == "idle")
        case {"subtype": "task_started"} if record["task_type"] in SUBAGENT_TASK_TYPES:
            yield SubagentStarted(record["tool_use_id"], record["task_id"], record["description"])
        case {"subtype": "task_notification", "task_id": task_id, "status": status}:
            yield SubagentEnded(task_id, succeeded=status == "completed")
        case {"type": "assistant", "parent_tool_use_id": str(), "message": message}:
            # One request of a sub-agent.
            yield RequestUsage(token_usage(message["usage"]), message["id"])
        case {"type": "result", "usage": counts}:
            # The main agent's requests since its last result.
            yield RequestUsage(token_usage(counts))


def _corrected_tool_call(tool_call: Json) -> Json:
    name = tool_call.get("name", "")
    match tool_call:
        case {"_meta": {"claudeCode": {"mcpServer": origin}}}:
            return tool_call | {"name": name_by_origin(name, origin)}
    if runs_a_command(name, tool_call.get("rawInput") or {}):  # the adapter knows only `Bash`
        return tool_call | {"kind": "execute"}
    # The adapter takes any sub-agent for harmless, even one that makes a worktree.
    if name in SUBAGENT_TOOLS and _subagent_task(tool_call) is None:
        return tool_call | {"kind": "other"}
    return tool_call


def _diff_of_edit(request: TurnRequest, path: str, tool_call: Json) -> str:
    """A diff of the real file. The adapter describes the changed text as if that were all of it."""
    arguments = tool_call.get("rawInput")
    return diff_of_file(request, path, arguments) if arguments else ""


def _subagent_task(tool_call: Json) -> str | None:
    if tool_call.get("name") not in SUBAGENT_TOOLS:
        return None
    state = tool_state("", tool_call["name"], tool_call.get("rawInput") or {})
    return state.detail if state.starts_subagent else None


def _parent_tool_call_id(update: Json) -> str | None:
    """For an update from a sub-agent, the id of the tool call that started the sub-agent."""
    match update:
        case {"_meta": {"claudeCode": {"parentToolUseId": str(tool_call_id)}}}:
            return tool_call_id
    return None


DIALECT = AcpDialect(
    session_params=_session_params,
    mode=asking_mode,
    preamble=lambda context: "",
    signals=_signals,
    tool_call=_corrected_tool_call,
    diff_of_edit=_diff_of_edit,
    subagent_task=_subagent_task,
    made_by=_parent_tool_call_id,
)
