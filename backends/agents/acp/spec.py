"""How any ACP agent is launched, from the command line in `ACP_COMMAND`."""

from __future__ import annotations

import hashlib

from backends.agents.acp.command import command_line, starts_claudes_adapter
from backends.agents.acp.confinement import confinement
from backends.agents.acp.dialects import dialect_for
from backends.agents.claude import acp as claude_acp
from backends.agents.claude import environment as claude_environment
from backends.agents.claude.confinement import move_in
from backends.agents.claude.repository_code import hook_settings, repositorys_servers
from backends.cli.acp.connection import connector
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live
from backends.errors import CallError
from backends.types import BackendError, Capabilities, ErrorKind


def launch(context: LaunchContext) -> Launch:
    try:
        words = command_line(context.config)
    except BackendError as error:
        raise CallError(str(error), ErrorKind.UNAVAILABLE) from error
    env: dict[str, str] = {}
    # In a sandbox, the confinement has set these variables already, without the key.
    if starts_claudes_adapter(words) and not context.confinement:
        env |= claude_acp.variables(context.config)
    env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@path` sends any file to the model
    env["QWEN_CODE_DISABLE_CRON"] = "1"  # its timers would fire between calls
    # A session takes its instructions only when it is opened. Nothing reads this variable: it
    # makes the launch differ when they change, so that a new process opens the session again.
    env["THREADHAND_INSTRUCTIONS"] = _digest_of_instructions(context)
    return Launch(words[1:], env)


def _digest_of_instructions(context: LaunchContext) -> str:
    instructions = f"{context.request.system_prompt}{context.setup}"
    if context.request.runs_repository_code:
        instructions += f"{hook_settings(context)}{repositorys_servers(context)}"
    return hashlib.sha256(instructions.encode(errors="replace")).hexdigest()[:16]


_CAPABILITIES = Capabilities(
    sessions=True,
    approvals=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    images=True,
    effort=True,
    max_turns=True,
    compact=True,  # the call fails if the agent cannot
    supplied_tools=True,
    reads_anywhere=True,  # for all we know
)

SPEC = CliSpec(
    name="acp",
    commands=(),
    command=lambda config: config.cli_path or command_line(config)[0],
    capabilities=_CAPABILITIES,
    oneshot=None,
    live=Live(
        launch=launch,
        connect=connector(dialect_for),
        capabilities=_CAPABILITIES,
        shared=False,  # an unknown agent may keep tools, servers or state for the whole process
    ),
    takes_built_in_tools=True,
    install_hint="Check ACP_COMMAND",
    login_hint="Log in with the agent's own command, and name its key's variable in AGENT_ENV",
    state_paths=claude_environment.state_paths,
    confinement=confinement,
    move_in=move_in,
)
