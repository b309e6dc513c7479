"""The arguments and variables that Claude Code is started with, in each mode."""

from __future__ import annotations

import json
import uuid
from dataclasses import replace
from pathlib import Path

from backends.access import ReadOnlyTools
from backends.agents.claude.door import door_variables, our_server
from backends.agents.claude.repository_code import hook_settings, repositorys_servers
from backends.agents.claude.result import COMPACT_COMMAND
from backends.agents.claude.setup import missing_setup, subagents_file
from backends.agents.claude.tools import FILE_READING_TOOLS, NOT_OFFERED, web_tools
from backends.cli.call_access import consults_us, offers_subagents
from backends.cli.records import Json
from backends.cli.spec import Launch, LaunchContext, option
from backends.text import paragraphs
from backends.toolbox import OUR_TOOLS_PREFIX
from backends.types import Access, TurnRequest

_USUAL_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch")
_MODES_THAT_ASK = ("default", "manual", "plan")


def launch_oneshot(context: LaunchContext) -> Launch:
    request = context.request
    args = ["-p", "--output-format", "json", "--verbose"]
    if request.access is Access.FULL:
        args += _unattended_flags(context)
    args += _settings_flags(context, asks_us=False)
    # Retries are silent in this mode, and the usual ten take three minutes.
    env = {"CLAUDE_CODE_MAX_RETRIES": context.env.get("CLAUDE_CODE_MAX_RETRIES", "3")}
    if "@" in request.prompt:  # `@path` in a message would send that file
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
    if context.config.confine:
        env["IS_SANDBOX"] = "1"
    return replace(_launch(args, env, context), prompt=_replacement_prompt(request))


