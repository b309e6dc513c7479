"""How Cursor CLI is launched."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from backends.agents.cursor.acp import DIALECT
from backends.agents.cursor.confinement import KEY_VARIABLES, confinement, move_in
from backends.agents.cursor.output import events, parse
from backends.agents.cursor.settings import DEFAULT_MODE, instructions, mode_for
from backends.cli.acp.connection import connector
from backends.cli.acp.namesakes import file_with_namesake
from backends.cli.project import refuse_project_code
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, PromptDelivery, option
from backends.text import paragraphs
from backends.types import Access, BackendAdapterConfig, Capabilities
from backends.user_folders import home

_COMMANDS = ("cursor-agent", "agent")
_STATE_FOLDERS = (".cursor", ".config/cursor", ".local/share/cursor-agent")


def command(config: BackendAdapterConfig) -> str | None:
    """The agent's program, or None to look for it on PATH.

    An operator may well name `cursor`, which is the editor. The agent then lies beside it.
    """
    path = Path(config.cli_path or "cursor").expanduser()
    if path.name != "cursor":
        return config.cli_path
    if not path.parent.name:  # a bare name has no folder to look in
        return None
    for name in _COMMANDS:
        agent = path.with_name(name)
        if agent.is_file():
            return str(agent)
    return None


def launch_oneshot(context: LaunchContext) -> Launch:
    _refuse_hooks(context)
    request = context.request
    args = ["-p", "--trust", "--workspace", str(request.directory)]  # untrusted, it may hang
    args += _force_flag(context)
    mode = mode_for(context)
    if mode != DEFAULT_MODE:  # the flag does not accept the default
        args += ["--mode", mode]
    args += option("--model", request.model)
    args += option("--resume", request.session_id)
    args += ["--output-format", "stream-json"]
    return Launch(args, prompt=_oneshot_prompt(context))


def launch_live(context: LaunchContext) -> Launch:
    _refuse_hooks(context)
    args = [*_force_flag(context), *option("--model", context.request.model), "acp"]
    return Launch(args, {"NO_OPEN_BROWSER": "1"})  # so a login uses what is stored, or a key


def _refuse_hooks(context: LaunchContext) -> None:
    """Refuses a workspace with hooks, of its own kind or of Claude Code's: it runs both."""
    refuse_project_code(
        context,
        "Cursor",
        code=[".cursor/hooks.json"],
        settings=[".claude/settings*.json"],
        key="hooks",
    )


def _force_flag(context: LaunchContext) -> list[str]:
    return ["--force"] if context.request.access is Access.FULL else []


def _oneshot_prompt(context: LaunchContext) -> str:
    request = context.request
    # A resumed session has the set-up in its history, and would gain a copy with each call.
    preamble = request.system_prompt if request.session_id else instructions(context)
    prompt = paragraphs(preamble, request.prompt)
    # Unless it starts with a speaker's name, it could be taken for an option or a command.
    return prompt if re.match(r"\w+: ", prompt) else f"Message: {prompt}"


def _file_with_namesake(context: LaunchContext) -> Path | None:
    servers_file = ".cursor/mcp.json"
    return file_with_namesake(context, home(context.env) / servers_file, [servers_file])


_ONESHOT_CAPABILITIES = Capabilities(
    sessions=True, tools=True, no_tools=False, files=True, reads_anywhere=True
)

SPEC = CliSpec(
    name="cursor",
    commands=_COMMANDS,
    command=command,
    capabilities=_ONESHOT_CAPABILITIES,
    oneshot=OneShot(
        launch=launch_oneshot, parse=parse, delivery=PromptDelivery.ARGUMENT, events=events
    ),
    live=Live(
        launch=launch_live,
        connect=connector(lambda agent_name: DIALECT),
        # In one-shot mode it takes MCP servers only from the user's and the repository's files.
        capabilities=replace(
            _ONESHOT_CAPABILITIES, images=True, max_turns=True, supplied_tools=True
        ),
        shared=False,  # its questions name no session
        file_with_namesake=_file_with_namesake,
    ),
    install_hint="Install it as https://cursor.com/cli describes",
    login_hint="Run `agent login`, or set CURSOR_API_KEY",
    help_flags=("--output-format", "--trust", "--workspace"),
    own_env=("CURSOR_*",),
    key_variables=KEY_VARIABLES,
    state_paths=lambda env: [home(env) / folder for folder in _STATE_FOLDERS],
    confinement=confinement,
    move_in=move_in,
    resume_args=lambda session_id: ["--resume", session_id],
)
