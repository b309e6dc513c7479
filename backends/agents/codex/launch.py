"""The arguments and variables that Codex is started with, in each mode."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.agents.codex.door import with_our_server
from backends.agents.codex.inputs import checked_thread_id, image_paths
from backends.agents.codex.instructions import developer_instructions
from backends.agents.codex.mentions import without_mentions
from backends.agents.codex.settings import our_settings, sandbox_mode
from backends.agents.codex.toml_text import toml_value
from backends.agents.codex.transcripts import note_start
from backends.agents.codex.user_settings import codex_home
from backends.cli.spec import Launch, LaunchContext, option
from backends.errors import CallError
from backends.repository.setup import MAX_CHARS
from backends.types import Access

_MAX_INSTRUCTION_BYTES = 120_000  # they travel as one argument
_MIN_SETUP_CHARS = 500
# `codex exec` exits as soon as the main model is done.
_WAIT_FOR_SUBAGENTS = "If you start sub-agents, wait for their results before you end your turn."


def launch_oneshot(context: LaunchContext) -> Launch:
    request = context.request
    args = ["exec", "--json", "--skip-git-repo-check", "--cd", str(request.directory)]
    settings = with_our_server(our_settings(context), context)
    if request.access is not Access.FULL:
        args += ["--sandbox", "read-only", "--ignore-rules"]
        settings["approval_policy"] = "never"
    elif context.config.permission_mode:
        args += ["--sandbox", sandbox_mode(context)]
        settings["approval_policy"] = "never"
    else:
        args.append("--dangerously-bypass-approvals-and-sandbox")
    if request.effort:
        settings["model_reasoning_effort"] = request.effort
    settings["developer_instructions"] = _instructions_for_one_argument(context)
    args += _settings_flags(settings)
    args += option("--model", request.model)
    # The flags above go before `resume`. It rejects some, and without them keeps the saved sandbox.
    if request.session_id:
        args += ["resume", checked_thread_id(request.session_id)]
    if images := image_paths(request):
        args += [f"--image={path}" for path in images]
        args.append("--")  # or the next argument would be taken for another image
    args.append("-")  # the prompt is on stdin
    note_start(context)
    env = context.door.variables if context.door else {}
    return Launch(args, env, prompt=without_mentions(request.prompt, context))


def launch_live(context: LaunchContext) -> Launch:
    settings = {"thread_unload_delay_secs": 0, "features.default_mode_request_user_input": True}
    args = ["app-server", *_settings_flags(settings)]
    if context.request.access is Access.FULL or context.confinement:  # a sandbox hides the rules
        return Launch(args)
    return Launch(args, _hide_allow_rules(codex_home(context.env)))


def _instructions_for_one_argument(context: LaunchContext) -> str:
    """Shortens the repository's part until all fits. The operator's part is never cut."""
    setup_limit = MAX_CHARS
    while True:
        if setup_limit > 0:
            instructions = developer_instructions(context, setup_limit)
        else:
            instructions = context.request.system_prompt
        text = f"{instructions}\n\n{_WAIT_FOR_SUBAGENTS}".lstrip()
        if len(toml_value(text).encode()) <= _MAX_INSTRUCTION_BYTES:
            return text
        if setup_limit == 0:
            raise CallError(
                f"One-shot Codex takes a system prompt of up to {_MAX_INSTRUCTION_BYTES} bytes. "
                "Shorten it, or set BACKEND_MODE=live."
            )
        setup_limit = setup_limit * 2 // 3 if setup_limit > _MIN_SETUP_CHARS else 0


def _hide_allow_rules(home: Path) -> dict[str, str]:
    """Makes a second home that links to all but the user's rules. Returns the variables to use it.

    An allow rule skips both approval and the sandbox, and the app server has no flag to ignore it.
    """
    if not any(home.glob("rules/*.rules")):
        return {}
    second_home = home / "threadhand"
    second_home.mkdir(mode=0o700, exist_ok=True)
    # These must exist to be linked, or Codex would make separate ones in the second home.
    for name in ("sessions", "thread-writer-locks"):
        (home / name).mkdir(mode=0o700, exist_ok=True)
    wanted = set(os.listdir(home)) - {"rules", second_home.name}
    for name in wanted - set(os.listdir(second_home)):
        with suppress(FileExistsError):
            (second_home / name).symlink_to(home / name)
    return {"CODEX_HOME": str(second_home), "CODEX_SQLITE_HOME": str(home)}


def _settings_flags(settings: Mapping[str, object]) -> list[str]:
    args = []
    for key, value in settings.items():
        args += ["-c", f"{key}={toml_value(value)}"]
    return args
