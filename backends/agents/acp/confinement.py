"""How an ACP agent runs in a conversation's sandbox.

For an agent that we do not know, the operator must name what it needs: variables in AGENT_ENV,
folders in SANDBOX_READ and SANDBOX_WRITE, and the model's host in NETWORK_ALLOW.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from backends.agents.acp.command import command_line, starts_claudes_adapter
from backends.agents.claude import acp as claude_acp
from backends.agents.claude import confinement as claude
from backends.agents.claude.environment import config_folder
from backends.agents.claude.user_files import read_user_files
from backends.cli.confined.confinement import Confinement, combined
from backends.cli.spec import LaunchContext
from backends.process.environment import names_a_secret
from backends.sandbox import Needs, Sandbox


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    if starts_claudes_adapter(command_line(context.config)):
        return _of_claudes_adapter(context, sandbox)
    return _of_unknown_agent(context, sandbox)


def _of_claudes_adapter(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    variables = claude_acp.variables(context.config)
    chosen_program = variables.get("CLAUDE_CODE_EXECUTABLE")
    needs = Needs(readable=(Path(chosen_program),) if chosen_program else ())
    claudes = claude.confinement(replace(context, env=variables), sandbox)
    return combined(Confinement(needs=needs, env=variables), claudes)


def _of_unknown_agent(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    if sandbox.is_closed:
        secrets = [f"{name}, from AGENT_ENV" for name in context.env if names_a_secret(name)]
        return Confinement(credentials_inside=tuple(secrets))
    if config_folder(context.env).is_dir():  # the command may be a script around Claude's adapter
        return claude.own_state(context.env, read_user_files(context.env))
    return Confinement()
