"""Claude Code behind its ACP adapter, which passes our options on to it."""

from __future__ import annotations

from collections.abc import Iterator

from backends.agents.claude import environment
from backends.agents.claude import records as wire
from backends.agents.claude import setup as claude_setup
from backends.agents.claude.spec import NOT_OFFERED
from backends.cli.acp.dialect import AcpDialect, asking_mode, consults_us, offers_subagents
from backends.cli.acp.signals import (
    Activity,
    RequestUsage,
    Signal,
    SubagentEnded,
    SubagentStarted,
    retrying,
)
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.process.environment import agent_environment
from backends.text import paragraphs
from backends.types import Access, BackendAdapterConfig

ADAPTERS = ("claude-agent-acp", "claude-code-acp")
_OURS_INSTEAD = ("Read", "Glob", "Grep", "Write", "Edit", "NotebookEdit", "Bash")
_AGENT_TASKS = ("local_agent", "local_workflow")  # the others are shells
# Claude Code's own records, for what the adapter does not translate.
_RECORDS = [
    {"type": "system", "subtype": "api_retry"},
    {"type": "system", "subtype": "session_state_changed"},
    {"type": "system", "subtype": "task_started"},
    {"type": "system", "subtype": "task_notification"},
    {"type": "assistant"},
    {"type": "result"},
]


def variables(config: BackendAdapterConfig) -> dict[str, str]:
    own = environment.OWN_VARIABLES
    cloud = environment.cloud_variables(agent_environment(config, own))
    return agent_environment(config, (*own, *cloud))


def _session(context: LaunchContext) -> Json:
    setup = claude_setup.missing_text(context, attachments=False)
    flags = {"system-prompt-snapshot": "off"}
    if setup:
        flags["append-subagent-system-prompt-file"] = str(context.file("setup.md", setup))
    if definitions := claude_setup.subagent_flags(context):
        flags["agents"] = definitions[-1]
    options = {"promptSuggestions": False, "extraArgs": flags}
    options |= _permissions(context) | _tools(context)
    meta: Json = {"claudeCode": {"options": options, "emitRawSDKMessages": _RECORDS}}
    if instructions := paragraphs(context.request.system_prompt, setup):
        meta["systemPrompt"] = {"append": instructions}
    return {"_meta": meta}


def _permissions(context: LaunchContext) -> Json:
    if not consults_us(context):
        return {}
    settings: Json = {"permissions": {"ask": ["*"]}}
    options = {"settings": settings, "allowDangerouslySkipPermissions": False}
    if context.request.access is Access.FULL:
        return options
    settings["disableAllHooks"] = True  # a hook can approve
    settings["permissions"]["deny"] = list(context.setup.denials.rules)
    # A project's settings can allow tools and run programs.
    return options | {"settingSources": ["user"], "strictMcpConfig": True}


def _tools(context: LaunchContext) -> Json:
    options = {"disallowedTools": [*NOT_OFFERED, *_OURS_INSTEAD * context.config.mcp_tools]}
    if (grant := context.grant) is not None:
        tools = ["Read", "Glob", "Grep"] * grant.files + ["Agent"] * offers_subagents(context)
        options["tools"] = tools + ["WebFetch"] * grant.fetch + ["WebSearch"] * grant.search
    return options


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method != "_claude/sdkMessage":
        return
    record: Json = params["message"]
    match record:
        case {"subtype": "api_retry", "error": error, "retry_delay_ms": wait}:
            said = f"{error} (next attempt in {round(wait / 1000)} s)"
            yield retrying(said, record["error_status"])
        case {"subtype": "session_state_changed", "state": state}:
            yield Activity(is_idle=state == "idle")
        case {"subtype": "task_started"} if record["task_type"] in _AGENT_TASKS:
            yield SubagentStarted(record["tool_use_id"], record["task_id"], record["description"])
        case {"subtype": "task_notification", "task_id": task_id, "status": status}:
            yield SubagentEnded(task_id, succeeded=status == "completed")
        case {"type": "assistant", "parent_tool_use_id": str(), "message": message}:
            yield RequestUsage(wire.tokens(message["usage"]), message["id"])
        case {"type": "result", "usage": usage}:  # the main agent's, since it last woke
            yield RequestUsage(wire.tokens(usage))


def _call(call: Json) -> Json:
    """The adapter takes any sub-agent for harmless, even one that makes a worktree."""
    if call.get("name") in ("Agent", "Task") and _subagent_task(call) is None:
        return call | {"kind": "other"}
    return call


def _subagent_task(call: Json) -> str | None:
    if call.get("name") not in ("Agent", "Task"):
        return None
    state = wire.tool_call("", call["name"], call.get("rawInput") or {})
    return state.detail if state.starts_subagent else None


def _made_by(update: Json) -> str | None:
    match update:
        case {"_meta": {"claudeCode": {"parentToolUseId": str(call_id)}}}:
            return call_id
    return None


DIALECT = AcpDialect(
    session_params=_session,
    mode=asking_mode,
    preamble=lambda context: "",
    takes_our_tools=True,
    signals=_signals,
    tool_call=_call,
    subagent_task=_subagent_task,
    made_by=_made_by,
)
