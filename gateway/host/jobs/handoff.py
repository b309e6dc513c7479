"""`!handoff`: gives the command that continues a conversation's session in a terminal."""

from __future__ import annotations

import shlex

from backends.sandbox import Sandbox
from backends.types import LocalProgram, SandboxedProgram
from gateway.host.agent.sessions import stored_session
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.sandbox.handoff import Handoff
from gateway.model.runner import Outcome
from gateway.text import fenced


async def hand_off(context: JobContext) -> Outcome:
    name = context.spec.backend
    directory = context.workspace.directory
    adapter = (await context.backends.get(name)).adapter
    session = stored_session(context.spec, name)
    if not session:
        raise HostError(f"There is no {name} session to hand off yet. Send a message first.")
    argv = adapter.resume_command(session.id) if isinstance(adapter, LocalProgram) else None
    if not argv:
        raise HostError(f"{name} has no terminal program. `!diff` or `!pr` gets you the changes.")

    # Our own process would know nothing of what is said in the terminal.
    await context.backends.release(name, session.id)
    if context.sandbox and isinstance(adapter, SandboxedProgram):
        command = _command_to_enter(context, context.sandbox, session.id)
    else:
        command = f"cd {shlex.quote(str(directory))} && {shlex.join(argv)}"
    machine = context.spec.host or "the machine that runs the agents"
    return Outcome(
        text=f"Continue in a terminal on {machine}:\n{fenced(command, 'sh')}",
        is_verbatim=True,
        backend=name,
    )


def _command_to_enter(context: JobContext, sandbox: Sandbox, session_id: str) -> str:
    """Store what `threadhand enter` needs, and return that command.

    The session's files are in the sandbox, and what its agent has left must run only in there.
    """
    spec = context.spec
    settings = context.settings
    handoff = Handoff(
        backend=spec.backend,
        session_id=session_id,
        directory=context.workspace.directory,
        is_closed=sandbox.is_closed,
        network_allow=settings.network_allow,
        grants=(*spec.grants, *spec.always_allowed),
    )
    handoff.save(context.layout.sandbox(spec.conversation).handoff)
    argv = ["threadhand", "enter", spec.conversation]
    if settings.env_file:
        argv += ["--env-file", str(settings.env_file.absolute())]
    return f"DATA_DIR={shlex.quote(str(context.layout.real_root))} {shlex.join(argv)}"
