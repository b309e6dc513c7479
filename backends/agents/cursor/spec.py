"""Cursor CLI. Built from its documented formats, and never run against the real program."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from backends.answer import Answer
from backends.cli.acp.connection import connector
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.subagents import UNNAMED_TASK
from backends.cli.acp.tool_calls import named_call
from backends.cli.project import refuse_project_code
from backends.cli.records import Json, subagent
from backends.cli.spec import (
    CliSpec,
    Launch,
    LaunchContext,
    Live,
    OneShot,
    Output,
    PromptDelivery,
    home,
    option,
)
from backends.errors import error_result
from backends.text import paragraphs
from backends.types import (
    Access,
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    Capabilities,
    Event,
    Question,
    SessionStarted,
    TextDelta,
    Usage,
)

_COMMANDS = ("cursor-agent", "agent")
_LOADED = ("AGENTS.md", "CLAUDE.md")  # what it reads of a repository's set-up by itself


def command(config: BackendAdapterConfig) -> str | None:
    """`cursor` is the editor. The agent lies beside it, or on PATH."""
    path = Path(config.cli_path or "cursor").expanduser()
    if path.name != "cursor":
        return config.cli_path
    beside = [path.with_name(name) for name in _COMMANDS if path.parent.name]
    return next((str(each) for each in beside if each.is_file()), None)


def _mode(context: LaunchContext, offered: Sequence[str] = ()) -> str:
    """Its edits never ask, so only a mode without them is narrower than `full`."""
    if context.request.access is Access.FULL:
        return context.config.permission_mode or "agent"
    return "ask"


def _refuse_hooks(context: LaunchContext) -> None:
    """It runs Claude Code's hooks as well as its own."""
    code, settings = [".cursor/hooks.json"], [".claude/settings*.json"]
    refuse_project_code(context, "Cursor", code=code, settings=settings, key="hooks")


def _preamble(context: LaunchContext) -> str:
    return paragraphs(context.setup.text(_LOADED), context.request.system_prompt)


def launch_oneshot(context: LaunchContext) -> Launch:
    _refuse_hooks(context)
    request, mode = context.request, _mode(context)
    args = [
        *("-p", "--trust", "--workspace", str(request.directory)),  # untrusted, it may hang
        *(["--force"] if request.access is Access.FULL else []),
        *option("--mode", mode != "agent" and mode),  # the default, which the flag does not take
        *option("--model", request.model),
        *option("--resume", request.session_id),
        *("--output-format", "stream-json"),
    ]
    # A resumed session has the set-up in its history, and would gain a copy with each turn.
    preamble = request.system_prompt if request.session_id else _preamble(context)
    prompt = paragraphs(preamble, request.prompt)
    plain = re.match(r"\w+: ", prompt)  # anything else may be an option or a command
    return Launch(args, prompt=prompt if plain else f"Message: {prompt}")


def parse(output: Output) -> BackendEventResult:
    session_id = next((r["session_id"] for r in output.records if r.get("session_id")), None)
    end = next((r for r in reversed(output.records) if r.get("type") == "result"), None)
    if end is None:  # a refusal may exit 0
        said = output.stderr or ("" if output.records else output.stdout)
        return error_result(said or "Cursor printed no answer.", session_id=session_id)
    if end.get("is_error"):
        return error_result(end.get("result") or output.stderr, session_id=session_id)
    # The result runs every message together, remarks between tool calls included.
    answer = Answer()
    for record in output.records:
        if record.get("type") == "tool_call":
            answer.end_passage()
        elif record.get("type") == "assistant":
            answer.add(_text(record))
    text = answer.text() or end.get("result") or ""
    return BackendEventResult(text, session_id, usage=_usage(end.get("usage")))


def _text(record: Json) -> str:
    return "".join(block.get("text", "") for block in record["message"]["content"])


def _usage(counts: Json | None) -> Usage | None:
    if not counts:
        return None
    cached = counts.get("cacheReadTokens", 0)
    return Usage(
        prompt_tokens=counts.get("inputTokens", 0) + cached + counts.get("cacheWriteTokens", 0),
        completion_tokens=counts.get("outputTokens", 0),
        cached_tokens=cached,
    )


def events(record: Json) -> Iterator[Event]:
    if record["type"] == "system":
        yield SessionStarted(record["session_id"])
    elif record["type"] == "assistant":
        yield TextDelta(_text(record))
    elif record["type"] == "tool_call":
        for key, call in record["tool_call"].items():
            if key.endswith("ToolCall") or key == "function":
                ended = "completed" if "success" in (call.get("result") or {}) else "failed"
                status = ended if record["subtype"] == "completed" else ""
                name = call.get("name") or key.removesuffix("ToolCall")
                state = named_call(record["call_id"], name, call.get("args"), status)
                if key == "taskToolCall":
                    task = call["args"].get("description") or UNNAMED_TASK
                    state = subagent(state.id, task, state.status)
                yield state


def launch_live(context: LaunchContext) -> Launch:
    _refuse_hooks(context)
    force = ["--force"] if context.request.access is Access.FULL else []
    args = [*force, *option("--model", context.request.model), "acp"]
    return Launch(args, {"NO_OPEN_BROWSER": "1"})  # a login takes what is stored, or a key


async def _ask(params: Json, authorize: Authorize) -> Json:
    answers = []
    for question in params["questions"]:
        ids = {each["label"]: each["id"] for each in question["options"]}
        decision = await authorize(Question(question["prompt"], tuple(ids)))
        if not decision.allowed or decision.text not in ids:  # free text fits only as a reason
            return {"outcome": {"outcome": "skipped", "reason": decision.text}}
        answers.append({"questionId": question["id"], "selectedOptionIds": [ids[decision.text]]})
    return {"outcome": {"outcome": "answered", "answers": answers}}


async def _plan(params: Json, authorize: Authorize) -> Json:
    decision = await authorize(Question(params["plan"], is_plan=True))
    rejected = {"outcome": "rejected", "reason": decision.text}
    return {"outcome": {"outcome": "accepted"} if decision.allowed else rejected}


def _call(call: Json) -> Json:
    """A command may come only as the title, in backticks."""
    quoted = re.fullmatch(r"`(.+)`", call.get("title", ""), re.DOTALL)
    if call.get("kind") == "execute" and quoted:
        return call | {"rawInput": {"command": quoted[1], **call.get("rawInput", {})}}
    return call


DIALECT = AcpDialect(
    mode=_mode,
    preamble=_preamble,
    logins=("cursor_login",),
    model_at_launch=True,
    tool_call=_call,
    requests={"cursor/ask_question": _ask, "cursor/create_plan": _plan},
)
_ONESHOT = Capabilities(sessions=True, tools=True, no_tools=False, files=True, reads_anywhere=True)

SPEC = CliSpec(
    name="cursor",
    commands=_COMMANDS,
    command=command,
    capabilities=_ONESHOT,
    oneshot=OneShot(
        launch=launch_oneshot, parse=parse, delivery=PromptDelivery.ARGUMENT, events=events
    ),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT),
        capabilities=replace(_ONESHOT, images=True, max_turns=True),
        shared=False,  # its questions name no session
    ),
    install_hint="Install it as https://cursor.com/cli describes",
    login_hint="Run `agent login`, or set CURSOR_API_KEY",
    help_flags=("--output-format", "--trust", "--workspace"),
    own_env=("CURSOR_*",),
    key_variables=("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"),
    state_paths=lambda env: [
        home(env) / each for each in (".cursor", ".config/cursor", ".local/share/cursor-agent")
    ],
    resume_args=lambda session_id: ["--resume", session_id],
)
