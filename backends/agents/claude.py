"""Claude Code."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from backends.access import Grant
from backends.agents import claude_wire as wire
from backends.agents.spec import (
    Agent,
    Context,
    Launch,
    Live,
    OneShot,
    Output,
    home,
    option,
    project_notes,
)
from backends.failures import failure
from backends.live.claude import connect
from backends.types import Access, BackendEventResult, Capabilities, ErrorKind

_CAPABILITIES = Capabilities(
    sessions=True,
    tools=True,
    tool_filter=True,
    files=True,
    fetch=True,
    search=True,
    effort=True,
    max_turns=True,
    cheap_model="haiku",
    strong_model="opus",
)
_USUAL_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch")
_MODES_THAT_ASK = ("default", "manual", "plan")
# An ask rule outranks any allow rule, and covers reads and commands that Claude deems safe.
_ASK_ALWAYS = {"permissions": {"ask": ["*"]}, "sandbox": {"autoAllowBashIfSandboxed": False}}


def oneshot(context: Context) -> Launch:
    request = context.request
    args = ["-p", "--output-format", "json", "--verbose"]
    if request.access is Access.FULL:
        mode = context.config.permission_mode
        args += option("--permission-mode", mode) or ["--dangerously-skip-permissions"]
        tools = context.config.allowed_tools or (() if mode else _USUAL_TOOLS)
        args += option("--allowedTools", ",".join(tools))
    env = {
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or `@path` in a message sends that file
        # Retries are silent in this mode, and the usual ten take three minutes.
        "CLAUDE_CODE_MAX_RETRIES": context.env.get("CLAUDE_CODE_MAX_RETRIES", "3"),
    }
    if context.config.confine:
        env["IS_SANDBOX"] = "1"
    prompt = f" {request.prompt}" if request.prompt.startswith("/") else None  # not a command
    return replace(_launch(args, env, context), prompt=prompt)


def live(context: Context) -> Launch:
    args = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    args += ["--include-partial-messages", "--permission-prompt-tool", "stdio"]
    mode = context.config.permission_mode
    if context.request.access is Access.FULL:
        # It still consults us, so that deny rules hold, unless the operator chose a mode.
        args += ["--permission-mode", mode or "default"]
        args += [] if mode else ["--settings", json.dumps(_ASK_ALWAYS)]
    elif context.request.access is Access.ASK:
        # Hooks can answer for us, and a workspace's settings can name programs to run.
        args += ["--permission-mode", mode if mode and mode in _MODES_THAT_ASK else "default"]
        args += ["--settings", json.dumps({**_ASK_ALWAYS, "disableAllHooks": True})]
        args += ["--setting-sources", "user"]
    # Or a `cd` would last, and later commands would not run where their cards say.
    return _launch(args, {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}, context)


def _launch(args: list[str], env: dict[str, str], context: Context) -> Launch:
    request, config = context.request, context.config
    new_id = None if request.session_id else str(uuid.uuid4())  # known before any output is
    system = request.system_prompt
    if request.access in (Access.READ_ONLY, Access.ASK):
        system += project_notes(request.directory, "CLAUDE.md")
    args = [
        *args,
        *_tools(context),
        *("--append-system-prompt-file", str(context.file("system.md", system))),
        *("--system-prompt-snapshot", "off"),  # or the first turn's is kept for good
        *option("--max-turns", config.max_turns),
        *option("--model", request.model),
        *option("--effort", request.effort),
        *option("--resume", request.session_id),
        *option("--session-id", new_id),
    ]
    return Launch(args, env, session_id=new_id)


def _tools(context: Context) -> list[str]:
    """`--allowedTools` only pre-approves. It takes `--tools` to remove the others."""
    if (grant := context.grant) is not None:
        return _read_only(grant, context)
    if (allowed := context.config.allowed_tools) is None:
        return []
    names = dict.fromkeys(tool.partition("(")[0] for tool in allowed)
    built_in = [name for name in names if not name.startswith("mcp__")]
    no_servers = ["--strict-mcp-config"] if len(built_in) == len(names) else []
    return ["--tools", ",".join(built_in), *no_servers]


def _read_only(grant: Grant, context: Context) -> list[str]:
    web = ["WebFetch"] * grant.fetch + ["WebSearch"] * grant.search
    tools = ["Read", "Glob", "Grep"] * grant.files + web
    args = ["--restricted", "--strict-mcp-config", "--tools", ",".join(tools)]
    if context.config.mode == "live":
        args += ["--permission-mode", "default", "--settings", json.dumps(_ASK_ALWAYS)]
    else:
        args += ["--permission-mode", "dontAsk", *option("--allowedTools", ",".join(web))]
    folders = set(context.readable())
    if uploads := context.request.uploads:  # even while empty, so that the process stays warm
        uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders.add(uploads)
    for folder in sorted(folders):
        args += ["--add-dir", str(folder)]
    return args


def parse(output: Output) -> BackendEventResult:
    records = output.records
    ids = (record.get("session_id") for record in records)  # `init` comes first, if it is there
    session_id = next((each for each in ids if isinstance(each, str)), None)
    if results := [record for record in records if record.get("type") == "result"]:
        return wire.outcome(results[-1], session_id, output.share)
    if wire.SESSION_LOST.search(output.stderr):
        return failure(output.stderr, ErrorKind.SESSION_LOST)
    if "root/sudo" in output.stderr:
        fix = "Run threadhand as another user, or set IS_SANDBOX=1 if this is a container."
        return failure(f"{output.stderr.strip()}\n{fix}", ErrorKind.FAILED)
    said = output.stderr.strip() or output.stdout[-1000:]
    return failure(f"Claude Code ended without a result.\n{said}", session_id=session_id)


def _cloud_variables(env: Mapping[str, str]) -> list[str]:
    clouds = {
        "CLAUDE_CODE_USE_BEDROCK": ["AWS_*"],
        "CLAUDE_CODE_USE_VERTEX": ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUD_ML_REGION", "VERTEX_*"],
    }
    return [name for switch, names in clouds.items() if env.get(switch) for name in names]


def _state_paths(env: Mapping[str, str]) -> list[Path]:
    if folder := env.get("CLAUDE_CONFIG_DIR"):
        return [Path(folder)]
    return [home(env) / ".claude", home(env) / ".claude.json"]


AGENT = Agent(
    name="claude",
    commands=("claude",),
    capabilities=_CAPABILITIES,
    oneshot=OneShot(launch=oneshot, parse=parse, events=wire.tool_states),
    live=Live(
        launch=live,
        connect=connect,
        capabilities=replace(_CAPABILITIES, approvals=True, images=True),
        shared=False,
    ),
    install_hint="Install it with `npm install -g @anthropic-ai/claude-code`.",
    login_hint="Run `claude auth login` as threadhand's user, or set ANTHROPIC_API_KEY.",
    help_flags=("--output-format", "--dangerously-skip-permissions"),
    own_env=("ANTHROPIC_*", "CLAUDE_*", "IS_SANDBOX", "DISABLE_*", "MAX_THINKING_TOKENS", "MCP_*"),
    config_variables=_cloud_variables,
    state_paths=_state_paths,
    resume_args=lambda session_id: ["--resume", session_id],
    login_args=("auth", "status"),
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
)