def launch_live(context: LaunchContext) -> Launch:
    args = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    args += ["--include-partial-messages", "--permission-prompt-tool", "stdio"]
    access = context.request.access
    mode = context.config.permission_mode
    if access is Access.FULL:
        args += option("--permission-mode", mode or "default")
    elif access is Access.ASK:
        args += option("--permission-mode", mode if mode in _MODES_THAT_ASK else "default")
        args += ["--setting-sources", "user"]  # a workspace's settings can name programs to run
    args += _settings_flags(context, asks_us=consults_us(context))
    env = {
        # Or a `cd` would last, and later commands would not run where their cards say.
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
        # It then says when it and all its sub-agents are idle.
        "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    }
    return _launch(args, env, context)


def _launch(mode_args: list[str], env: dict[str, str], context: LaunchContext) -> Launch:
    """Adds what both modes share to the arguments of one."""
    request = context.request
    # We choose a new session's id, so that it is known before any output is.
    new_session_id = None if request.session_id else str(uuid.uuid4())
    sends_attachments = "CLAUDE_CODE_DISABLE_ATTACHMENTS" not in {**context.env, **env}
    args = [
        *mode_args,
        *_tool_flags(context),
        *option("--mcp-config", _servers_file(context)),
        *option("--disallowedTools", ",".join(NOT_OFFERED)),
        *option("--agents", subagents_file(context)),
        *_system_prompt_flags(context, sends_attachments=sends_attachments),
        *option("--max-turns", context.config.max_turns),
        *option("--model", request.model),
        *option("--effort", request.effort),
        *option("--resume", request.session_id),
        *option("--session-id", new_session_id),
    ]
    return Launch(args, env | door_variables(context), session_id=new_session_id)


def _servers_file(context: LaunchContext) -> Path | None:
    """The MCP servers that it would not find by itself. Ours outranks any of the same name."""
    servers = repositorys_servers(context) if context.request.access is Access.ASK else {}
    servers |= our_server(context)
    return context.file("mcp.json", json.dumps({"mcpServers": servers})) if servers else None


def _replacement_prompt(request: TurnRequest) -> str | None:
    """What one-shot mode sends in place of the request's prompt, if anything."""
    if request.compact:
        return COMPACT_COMMAND
    if request.prompt.startswith("/"):
        return f" {request.prompt}"  # the space keeps it from running as a slash command
    return None


def _unattended_flags(context: LaunchContext) -> list[str]:
    """Approves tools beforehand, for full access in one-shot mode, where nobody can be asked."""
    config = context.config
    if config.permission_mode:
        args = ["--permission-mode", config.permission_mode]
        approved = config.allowed_tools or ()
    else:
        args = ["--dangerously-skip-permissions"]
        approved = config.allowed_tools or _USUAL_TOOLS
    return args + option("--allowedTools", ",".join([*approved, *_our_tools(context)]))


def _our_tools(context: LaunchContext) -> list[str]:
    """Claude Code need not ask about these, since the door does."""
    names = context.door.tool_names if context.door else ()
    return [OUR_TOOLS_PREFIX + name for name in names]


def _settings_flags(context: LaunchContext, *, asks_us: bool) -> list[str]:
    """The settings that we lay over the user's, if any are needed."""
    permissions: Json = {}
    settings: Json = {}
    if asks_us:
        # An ask rule outranks any allow rule, and covers reads and commands that it deems safe.
        permissions["ask"] = ["*"]
        settings["sandbox"] = {"autoAllowBashIfSandboxed": False}
    if context.request.access is not Access.FULL:
        settings |= hook_settings(context)
    # Deny rules are passed under `full` too: it reads no settings from above its directory.
    deny_rules = list(context.setup.denials.rules)
    if context.read_only_tools is not None:
        deny_rules.append("Agent(isolation:*)")  # it would write a worktree
    if deny_rules:
        permissions["deny"] = deny_rules
    if not permissions and not settings:
        return []
    return ["--settings", json.dumps({"permissions": permissions, **settings})]


def _system_prompt_flags(context: LaunchContext, *, sends_attachments: bool) -> list[str]:
    setup = missing_setup(context, sends_attachments=sends_attachments)
    system_prompt = paragraphs(context.request.system_prompt, setup)
    args = ["--append-system-prompt-file", str(context.file("system.md", system_prompt))]
    if setup:
        args += ["--append-subagent-system-prompt-file", str(context.file("setup.md", setup))]
    # With a snapshot, a session would keep the system prompt of its first call for good.
    return [*args, "--system-prompt-snapshot", "off"]


def _tool_flags(context: LaunchContext) -> list[str]:
    """Removes the tools that are not allowed. `--allowedTools` would only approve the rest."""
    if context.read_only_tools is not None:
        return _read_only_flags(context.read_only_tools, context)
    allowed = context.config.allowed_tools
    if allowed is None:
        return []
    names = dict.fromkeys(rule.partition("(")[0] for rule in allowed)  # `Bash(git:*)` is `Bash`
    built_in = [name for name in names if not name.startswith("mcp__")]
    args = ["--tools", ",".join(built_in)]
    if len(built_in) == len(names):
        args.append("--strict-mcp-config")  # no MCP tool is allowed, so no server is started
    return args


def _read_only_flags(granted: ReadOnlyTools, context: LaunchContext) -> list[str]:
    tools = list(FILE_READING_TOOLS) if granted.files else []
    tools += web_tools(granted)
    if offers_subagents(context):
        tools.append("Agent")  # a sub-agent has these same tools
    args = ["--restricted", "--strict-mcp-config", "--tools", ",".join(tools)]
    if context.config.mode == "live":
        args += ["--permission-mode", "default"]
    else:
        args += ["--permission-mode", "dontAsk"]
        args += option("--allowedTools", ",".join([*web_tools(granted), *_our_tools(context)]))
    for folder in _attachment_folders(context):
        args += ["--add-dir", str(folder)]
    return args


def _attachment_folders(context: LaunchContext) -> list[Path]:
    folders = set(context.readable())
    # The uploads are added even while there are none, or the first would need a new process.
    if uploads := context.request.uploads:
        uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders.add(uploads)
    return sorted(folders)
