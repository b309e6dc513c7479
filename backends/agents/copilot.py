"""GitHub Copilot CLI."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from backends.agents.project import refuse_project_code, says
from backends.agents.spec import (
    Agent,
    Context,
    Json,
    Launch,
    Live,
    OneShot,
    Output,
    home,
    json_record,
    option,
)
from backends.failures import failure
from backends.live.acp import connector
from backends.live.acp_calls import named_call
from backends.live.acp_dialect import Dialect, Failed, Notice, Signal, Step, consults_us, retrying
from backends.live.acp_turn import add_usage
from backends.types import (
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
_EVENTS = {"github.com/copilot": {"events": [*_NOTICES, "assistant.usage", "model.call_failure"]}}


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or home(env) / ".copilot")


def _access(context: Context, ruled: bool) -> list[str]:
    if not ruled:
        return ["--allow-all", *option("--mode", context.config.permission_mode)]
    if (grant := context.grant) is None:
        return []
    tools = ["view", "grep", "rg", "glob"] * grant.files + ["web_fetch"] * grant.fetch
    # An empty list would mean every tool, and `none` is the name of no tool.
    return [f"--available-tools={','.join(tools) or 'none'}", "--disable-builtin-mcps"]


def _launch(context: Context, *args: str, ruled: bool) -> Launch:
    request, env = context.request, {}
    if ruled:
        env["COPILOT_ALLOW_ALL"] = "false"
        env["GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS"] = "false"
    if request.system_prompt:
        folder = context.file("threadhand.instructions.md", request.system_prompt).parent
        folders = (context.env.get("COPILOT_CUSTOM_INSTRUCTIONS_DIRS"), str(folder))
        env["COPILOT_CUSTOM_INSTRUCTIONS_DIRS"] = ",".join(filter(None, folders))
    choices = [*option("--model", request.model), *option("--reasoning-effort", request.effort)]
    return Launch([*_access(context, ruled), *choices, *args], env)


def launch_oneshot(context: Context) -> Launch:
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
        return failure(output.stderr, ErrorKind.SESSION_LOST)

    def data(kind: str) -> list[Json]:
        return [r.get("data", r) for r in output.records if r.get("type") == kind]

    end = (data("result") or [{}])[-1]
    models = (json_record(output.scratch) or {}).get("modelMetrics") or {}
    usage = reduce(add_usage, (_usage(m["usage"], name) for name, m in models.items()), None)
    if end.get("exitCode") != 0:
        error = (data("session.error") or [{}])[-1]
        message = error.get("message") or output.stderr or "Copilot printed no answer."
        failed = failure(message, session_id=end.get("sessionId"), status=error.get("statusCode"))
        return replace(failed, usage=usage)
    texts = [m["content"] for m in data("assistant.message") if m.get("content")]
    return BackendEventResult(texts[-1] if texts else "", end["sessionId"], usage=usage)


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
        case "assistant.message_delta":
            yield TextDelta(data["deltaContent"])
        case "tool.execution_start":
            yield named_call(data["toolCallId"], data["toolName"], data.get("arguments"))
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


def launch_live(context: Context) -> Launch:
    return _launch(context, "--acp", ruled=consults_us(context))


def _refuse_hooks(context: Context) -> Json:
    """Over ACP it runs these even with `disableAllHooks`, and a hook can approve any call."""
    settings = [".github/copilot/settings*.json"]
    if says(_folder(context.env) / "config.json", r'"trusted_?[fF]olders"\s*:\s*\[\s*"'):
        settings.append(".claude/settings*.json")  # read only in a folder that its user trusts
    code = [".github/hooks/**/*.json"]
    refuse_project_code(context, "Copilot", code=code, settings=settings, key="hooks")
    return {}


def _mode(context: Context, offered: Sequence[str]) -> str | None:
    """A session left in autopilot would resume with everything allowed."""
    asking = (mode for mode in offered if mode.endswith("#agent") and consults_us(context))
    return next(asking, None)


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method != "github.com/copilot/sessionEvent":
        return
    kind, data = params["type"], params["data"]
    if kind in _NOTICES:
        yield Notice(f"{_NOTICES[kind]}: {data['message']}")
    if kind == "session.error":
        yield Failed(data["message"], data.get("statusCode"))
    elif kind == "assistant.usage":
        yield Step(_usage(data, data.get("model")))
    elif kind == "model.call_failure":
        yield from _retry(data)


DIALECT = Dialect(
    session=_refuse_hooks,
    mode=_mode,
    options=lambda context: {"allow_all": "off" if consults_us(context) else "on"},
    preamble=lambda context: "",
    model_at_launch=True,
    reports_steps=True,
    signals=_signals,
)
_ONESHOT = Capabilities(sessions=True, tools=True, files=True, fetch=True, images=True, effort=True)

AGENT = Agent(
    name="copilot",
    commands=("copilot",),
    capabilities=_ONESHOT,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events, cumulative=True),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT, _EVENTS),
        capabilities=replace(_ONESHOT, approvals=True, max_turns=True),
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
