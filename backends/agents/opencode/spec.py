"""OpenCode. `plugin.js` is the plug-in that we load into it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from backends.agents.opencode import environment
from backends.agents.opencode.rules import (
    READING_SUBAGENT,
    SETTINGS,
    permissions,
    with_project_denials,
)
from backends.answer import Answer
from backends.cli.acp.connection import connector
from backends.cli.acp.dialect import AcpDialect, consults_us, offers_subagents
from backends.cli.acp.prompt import add_usage
from backends.cli.acp.signals import Failed, RequestUsage, Signal, retrying
from backends.cli.acp.subagents import UNNAMED_TASK
from backends.cli.acp.tool_calls import named_call
from backends.cli.project import refuse_project_code
from backends.cli.records import Json, json_record, subagent
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, Output, option
from backends.errors import CallError, error_result
from backends.text import paragraphs
from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ContextFill,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    TextDelta,
    Usage,
)

# Rules on an agent of our own come last, so they outrank every configuration file.
OWN_AGENT = "threadhand"
_NO_OP = ":\n"  # the plug-in puts it before each command


@cache
def _plugin() -> str:
    return Path(__file__).with_name("plugin.js").read_text()


def _environment(context: LaunchContext, granted: str | None) -> dict[str, str]:
    """With `granted` None, its own rules apply."""
    # It imports a project's plug-ins even with the project's configuration switched off.
    code = [".opencode/plugin*/*.[jt]s"]
    refuse_project_code(context, "OpenCode", code=code, settings=SETTINGS, key="plugins?")
    config = json_record(context.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
    if config is None:
        gap = "OPENCODE_CONFIG_CONTENT must be a plain JSON object, so that we can add to it."
        raise CallError(gap, ErrorKind.FAILED)
    config["plugin"] = [*config.get("plugin", ()), context.file("plugin.js", _plugin()).as_uri()]
    config["experimental"] = {**config.get("experimental", {}), "continue_loop_on_deny": True}
    agents = config["agent"] = {**config.get("agent", {}), "title": {"disable": True}}
    if instructions := paragraphs(
        context.setup.text(_loaded(context)), context.request.system_prompt
    ):
        path = context.file("instructions.md", instructions)
        config["instructions"] = [*config.get("instructions", ()), str(path)]
    env = environment.for_model(context.config, context.request.model)
    env |= {"OPENCODE_PURE": "false", "OPENCODE_DISABLE_AUTOUPDATE": "true"}
    agents[OWN_AGENT] = {"mode": "primary"}  # even if unused: a session may have begun under it
    if granted:
        rules = with_project_denials(permissions(context, granted), context)
        agents[OWN_AGENT]["permission"] = rules
        config["default_agent"] = OWN_AGENT
        if offers_subagents(context):
            reader = agents.get(READING_SUBAGENT, {})
            agents[READING_SUBAGENT] = reader | {"permission": rules | {"task": "deny"}}
    shared = config.get("permission", {})  # which its other sub-agents follow
    if context.request.access is Access.ASK and isinstance(shared, dict):
        config["permission"] = with_project_denials(shared, context)
    if context.request.access is not Access.FULL:
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "true"
    # These would work on after the turn, with nobody to ask.
    env["OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS"] = "false"
    if context.grant and context.grant.search:
        env["OPENCODE_ENABLE_EXA"] = "true"  # or only its own provider's models can search
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    return OWN_AGENT if consults_us(context) else context.config.permission_mode


def _loaded(context: LaunchContext) -> list[str]:
    """What it reads of the repository's set-up by itself."""
    loaded = ["nested AGENTS.md"]  # along with the first file that it reads there
    if context.grant is None:
        loaded += [".agents/skills", ".claude/skills"]
    if context.request.access is Access.FULL:
        has_own = any(each.source == "AGENTS.md" for each in context.setup.instructions)
        loaded += [".opencode/skills", "AGENTS.md" if has_own else "CLAUDE.md"]
    return loaded


def launch_oneshot(context: LaunchContext) -> Launch:
    request, full = context.request, context.request.access is Access.FULL
    images = [each.path for each in request.attachments if each.media_type.startswith("image/")]
    args = [
        *("run", "--format", "json", "--dir", str(request.directory)),
        *(["--auto"] if full else []),
        *option("--agent", context.config.permission_mode if full else OWN_AGENT),
        *option("--model", request.model),
        *option("--variant", request.effort),
        *(["--session", request.session_id, "--continue"] if request.session_id else []),
        *(f"--file={path}" for path in images),
    ]
    env = _environment(context, None if full else "allow")
    return Launch(args, env | {"THREADHAND_DIRECTORY": str(request.directory)})


