"""Turns the context of a call into the one that its CLI has inside a sandbox."""

from __future__ import annotations

from dataclasses import replace

from backends.cli.confined.confinement import Confinement, combined
from backends.cli.confined.logins import exchange_logins
from backends.cli.spec import CliSpec, LaunchContext
from backends.sandbox import Needs, Sandbox


def plan_confinement(spec: CliSpec, outside: LaunchContext, sandbox: Sandbox) -> LaunchContext:
    """The context inside. This also copies the logins in. Blocks, and may raise `CallError`."""
    assert spec.confinement
    # Copies of settings are written to a folder that the sandbox does not show, and `Needs` names
    # each file that is to be seen. A copy that was made for an open sandbox may hold a key, which
    # must stay hidden if the conversation's sandbox is closed later.
    unseen = sandbox.own_folder(outside.folder)
    confinement = spec.confinement(replace(outside, folder=unseen), sandbox)
    if outside.door:
        confinement = combined(confinement, Confinement(needs=Needs(ports=(outside.door.port,))))
    exchange_logins(sandbox, confinement.logins, before_call=True)
    env = confinement.variables(outside.env)
    if sandbox.is_closed:
        passed = [*outside.config.pass_env, *spec.tool_variables(outside.env)]
        env = confinement.without_keys(env, passed)
    return replace(outside, env=env, confinement=confinement)
