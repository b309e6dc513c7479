"""`!handoff`: gives the command that continues a conversation's session in a terminal."""

from __future__ import annotations

import shlex

from backends.types import LocalProgram
from gateway.host.agent.sessions import stored_session
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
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
        raise HostError(f"{name} has no terminal program. The files are in `{directory}`.")

    # Our own process would know nothing of what is said in the terminal.
    await context.backends.release(name, session.id)
    command = f"cd {shlex.quote(str(directory))} && {shlex.join(argv)}"
    machine = context.spec.host or "the machine that runs the agents"
    return Outcome(
        text=f"Continue in a terminal on {machine}:\n{fenced(command, 'sh')}", backend=name
    )
