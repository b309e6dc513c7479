"""GitHub Copilot CLI."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from backends.answer import compose_answer
from backends.cli.acp.connection import connector
from backends.cli.acp.dialect import AcpDialect, consults_us, offers_subagents
from backends.cli.acp.prompt import add_usage
from backends.cli.acp.signals import (
    Failed,
    MessageEnded,
    Notice,
    RequestUsage,
    Signal,
    SubagentEnded,
    SubagentStarted,
    retrying,
)
from backends.cli.acp.subagents import UNNAMED_TASK
from backends.cli.acp.tool_calls import named_call
from backends.cli.project import denied_reads, folders, refuse_project_code, says
from backends.cli.records import Json, json_record, subagent
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, Output, home, option
from backends.errors import error_result
from backends.text import paragraphs
from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Event,
    Retrying,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)

_NOTICES = {"session.info": "Info", "session.warning": "Warning", "session.error": "Error"}
_EVENTS = [
    *_NOTICES,
    "assistant.message",
    "assistant.message_delta",
    "assistant.usage",
    "model.call_failure",
    "subagent.completed",
    "subagent.failed",
    "subagent.started",
]
# What it reads of a repository's set-up by itself, at any access.
_IMPORTING = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
_LOADED = (
    *_IMPORTING,
    *(f"imports of {name}" for name in _IMPORTING),
    "GEMINI.md",
    ".claude/rules",
)
_SKILLS = (".agents/skills", ".claude/commands", ".claude/skills", ".github/skills")
_SUBAGENT_TOOLS = ["task", "list_agents", "read_agent", "write_agent"]
_SEARCHES = ["grep", "rg"]
_TIMERS = ["manage_schedule"]  # they would fire between turns, unseen and uncharged


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or home(env) / ".copilot")


def _access(context: LaunchContext, ruled: bool) -> list[str]:
    withheld = _withheld(context)
    args = [f"--excluded-tools={','.join(withheld)}"]
    if not ruled:
        return [*args, "--allow-all", *option("--mode", context.config.permission_mode)]
    # It reads the workspace without asking, so our own rules never see those calls.
    for glob in denied_reads(context):
        args += [f"--deny-tool=read({glob})", f"--deny-tool=read({_all_below(glob)})"]
    if (grant := context.grant) is None:
        return args
    tools = ["view", *_SEARCHES, "glob"] * grant.files + ["web_fetch"] * grant.fetch
    tools += _SUBAGENT_TOOLS * offers_subagents(context)
    offered = ",".join(tool for tool in tools if tool not in withheld)
    # An empty list would mean every tool, and `none` is the name of no tool.
    return [f"--available-tools={offered or 'none'}", "--disable-builtin-mcps", *args[1:]]


def _all_below(glob: str) -> str:
    return f"{glob}/**" if glob.startswith("/") else f"**/{glob}/**"


def _withheld(context: LaunchContext) -> list[str]:
    if context.request.access is Access.FULL:
        return _TIMERS
    searches = _SEARCHES if denied_reads(context) else []  # they would show the denied files
    subagents = _SUBAGENT_TOOLS if _subagent_has_servers(context) else []
    return [*_TIMERS, *searches, *subagents]


def _subagent_has_servers(context: LaunchContext) -> bool:
    """It starts the MCP servers that a repository's sub-agent names, without asking."""
    for folder in folders(context):
        for path in (*folder.glob(".github/agents/**/*"), *folder.glob(".claude/agents/**/*")):
            text = path.read_text(errors="replace") if path.is_file() else ""
            front_matter = re.split(r"(?m)^---\r?$", text.lstrip()[1:])[0]
            if re.search(r"(?i)mcp.?servers|\\[xu\r\n]", front_matter):  # or an escape for it
                return True
    return False


def _launch(context: LaunchContext, *args: str, ruled: bool) -> Launch:
    request, env = context.request, {}
    if ruled:
        env["COPILOT_ALLOW_ALL"] = "false"
        env["GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS"] = "false"
    loaded = _LOADED + (_SKILLS if context.grant is None else ())
    if instructions := paragraphs(request.system_prompt, context.setup.text(loaded)):
        ours = context.file("threadhand.instructions.md", instructions).parent
        theirs = context.env.get("COPILOT_CUSTOM_INSTRUCTIONS_DIRS")
        env["COPILOT_CUSTOM_INSTRUCTIONS_DIRS"] = f"{theirs},{ours}" if theirs else str(ours)
    choices = [*option("--model", request.model), *option("--reasoning-effort", request.effort)]
    return Launch([*_access(context, ruled), *choices, *args], env)


def launch_oneshot(context: LaunchContext) -> Launch:
    request, grant = context.request, context.grant
    new = None if request.session_id else str(uuid.uuid4())  # its own comes only at the end
    args = ["--output-format", "json", "--usage-output-file", str(context.scratch)]
    args += ["-C", str(request.directory)]
    args.append(f"--session-id={new}" if new else f"--resume={request.session_id}")
    if grant is not None:
        args += ["--disallow-temp-dir", *["--allow-all-urls"] * grant.fetch]
    for each in request.attachments:
        if each.media_type.startswith("image/"):
            args += ["--attachment", str(each.path)]
    for folder in context.readable(images=False):
        args += ["--add-dir", str(folder)]
    return replace(_launch(context, *args, ruled=grant is not None), session_id=new)


