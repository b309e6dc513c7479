"""Ends and forgets the background tasks that the hub is done with."""

from __future__ import annotations

from gateway.host.agent.backends import Backends
from gateway.model.runner import Outcome, RunSpec


async def drop_tasks(spec: RunSpec, backends: Backends) -> Outcome:
    for adapter in backends.that_follow_tasks():
        await adapter.drop_tasks(spec.tasks)
    return Outcome(text="")
