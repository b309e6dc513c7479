"""How GitHub Copilot CLI is launched."""

from __future__ import annotations

import json
import uuid
from dataclasses import replace
from pathlib import Path

from backends.agents.copilot.acp import DIALECT, EXTENSIONS
from backends.agents.copilot.confinement import confinement, move_in
from backends.agents.copilot.environment import state_paths, user_folder
from backends.agents.copilot.output import events, parse
from backends.agents.copilot.permissions import restricted_flags, unrestricted_flags
from backends.agents.copilot.providers import forge_tokens_as_login
from backends.cli.acp.connection import connector
from backends.cli.acp.namesakes import file_with_namesake
from backends.cli.call_access import consults_us
from backends.cli.door import CALL_SECONDS, HEADERS_BY_VARIABLE
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, option
from backends.text import paragraphs
from backends.toolbox import SERVER_NAME
from backends.types import Capabilities

# The parts of a repository's set-up that Copilot reads by itself.
_LOADED_WITH_IMPORTS = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
_ALWAYS_LOADED = (
    *_LOADED_WITH_IMPORTS,
    *(f"imports of {name}" for name in _LOADED_WITH_IMPORTS),
    "GEMINI.md",
    ".claude/rules",
)
_LOADED_SKILLS = (".agents/skills", ".claude/commands", ".claude/skills", ".github/skills")


def launch_oneshot(context: LaunchContext) -> Launch:
    request = context.request
    granted = context.read_only_tools
    args = ["--output-format", "json", "--usage-output-file", str(context.scratch)]
    args += ["-C", str(request.directory)]
    # We choose a new session's id, since Copilot would tell us its own only at the end.
    new_session_id = None if request.session_id else str(uuid.uuid4())
    if new_session_id:
        args.append(f"--session-id={new_session_id}")
    else:
        args.append(f"--resume={request.session_id}")
    if granted is not None:
        args.append("--disallow-temp-dir")
        if granted.fetch:
            args.append("--allow-all-urls")
    args += _attachment_flags(context)
    args += _door_flags(context)
    launch = _launch(context, args, restricted=granted is not None)
    env = {**launch.env, **(context.door.variables if context.door else {})}
    return replace(launch, env=env, session_id=new_session_id)


def launch_live(context: LaunchContext) -> Launch:
    return _launch(context, ["--acp"], restricted=consults_us(context))


def _file_with_namesake(context: LaunchContext) -> Path | None:
    users_file = user_folder(context.env) / "mcp-config.json"
    return file_with_namesake(context, users_file, (".mcp.json", ".github/mcp.json"))


def _launch(context: LaunchContext, more_args: list[str], *, restricted: bool) -> Launch:
    """What both modes have in common: the permissions, the model and the instructions."""
    if restricted:
        args = restricted_flags(context)
        env = {"COPILOT_ALLOW_ALL": "false", "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS": "false"}
    else:
        args = unrestricted_flags(context)
        env = {}
    args += option("--model", context.request.model)
    args += option("--reasoning-effort", context.request.effort)
    return Launch(args + more_args, env | _instruction_variables(context))


def _door_flags(context: LaunchContext) -> list[str]:
    """The flags that add our MCP server. Copilot need not ask about its tools: the door does."""
    if not context.door:
        return []
    server = {
        "type": "http",
        "url": context.door.url,
        "headers": HEADERS_BY_VARIABLE,
        "tools": ["*"],
        "timeout": CALL_SECONDS * 1000,
    }
    config = json.dumps({"mcpServers": {SERVER_NAME: server}})
    return [f"--additional-mcp-config={config}", f"--allow-tool={SERVER_NAME}"]


def _attachment_flags(context: LaunchContext) -> list[str]:
    """Images go to the model directly. Copilot reads other files, from folders that we name."""
    flags = []
    for attachment in context.request.attachments:
        if attachment.is_image:
            flags += ["--attachment", str(attachment.path)]
    for folder in context.readable(images=False):
        flags += ["--add-dir", str(folder)]
    return flags


def _instruction_variables(context: LaunchContext) -> dict[str, str]:
    """Writes our instructions to a file, and adds its folder to those that Copilot reads."""
    loaded = list(_ALWAYS_LOADED)
    if context.read_only_tools is None:  # narrow access has no tool that loads a skill
        loaded += _LOADED_SKILLS
    instructions = paragraphs(context.request.system_prompt, context.setup.text(loaded))
    if not instructions:
        return {}
    folders = str(context.file("threadhand.instructions.md", instructions).parent)
    if inherited := context.env.get("COPILOT_CUSTOM_INSTRUCTIONS_DIRS"):
        folders = f"{inherited},{folders}"
    return {"COPILOT_CUSTOM_INSTRUCTIONS_DIRS": folders}


_ONESHOT_CAPABILITIES = Capabilities(
    sessions=True, tools=True, files=True, fetch=True, images=True, effort=True, supplied_tools=True
)

SPEC = CliSpec(
    name="copilot",
    commands=("copilot",),
    capabilities=_ONESHOT_CAPABILITIES,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events, cumulative=True),
    live=Live(
        launch=launch_live,
        file_with_namesake=_file_with_namesake,
        connect=connector(lambda agent_name: DIALECT, EXTENSIONS),
        capabilities=replace(_ONESHOT_CAPABILITIES, approvals=True, max_turns=True, compact=True),
        session_variable="COPILOT_AGENT_SESSION_ID",
    ),
    install_hint="npm install -g @github/copilot",
    login_hint="copilot login",
    help_flags=("--available-tools", "--output-format", "--acp"),
    own_env=("COPILOT_*", "GH_HOST"),
    key_variables=("COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL"),
    config_variables=forge_tokens_as_login,
    state_paths=state_paths,
    confinement=confinement,
    move_in=move_in,
    resume_args=lambda session_id: [f"--resume={session_id}"],
)
