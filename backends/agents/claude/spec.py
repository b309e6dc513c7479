"""Claude Code."""

from __future__ import annotations

import json
import uuid
from dataclasses import replace

from backends.access import ReadOnlyTools
from backends.agents.claude import environment
from backends.agents.claude import records as wire
from backends.agents.claude import setup as claude_setup
from backends.agents.claude import transcript as claude_transcript
from backends.agents.claude.live.process import connect
from backends.cli.records import Json
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, Output, option
from backends.errors import error_result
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
    compact=True,
    filters_searches=True,
    cheap_model="haiku",
    strong_model="opus",
)
_USUAL_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch")
_MODES_THAT_ASK = ("default", "manual", "plan")
NOT_OFFERED = (
    # Its timers would fire between turns, unseen and uncharged.
    "ScheduleWakeup",
    "CronCreate",
    "CronDelete",
    "CronList",
    "RemoteTrigger",
    # These show words on a screen that we do not have. Without them, it writes the words to us.
    "ReportFindings",
    "PushNotification",
)


def oneshot(context: LaunchContext) -> Launch:
    request = context.request
    args = ["-p", "--output-format", "json", "--verbose"]
    if request.access is Access.FULL:
        mode = context.config.permission_mode
        args += option("--permission-mode", mode) or ["--dangerously-skip-permissions"]
        tools = context.config.allowed_tools or (() if mode else _USUAL_TOOLS)
        args += option("--allowedTools", ",".join(tools))
    args += _settings(context, consults_us=False)
    # Retries are silent in this mode, and the usual ten take three minutes.
    env = {"CLAUDE_CODE_MAX_RETRIES": context.env.get("CLAUDE_CODE_MAX_RETRIES", "3")}
    if "@" in request.prompt:  # `@path` in a message would send that file
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
    if context.config.confine:
        env["IS_SANDBOX"] = "1"
    prompt = f" {request.prompt}" if request.prompt.startswith("/") else None  # not a command
    return replace(_launch(args, env, context), prompt=wire.COMPACT if request.compact else prompt)


def live(context: LaunchContext) -> Launch:
    args = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    args += ["--include-partial-messages", "--permission-prompt-tool", "stdio"]
    access, mode = context.request.access, context.config.permission_mode
    if access is Access.FULL:
        args += ["--permission-mode", mode or "default"]
    elif access is Access.ASK:
        args += ["--permission-mode", mode if mode and mode in _MODES_THAT_ASK else "default"]
        args += ["--setting-sources", "user"]  # a workspace's settings can name programs to run
    # Under `full` too, so that deny rules hold, unless the operator chose a mode.
    args += _settings(context, consults_us=access is not Access.FULL or not mode)
    env = {
        # Or a `cd` would last, and later commands would not run where their cards say.
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
        # It then says when it and all its sub-agents are idle.
        "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    }
    return _launch(args, env, context)


def _settings(context: LaunchContext, *, consults_us: bool) -> list[str]:
    permissions: Json = {}
    settings: Json = {"permissions": permissions}
    if consults_us:
        # An ask rule outranks any allow rule, and covers reads and commands that it deems safe.
        permissions["ask"] = ["*"]
        settings["sandbox"] = {"autoAllowBashIfSandboxed": False}
    if context.request.access is not Access.FULL:
        settings["disableAllHooks"] = True  # they can answer for us
    # Under `full` too, since it reads no settings from above the working directory.
    denied = list(context.setup.denials.rules)
    if context.grant is not None:
        denied.append("Agent(isolation:*)")  # it would write a worktree
    if denied:
        permissions["deny"] = denied
    return [] if settings == {"permissions": {}} else ["--settings", json.dumps(settings)]


def _launch(args: list[str], env: dict[str, str], context: LaunchContext) -> Launch:
    request, config = context.request, context.config
    new_id = None if request.session_id else str(uuid.uuid4())  # known before any output is
    attachments = "CLAUDE_CODE_DISABLE_ATTACHMENTS" not in {**context.env, **env}
    setup = claude_setup.missing_text(context, attachments=attachments)
    system = "\n\n".join(filter(None, (request.system_prompt, setup)))
    setup_file = context.file("setup.md", setup) if setup else None
    args = [
        *args,
        *_tools(context),
        *option("--disallowedTools", ",".join(NOT_OFFERED)),
        *claude_setup.subagent_flags(context),
        *option("--append-system-prompt-file", context.file("system.md", system)),
        *option("--append-subagent-system-prompt-file", setup_file),
        *option("--system-prompt-snapshot", "off"),  # or the first turn's is kept for good
        *option("--max-turns", config.max_turns),
        *option("--model", request.model),
        *option("--effort", request.effort),
        *option("--resume", request.session_id),
        *option("--session-id", new_id),
    ]
    return Launch(args, env, session_id=new_id)


def _tools(context: LaunchContext) -> list[str]:
    """`--allowedTools` only pre-approves. It takes `--tools` to remove the others."""
    if (grant := context.grant) is not None:
        return _read_only(grant, context)
    if (allowed := context.config.allowed_tools) is None:
        return []
    names = dict.fromkeys(tool.partition("(")[0] for tool in allowed)
    built_in = [name for name in names if not name.startswith("mcp__")]
    no_servers = ["--strict-mcp-config"] if len(built_in) == len(names) else []
    return ["--tools", ",".join(built_in), *no_servers]


def _read_only(grant: ReadOnlyTools, context: LaunchContext) -> list[str]:
    web = ["WebFetch"] * grant.fetch + ["WebSearch"] * grant.search
    tools = ["Read", "Glob", "Grep"] * grant.files + web
    allowed = context.config.allowed_tools
    if grant.files and (allowed is None or "Agent" in allowed):
        tools.append("Agent")  # a sub-agent has these same tools
    args = ["--restricted", "--strict-mcp-config", "--tools", ",".join(tools)]
    if context.config.mode == "live":
        args += ["--permission-mode", "default"]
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
        transcript = wire.Transcript()
        for record in records:
            transcript.read(record)
        return transcript.outcome(results[-1], session_id, output.share)
    if wire.SESSION_LOST.search(output.stderr):
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    if "root/sudo" in output.stderr:
        fix = "Run threadhand as another user, or set IS_SANDBOX=1 if this is a container."
        return error_result(f"{output.stderr.strip()}\n{fix}", ErrorKind.FAILED)
    said = output.stderr.strip() or output.stdout[-1000:]
    return error_result(f"Claude Code ended without a result.\n{said}", session_id=session_id)


SPEC = CliSpec(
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
    own_env=environment.OWN_VARIABLES,
    config_variables=environment.cloud_variables,
    state_paths=environment.state_paths,
    retract=claude_transcript.retract,
    resume_args=lambda session_id: ["--resume", session_id],
    login_args=("auth", "status"),
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
)
