"""Ends whatever is kept warm for a conversation's sessions."""

from __future__ import annotations

from gateway.host.agent.backends import Backends
from gateway.model.runner import Outcome, RunSpec


async def release(spec: RunSpec, backends: Backends) -> Outcome:
    for session in spec.sessions:
        await backends.release(session.backend, session.id)
    return Outcome(text="")
