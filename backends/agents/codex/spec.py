"""Describes the Codex CLI to the adapters that run a CLI."""

from __future__ import annotations

from dataclasses import replace

from backends.agents.codex import output, transcripts, user_settings
from backends.agents.codex.confinement import confinement, move_in
from backends.agents.codex.launch import launch_live, launch_oneshot
from backends.agents.codex.live.client import THREAD_VARIABLE
from backends.agents.codex.live.server import connect
from backends.cli.spec import CliSpec, Live, OneShot
from backends.types import Capabilities

_CAPABILITIES = Capabilities(
    sessions=True,
    tools=True,
    no_tools=False,
    files=True,
    search=True,
    images=True,
    effort=True,
    supplied_tools=True,
    reads_anywhere=True,
    cheap_model="gpt-6-luna",
    strong_model="gpt-6.3-astra",
)

SPEC = CliSpec(
    name="codex",
    commands=("codex",),
    capabilities=_CAPABILITIES,
    oneshot=OneShot(
        launch=launch_oneshot,
        parse=output.parse,
        events=output.events,
        transcript=transcripts.summary,
    ),
    live=Live(
        launch=launch_live,
        connect=connect,
        capabilities=replace(_CAPABILITIES, approvals=True, compact=True),
        session_variable=THREAD_VARIABLE,
    ),
    install_hint="Install it with `npm install -g @openai/codex`.",
    login_hint="Run `codex login` as threadhand's user.",
    help_args=("exec", "--help"),
    help_flags=("--json", "--dangerously-bypass-approvals-and-sandbox", "--ignore-rules"),
    own_env=("CODEX_*", "OPENAI_*", "AZURE_OPENAI_*"),
    state_paths=user_settings.state_paths,
    confinement=confinement,
    move_in=move_in,
    resume_args=lambda session_id: ["resume", session_id],
    login_args=("login", "status"),
    key_variables=("CODEX_API_KEY",),
    config_variables=user_settings.provider_variables,
    tool_variables=user_settings.mcp_server_variables,
)
