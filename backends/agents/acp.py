"""Any ACP agent, named by `ACP_COMMAND`.

The protocol cannot switch an agent's tools off. Narrow access is therefore refused, except on
Claude Code's adapter, whose own options hold.
"""

from __future__ import annotations

import hashlib
import shlex
from collections.abc import Iterator, Sequence

from backends.agents.spec import Agent, Context, Json, Launch, Live, home
from backends.environment import agent_environment
from backends.failures import TurnError
from backends.live.acp import connector
from backends.live.acp_dialect import Dialect, consults_us, joined, retrying, unread_notes
from backends.types import (
    Access,
    BackendAdapterConfig,
    BackendError,
    Capabilities,
    ErrorKind,
    Retrying,
)

_CLAUDE_ADAPTERS = ("claude-agent-acp", "claude-code-acp")
# These ask only when launched as their own backend launches them.
_BUILT_IN = {"gemini-cli": "gemini", "opencode": "opencode", "copilot": "copilot"}
_OURS_INSTEAD = ["Read", "Glob", "Grep", "Write", "Edit", "NotebookEdit", "Bash"]


def _words(config: BackendAdapterConfig) -> list[str]:
    try:
        words = shlex.split(config.acp_command or "") or [config.cli_path or ""]
    except ValueError as error:
        raise BackendError(f"ACP_COMMAND is not a valid command line: {error}.") from error
    if not words[0]:
        raise BackendError("Set ACP_COMMAND to the command line that starts an ACP agent.")
    return words


def launch(context: Context) -> Launch:
    config, request = context.config, context.request
    try:
        words = _words(config)
    except BackendError as error:
        raise TurnError(str(error), ErrorKind.UNAVAILABLE) from error
    env = {}
    if any(name in word for word in words for name in _CLAUDE_ADAPTERS):
        env = agent_environment(config, ("ANTHROPIC_*", "CLAUDE_*", "IS_SANDBOX"))
    if config.mcp_tools:  # our server is on loopback, which a proxy cannot reach
        unproxied = context.env.get("NO_PROXY") or context.env.get("no_proxy")
        env["NO_PROXY"] = env["no_proxy"] = ",".join(filter(None, (unproxied, "127.0.0.1")))
    env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@path` sends any file to the model
    # A session takes its system prompt when it is opened, so another prompt is another launch.
    instructions = request.system_prompt.encode(errors="replace")
    env["THREADHAND_INSTRUCTIONS"] = hashlib.sha256(instructions).hexdigest()[:16]
    return Launch(words[1:], env)


def dialect_for(name: str) -> Dialect:
    if name.endswith(_CLAUDE_ADAPTERS):
        return CLAUDE
    backend = _BUILT_IN.get(name.lower()) or ("cursor" if "cursor" in name.lower() else None)

    def refuse(context: Context) -> Json:
        access = context.request.access
        if backend and access is not Access.FULL:
            fix = f"Set AGENT_BACKEND={backend}, which knows how to limit it."
        elif context.grant is not None:
            fix = "Set AGENT_ACCESS to ask or full, or choose another backend."
        else:
            return {}
        gap = f"{name or 'This agent'} cannot be held to {access} access over plain ACP. {fix}"
        raise TurnError(gap, ErrorKind.FAILED)

    return Dialect(session=refuse, mode=_mode, takes_our_tools=True)


def _mode(context: Context, offered: Sequence[str]) -> str | None:
    if not consults_us(context):
        return context.config.permission_mode
    return "default" if "default" in offered else None


def _claude_session(context: Context) -> Json:
    config, request, grant = context.config, context.request, context.grant
    options: Json = {"promptSuggestions": False, "extraArgs": {"system-prompt-snapshot": "off"}}
    if request.access is not Access.FULL:
        # A project's settings can allow tools and run hooks. CLAUDE.md goes unread with them.
        options |= {"settingSources": ["user"], "strictMcpConfig": True}
    if consults_us(context):
        unhooked = {} if request.access is Access.FULL else {"disableAllHooks": True}
        options["settings"] = {"permissions": {"ask": ["*"]}, **unhooked}  # a hook can approve
        options["allowDangerouslySkipPermissions"] = False
    if grant is not None:
        tools = ["Read", "Glob", "Grep"] * grant.files + ["WebFetch"] * grant.fetch
        options["tools"] = tools + ["WebSearch"] * grant.search
    if config.mcp_tools:
        options["disallowedTools"] = _OURS_INSTEAD
    retries = [{"type": "system", "subtype": "api_retry"}]
    meta: Json = {"claudeCode": {"options": options, "emitRawSDKMessages": retries}}
    if instructions := joined(unread_notes(context, "CLAUDE.md"), request.system_prompt):
        meta["systemPrompt"] = {"append": instructions}
    return {"_meta": meta}


def _claude_signals(method: str, params: Json) -> Iterator[Retrying]:
    if method == "_claude/sdkMessage":
        retry = params["message"]
        wait = round(retry["retry_delay_ms"] / 1000)
        yield retrying(f"{retry['error']} (next attempt in {wait} s)", retry["error_status"])


CLAUDE = Dialect(
    session=_claude_session,
    mode=_mode,
    preamble=lambda context: "",
    takes_our_tools=True,
    signals=_claude_signals,
)
_CAPABILITIES = Capabilities(
    sessions=True,
    approvals=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    images=True,
    effort=True,
    max_turns=True,
    reads_anywhere=True,  # for all we know
)

AGENT = Agent(
    name="acp",
    commands=(),
    command=lambda config: config.cli_path or _words(config)[0],
    capabilities=_CAPABILITIES,
    oneshot=None,
    live=Live(
        launch=launch,
        connect=connector(dialect_for),
        capabilities=_CAPABILITIES,
        shared=False,  # an unknown agent may keep tools, servers or state for the whole process
    ),
    install_hint="Check ACP_COMMAND",
    login_hint="Log in with the agent's own command, and name its key's variable in AGENT_ENV",
    state_paths=lambda env: [home(env) / ".claude", home(env) / ".claude.json"],
)
