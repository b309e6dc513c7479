"""Describes Claude Code to the adapters that run a CLI."""

from __future__ import annotations

from dataclasses import replace

from backends.agents.claude import environment
from backends.agents.claude.confinement import confinement, move_in
from backends.agents.claude.hooks import may_write_unasked
from backends.agents.claude.keys import KEY_VARIABLES
from backends.agents.claude.launch import launch_live, launch_oneshot
from backends.agents.claude.live.process import connect
from backends.agents.claude.output import parse
from backends.agents.claude.tools import tool_states
from backends.agents.claude.transcript import retract
from backends.cli.spec import CliSpec, Live, OneShot
from backends.types import Capabilities

_CAPABILITIES = Capabilities(
    sessions=True,
    tools=True,
    tool_filter=True,
    files=True,
    fetch=True,
    search=True,
    effort=True,
    max_turns=True,
    compact=True,
    filters_searches=True,
    supplied_tools=True,
    cheap_model="haiku",
    strong_model="opus",
)

SPEC = CliSpec(
    name="claude",
    commands=("claude",),
    capabilities=_CAPABILITIES,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=tool_states),
    live=Live(
        launch=launch_live,
        connect=connect,
        capabilities=replace(_CAPABILITIES, approvals=True, images=True),
        shared=False,
        may_write_unasked=may_write_unasked,
    ),
    install_hint="Install it with `npm install -g @anthropic-ai/claude-code`.",
    login_hint="Run `claude auth login` as threadhand's user, or set ANTHROPIC_API_KEY.",
    help_flags=("--output-format", "--dangerously-skip-permissions"),
    own_env=environment.OWN_VARIABLES,
    config_variables=environment.cloud_variables,
    state_paths=environment.state_paths,
    confinement=confinement,
    move_in=move_in,
    retract=retract,
    resume_args=lambda session_id: ["--resume", session_id],
    login_args=("auth", "status"),
    key_variables=KEY_VARIABLES,
)