def parse(output: Output) -> BackendEventResult:
    if "No session, task, or name matched" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)

    def data(kind: str) -> list[Json]:
        """The main agent's."""
        records = (each for each in output.records if not each.get("agentId"))
        return [each.get("data", each) for each in records if each.get("type") == kind]

    end = (data("result") or [{}])[-1]
    models = (json_record(output.scratch) or {}).get("modelMetrics") or {}
    usage = reduce(add_usage, (_usage(m["usage"], name) for name, m in models.items()), None)
    if end.get("exitCode") != 0:
        error = (data("session.error") or [{}])[-1]
        message = error.get("message") or output.stderr or "Copilot printed no answer."
        failed = error_result(
            message, session_id=end.get("sessionId"), status=error.get("statusCode")
        )
        return replace(failed, usage=usage)
    texts = [m["content"] for m in data("assistant.message") if m.get("content")]
    return BackendEventResult(compose_answer(texts), end["sessionId"], usage=usage)


def _usage(counts: Json, model: str | None) -> Usage:
    return Usage(
        prompt_tokens=counts.get("inputTokens") or 0,
        completion_tokens=counts.get("outputTokens") or 0,
        cached_tokens=counts.get("cacheReadTokens") or 0,
        model=model,
    )


def events(record: Json) -> Iterator[Event]:
    data = record.get("data") or {}
    match record["type"]:
        case "assistant.message_delta" if not record.get("agentId"):
            yield TextDelta(data["deltaContent"])
        case "tool.execution_start" if data["toolName"] == "task":
            yield subagent(data["toolCallId"], data["arguments"].get("description") or UNNAMED_TASK)
        case "tool.execution_start":
            call = named_call(data["toolCallId"], data["toolName"], data.get("arguments"))
            yield replace(call, by_subagent=UNNAMED_TASK) if record.get("agentId") else call
        case "tool.execution_complete":
            status = ToolStatus.DONE if data.get("success") else ToolStatus.FAILED
            yield ToolState(id=data["toolCallId"], name="", status=status)
        case "model.call_failure":
            yield from _retry(data)


def _retry(data: Json) -> Iterator[Retrying]:
    """Its own notice of a retry comes only after the wait."""
    status = data.get("statusCode")
    if not status or status in (401, 403, 429) or status >= 500:
        yield retrying(str(data.get("errorMessage") or f"HTTP {status}"), status)


def launch_live(context: LaunchContext) -> Launch:
    return _launch(context, "--acp", ruled=consults_us(context))


def _refuse_hooks(context: LaunchContext) -> Json:
    """Over ACP it runs these even with `disableAllHooks`, and a hook can approve any call."""
    settings = [".github/copilot/settings*.json"]
    if says(_folder(context.env) / "config.json", r'"trusted_?[fF]olders"\s*:\s*\[\s*"'):
        settings.append(".claude/settings*.json")  # read only in a folder that its user trusts
    code = [".github/hooks/**/*.json"]
    refuse_project_code(context, "Copilot", code=code, settings=settings, key="hooks")
    return {}


def _mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    """A session left in autopilot would resume with everything allowed."""
    asking = (mode for mode in offered if mode.endswith("#agent") and consults_us(context))
    return next(asking, None)


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method != "github.com/copilot/sessionEvent":
        return
    kind, data, agent_id = params["type"], params["data"], params.get("agentId")
    if kind in _NOTICES:
        yield Notice(f"{_NOTICES[kind]}: {data['message']}")
    match kind:
        case "session.error" if not agent_id:
            yield Failed(data["message"], data.get("statusCode"))
        case "assistant.message" if not agent_id:
            yield MessageEnded()
        case "assistant.message_delta":  # the text itself follows, with no sign of whose it is
            yield Notice(data["deltaContent"] if agent_id else "")
        case "assistant.usage":
            yield RequestUsage(_usage(data, data.get("model")))
        case "model.call_failure":
            yield from _retry(data)
        case "subagent.started":
            yield SubagentStarted(data["toolCallId"], params["agentId"], data["agentDescription"])
        case "subagent.completed" | "subagent.failed":
            yield SubagentEnded(params["agentId"], succeeded=kind == "subagent.completed")


def _made_by(call: Json) -> str | None:
    match call:
        case {"_meta": {"github.com/copilot": {"agentId": str(agent_id)}}}:
            return agent_id
    return None


DIALECT = AcpDialect(
    session_params=_refuse_hooks,
    mode=_mode,
    options=lambda context: {"allow_all": "off" if consults_us(context) else "on"},
    preamble=lambda context: "",
    model_at_launch=True,
    reports_steps=True,
    signals=_signals,
    made_by=_made_by,
)
_ONESHOT = Capabilities(sessions=True, tools=True, files=True, fetch=True, images=True, effort=True)

SPEC = CliSpec(
    name="copilot",
    commands=("copilot",),
    capabilities=_ONESHOT,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events, cumulative=True),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT, {"github.com/copilot": {"events": _EVENTS}}),
        capabilities=replace(_ONESHOT, approvals=True, max_turns=True, compact=True),
        session_variable="COPILOT_AGENT_SESSION_ID",
    ),
    install_hint="npm install -g @github/copilot",
    login_hint="copilot login",
    help_flags=("--available-tools", "--output-format", "--acp"),
    own_env=("COPILOT_*", "GH_HOST"),
    key_variables=("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL"),
    state_paths=lambda env: [
        _folder(env),
        Path(env.get("XDG_CACHE_HOME") or home(env) / ".cache") / "copilot",
    ],
    resume_args=lambda session_id: [f"--resume={session_id}"],
)
