"""The Codex CLI."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.agents import codex_wire as wire
from backends.agents.spec import Agent, Context, Json, Launch, Live, OneShot, Output, option
from backends.failures import TurnError, classify, failure
from backends.live.codex import connect
from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    Usage,
)

_READ_ONLY = ("--sandbox", "read-only", "--ignore-rules")
_MAX_INSTRUCTION_BYTES = 120_000  # they travel as one argument


def oneshot(context: Context) -> Launch:
    request = context.request
    # Flags go before `resume`, which rejects some and otherwise inherits the saved sandbox.
    args = ["exec", "--json", "--skip-git-repo-check", "--cd", str(request.directory)]
    settings = wire.settings(context)
    if request.access is Access.FULL and not context.config.permission_mode:
        args += ["--dangerously-bypass-approvals-and-sandbox"]
    else:
        args += (
            ["--sandbox", wire.sandbox(context)] if request.access is Access.FULL else _READ_ONLY
        )
        settings["approval_policy"] = "never"
    if request.effort:
        settings["model_reasoning_effort"] = request.effort
    if instructions := wire.instructions(context):
        if len(_toml(instructions).encode()) > _MAX_INSTRUCTION_BYTES:
            raise TurnError(
                f"One-shot Codex takes a system prompt of up to {_MAX_INSTRUCTION_BYTES} bytes. "
                "Shorten it, or set BACKEND_MODE=live."
            )
        settings["developer_instructions"] = instructions
    args += [*_overrides(settings), *option("--model", request.model)]
    if request.session_id:
        args += ["resume", wire.checked_id(request.session_id)]
    images = [f"--image={path}" for path in wire.images(request)]
    return Launch([*args, *images, "--", "-"] if images else [*args, "-"])


def live(context: Context) -> Launch:
    settings = {"thread_unload_delay_secs": 0, "features.default_mode_request_user_input": True}
    limited = context.request.access is not Access.FULL
    env = _without_rules(wire.codex_home(context.env)) if limited else {}
    return Launch(["app-server", *_overrides(settings)], env)


def _without_rules(home: Path) -> dict[str, str]:
    """The user's allow rules skip both approval and the sandbox.

    The app server has no flag to ignore them, so it gets a home that links to everything else.
    """
    if not any(home.glob("rules/*.rules")):
        return {}
    view = home / "threadhand"
    for folder in (view, home / "sessions", home / "thread-writer-locks"):
        folder.mkdir(mode=0o700, exist_ok=True)
    for name in {*os.listdir(home)} - {"rules", view.name, *os.listdir(view)}:
        with suppress(FileExistsError):
            (view / name).symlink_to(home / name)
    return {"CODEX_HOME": str(view), "CODEX_SQLITE_HOME": str(home)}


def _overrides(settings: Mapping[str, object]) -> list[str]:
    return [part for key, value in settings.items() for part in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def events(record: Json) -> Iterator[Event]:
    match record:
        case {"type": "thread.started", "thread_id": str(thread)}:
            yield SessionStarted(thread)
        case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
            yield Retrying(classify(message), message)
        case {"item": dict(item)} if state := wire.tool_state(item):
            yield state


def parse(output: Output) -> BackendEventResult:
    result = failure(f"Codex ended without finishing its turn.\n{output.stderr}")
    thread: str | None = None
    text = ""
    for record in output.records:
        match record:
            case {"type": "thread.started", "thread_id": str(started)}:
                thread = started
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                text = said
            case {"type": "turn.completed"}:
                result = BackendEventResult(text, usage=_total(record.get("usage")))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                result = failure(message)
    if thread is None and wire.SESSION_LOST.search(output.stderr):
        return failure(output.stderr, ErrorKind.SESSION_LOST)
    return replace(result, session_id=thread)


def _total(usage: Json | None) -> Usage | None:
    if not usage:
        return None
    return Usage(
        prompt_tokens=usage.get("input_tokens", 0),
        completion_tokens=usage.get("output_tokens", 0),
        cached_tokens=usage.get("cached_input_tokens", 0),
    )


def _state_paths(env: Mapping[str, str]) -> list[Path]:
    return [Path(env.get("CODEX_SQLITE_HOME") or wire.codex_home(env)), wire.codex_home(env)]


AGENT = Agent(
    name="codex",
    commands=("codex",),
    capabilities=Capabilities(
        sessions=True,
        tools=True,
        no_tools=False,
        files=True,
        search=True,
        images=True,
        effort=True,
        reads_anywhere=True,
        cheap_model="gpt-6-luna",
        strong_model="gpt-6.3-astra",
    ),
    oneshot=OneShot(launch=oneshot, parse=parse, events=events, cumulative=True),
    live=Live(launch=live, connect=connect, session_variable="CODEX_THREAD_ID"),
    install_hint="Install it with `npm install -g @openai/codex`.",
    login_hint="Run `codex login` as threadhand's user.",
    help_args=("exec", "--help"),
    help_flags=("--json", "--dangerously-bypass-approvals-and-sandbox", "--ignore-rules"),
    own_env=("CODEX_*", "OPENAI_*", "AZURE_OPENAI_*"),
    state_paths=_state_paths,
    resume_args=lambda session_id: ["resume", session_id],
    login_args=("login", "status"),
    key_variables=("CODEX_API_KEY",),
    config_variables=wire.provider_keys,
)
