"""The Codex CLI."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.agents.codex import output
from backends.agents.codex import records as wire
from backends.agents.codex import settings as codex_settings
from backends.agents.codex.instructions import developer_instructions
from backends.agents.codex.live.server import connect
from backends.agents.codex.mentions import without_mentions
from backends.agents.codex.settings import codex_home
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, option
from backends.errors import CallError
from backends.repository.setup import MAX_CHARS
from backends.types import Access, Capabilities

_READ_ONLY = ("--sandbox", "read-only", "--ignore-rules")
_MAX_INSTRUCTION_BYTES = 120_000  # they travel as one argument
_MIN_SETUP_CHARS = 500
# `codex exec` exits as soon as the main model is done.
_WAIT_FOR_SUBAGENTS = "If you start sub-agents, wait for their results before you end your turn."


def oneshot(context: LaunchContext) -> Launch:
    request = context.request
    # Flags go before `resume`, which rejects some and otherwise inherits the saved sandbox.
    args = ["exec", "--json", "--skip-git-repo-check", "--cd", str(request.directory)]
    settings = codex_settings.overrides(context)
    if request.access is Access.FULL and not context.config.permission_mode:
        args += ["--dangerously-bypass-approvals-and-sandbox"]
    else:
        is_full = request.access is Access.FULL
        args += ["--sandbox", codex_settings.sandbox(context)] if is_full else _READ_ONLY
        settings["approval_policy"] = "never"
    if request.effort:
        settings["model_reasoning_effort"] = request.effort
    settings["developer_instructions"] = _instructions_for_one_argument(context)
    args += [*_overrides(settings), *option("--model", request.model)]
    if request.session_id:
        args += ["resume", wire.checked_id(request.session_id)]
    if images := wire.images(request):
        args += [*(f"--image={path}" for path in images), "--"]
    output.note_start(context)
    return Launch([*args, "-"], prompt=without_mentions(request.prompt, context))


def _instructions_for_one_argument(context: LaunchContext) -> str:
    """The repository's part gives way, down to nothing. The operator's part does not."""
    limit = MAX_CHARS
    while True:
        fitted = developer_instructions(context, limit) if limit else context.request.system_prompt
        text = f"{fitted}\n\n{_WAIT_FOR_SUBAGENTS}".lstrip()
        if len(_toml(text).encode()) <= _MAX_INSTRUCTION_BYTES:
            return text
        if not limit:
            raise CallError(
                f"One-shot Codex takes a system prompt of up to {_MAX_INSTRUCTION_BYTES} bytes. "
                "Shorten it, or set BACKEND_MODE=live."
            )
        limit = limit * 2 // 3 if limit > _MIN_SETUP_CHARS else 0


def live(context: LaunchContext) -> Launch:
    settings = {"thread_unload_delay_secs": 0, "features.default_mode_request_user_input": True}
    limited = context.request.access is not Access.FULL
    env = _without_rules(codex_home(context.env)) if limited else {}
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


def _state_paths(env: Mapping[str, str]) -> list[Path]:
    return [Path(env.get("CODEX_SQLITE_HOME") or codex_home(env)), codex_home(env)]


_CAPABILITIES = Capabilities(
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
)

SPEC = CliSpec(
    name="codex",
    commands=("codex",),
    capabilities=_CAPABILITIES,
    oneshot=OneShot(launch=oneshot, parse=output.parse, events=output.events),
    live=Live(
        launch=live,
        connect=connect,
        capabilities=replace(_CAPABILITIES, approvals=True, compact=True),
        session_variable=wire.THREAD_VARIABLE,
    ),
    install_hint="Install it with `npm install -g @openai/codex`.",
    login_hint="Run `codex login` as threadhand's user.",
    help_args=("exec", "--help"),
    help_flags=("--json", "--dangerously-bypass-approvals-and-sandbox", "--ignore-rules"),
    own_env=("CODEX_*", "OPENAI_*", "AZURE_OPENAI_*"),
    state_paths=_state_paths,
    resume_args=lambda session_id: ["resume", session_id],
    login_args=("login", "status"),
    key_variables=("CODEX_API_KEY",),
    config_variables=codex_settings.provider_variables,
    tool_variables=codex_settings.server_variables,
)