def parse(output: Output) -> BackendEventResult:
    if "Session not found" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    records = [record for record in output.records if "sessionID" in record]
    if not records:
        return error_result(output.stderr or "OpenCode printed no answer.")
    session_id = records[0]["sessionID"]
    steps = [record["part"] for record in records if record["type"] == "step_finish"]
    # The plug-in's account takes in the sub-agents' steps.
    told = [record["params"] for record in output.records if record.get("method") == "_step"]
    every_step = {step.get("id", number): step for number, step in enumerate([*steps, *told])}
    usage = reduce(add_usage, map(_usage, every_step.values()), None)
    if errors := [record["error"] for record in records if record["type"] == "error"]:
        data = errors[-1].get("data") or {}
        message = str(data.get("message") or errors[-1].get("name"))
        if "Unexpected server error" in message:
            message += "\nAn unknown model gives this too: `opencode models` lists the valid ones."
        failed = error_result(message, session_id=session_id, status=data.get("statusCode"))
        return replace(failed, usage=usage)
    if steps and steps[-1].get("reason") == "tool-calls":
        stopped = f"OpenCode stopped after a refused tool call.\n{output.stderr}"
        return replace(error_result(stopped, ErrorKind.FAILED, session_id), usage=usage)
    answer = Answer()
    for record in records:
        if record["type"] == "text":
            answer.add("\n\n" * bool(answer.latest) + record["part"]["text"])
        elif record["type"] == "step_finish":
            answer.end_passage()
    return BackendEventResult(answer.text(), session_id, usage=usage, context=_fill(steps))


def _fill(steps: Sequence[Json]) -> ContextFill | None:
    tokens = _usage(steps[-1]).total_tokens if steps else 0
    return ContextFill(tokens) if tokens else None


def _usage(step: Json) -> Usage:
    tokens = step.get("tokens") or {}
    cached = tokens.get("cache") or {}
    return Usage(
        prompt_tokens=tokens.get("input", 0) + cached.get("read", 0) + cached.get("write", 0),
        completion_tokens=tokens.get("output", 0) + tokens.get("reasoning", 0),
        cached_tokens=cached.get("read", 0),
        cost_usd=step.get("cost") or None,  # 0 is what it says for a price that it does not know
    )


def events(record: Json) -> Iterator[Event]:
    if record.get("method") == "_retry":
        yield SessionStarted(record["params"]["sessionId"])
        yield _retry(record["params"])
    elif record["type"] == "step_start":
        yield SessionStarted(record["sessionID"])
    elif record["type"] == "text":
        yield TextDelta(record["part"]["text"])
    elif record["type"] == "tool_use":
        part, state = record["part"], record["part"]["state"]
        status = "completed" if state["status"] == "completed" else "failed"
        call = named_call(part["callID"], part["tool"], state.get("input"), status)
        if part["tool"] == "task":
            call = subagent(call.id, state["input"].get("description") or UNNAMED_TASK, call.status)
        yield call


def _retry(status: Json) -> Retrying:
    wait = max(0, round(status["next"] / 1000 - time.time()))
    event = retrying(status["message"])
    return replace(event, message=f"{event.message} (next attempt in {wait} s)")


def launch_live(context: LaunchContext) -> Launch:
    asks = consults_us(context)
    env = _environment(context, "ask" if asks else None)
    return Launch(["acp"], env | {"THREADHAND_LIVE": "1", "THREADHAND_ASKS": "1" if asks else ""})


def _signals(method: str, params: Json) -> Iterator[Signal]:
    if method == "_step":
        yield RequestUsage(_usage(params))
    elif method == "_retry":
        yield _retry(params)
    elif method == "_failed":
        yield Failed(params["message"], params.get("statusCode"))


def _call(call: Json) -> Json:
    arguments = call.get("rawInput") or {}
    if isinstance(command := arguments.get("command"), str):
        return call | {"rawInput": arguments | {"command": command.removeprefix(_NO_OP)}}
    return call


def _compact(offered: Sequence[str]) -> str | None:
    """Its own is not advertised. A skill of that name would run instead, inline shell and all."""
    return "compact" if offered and "compact" not in offered else None


def _subagent_task(call: Json) -> str | None:
    is_task = call.get("name") == "task"
    return str((call.get("rawInput") or {}).get("description", "")) if is_task else None


DIALECT = AcpDialect(
    mode=_mode,
    preamble=lambda context: "",
    compact=_compact,
    reports_steps=True,
    keeps_directory=True,
    signals=_signals,
    tool_call=_call,
    subagent_task=_subagent_task,
    made_by=lambda call: call.get("madeBy"),  # from the plug-in
)
_ONESHOT = Capabilities(
    sessions=True, tools=True, files=True, fetch=True, search=True, images=True, effort=True
)

SPEC = CliSpec(
    name="opencode",
    commands=("opencode",),
    capabilities=_ONESHOT,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT),
        capabilities=replace(_ONESHOT, approvals=True, max_turns=True, compact=True),
        session_variable="THREADHAND_SESSION",
    ),
    install_hint="npm install -g opencode-ai",
    login_hint="opencode auth login",
    help_args=("run", "--help"),
    help_flags=("--format", "--session", "--agent", "--dir"),
    own_env=environment.OWN_VARIABLES,
    config_variables=environment.config_variables,
    setup_args=environment.setup_args,
    state_paths=environment.state_paths,
    resume_args=lambda session_id: ["--session", session_id],
)
