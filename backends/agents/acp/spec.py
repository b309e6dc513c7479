"""Any ACP agent, named by `ACP_COMMAND`.

The protocol cannot switch an agent's tools off. Narrow access is therefore refused, except on
Claude Code's adapter, whose own options hold.
"""

from __future__ import annotations

import hashlib
import shlex

from backends.agents.acp import qwen
from backends.agents.claude import acp, environment
from backends.cli.acp.connection import connector
from backends.cli.acp.dialect import AcpDialect, asking_mode
from backends.cli.records import Json
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live
from backends.errors import CallError
from backends.types import Access, BackendAdapterConfig, BackendError, Capabilities, ErrorKind

# These ask only when launched as their own backend launches them.
_BUILT_IN = ("gemini", "opencode", "copilot", "cursor", "codex")


def _words(config: BackendAdapterConfig) -> list[str]:
    try:
        words = shlex.split(config.acp_command or "") or [config.cli_path or ""]
    except ValueError as error:
        raise BackendError(f"ACP_COMMAND is not a valid command line: {error}.") from error
    if not words[0]:
        raise BackendError("Set ACP_COMMAND to the command line that starts an ACP agent.")
    return words


def launch(context: LaunchContext) -> Launch:
    config, request = context.config, context.request
    try:
        words = _words(config)
    except BackendError as error:
        raise CallError(str(error), ErrorKind.UNAVAILABLE) from error
    env = {}
    if any(name in word for word in words for name in acp.ADAPTERS):
        env = acp.variables(config)
    if config.mcp_tools:  # our server is on loopback, which a proxy cannot reach
        unproxied = context.env.get("NO_PROXY") or context.env.get("no_proxy")
        env["NO_PROXY"] = env["no_proxy"] = ",".join(filter(None, (unproxied, "127.0.0.1")))
    env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@path` sends any file to the model
    env["QWEN_CODE_DISABLE_CRON"] = "1"  # its timers would fire between turns
    # A session takes its instructions when it is opened, so other ones are another launch.
    instructions = f"{request.system_prompt}{context.setup}".encode(errors="replace")
    env["THREADHAND_INSTRUCTIONS"] = hashlib.sha256(instructions).hexdigest()[:16]
    return Launch(words[1:], env)


def dialect_for(name: str) -> AcpDialect:
    if name.endswith(acp.ADAPTERS):
        return acp.DIALECT
    backend = next((each for each in _BUILT_IN if each in name.lower()), None)

    def refuse(context: LaunchContext) -> Json:
        access = context.request.access
        if backend and access is not Access.FULL:
            fix = f"Set AGENT_BACKEND={backend}, which knows how to limit it."
        elif context.grant is not None:
            fix = "Set AGENT_ACCESS to ask or full, or choose another backend."
        else:
            return {}
        gap = f"{name or 'This agent'} cannot be held to {access} access over plain ACP. {fix}"
        raise CallError(gap, ErrorKind.FAILED)

    plain = AcpDialect(
        session_params=refuse,
        mode=asking_mode,
        logins=() if backend == "gemini" else None,  # it would delete the login that it has
        takes_our_tools=True,
    )
    return qwen.dialect(plain) if name == qwen.NAME else plain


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
    compact=True,  # a turn says so if the agent cannot
    reads_anywhere=True,  # for all we know
)

SPEC = CliSpec(
    name="acp",
    commands=(),
    command=lambda config: config.cli_path or _words(config)[0],
    capabilities=_CAPABILITIES,
    oneshot=None,
    live=Live(
        launch=launch,
        connect=connector(dialect_for),
        capabilities=_CAPABILITIES,
        shared=False,  # an unknown agent may keep tools, servers or state for the whole process
    ),
    install_hint="Check ACP_COMMAND",
    login_hint="Log in with the agent's own command, and name its key's variable in AGENT_ENV",
    state_paths=environment.state_paths,
)
