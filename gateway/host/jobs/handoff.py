"""`!handoff`."""

from __future__ import annotations

import shlex

from backends.types import LocalProgram
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.model.runner import Outcome
from gateway.text import fenced


async def hand_off(run: JobContext) -> Outcome:
    name = run.spec.backend
    session = next((s for s in run.spec.sessions if s.backend == name), None)
    adapter = (await run.agents.get(name)).adapter
    if not session:
        raise HostError(f"There is no {name} session to hand off yet. Send a message first.")
    if not (argv := isinstance(adapter, LocalProgram) and adapter.resume_command(session.id)):
        raise HostError(f"{name} has no terminal program. The files are in `{run.directory}`.")
    await run.agents.release(name, session.id)
    command = f"cd {shlex.quote(str(run.directory))} && {shlex.join(argv)}"
    where = run.spec.host or "the machine that runs the agents"
    return Outcome(
        text=f"Continue in a terminal on {where}:\n{fenced(command, 'sh')}", backend=name
    )
