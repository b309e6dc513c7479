"""A `BackendAdapter` for the cases that need the real host's gate or prompt."""

import asyncio
from dataclasses import replace

from tests.hub.harness.seams import (
    BackendEventResult,
    Capabilities,
    SessionStarted,
    ToolState,
    ToolStatus,
    Usage,
)


class ScriptedAgent:
    """In each turn it asks for all that it `wants`, and then answers `Done: MESSAGE`."""

    name = "claude"
    capabilities = Capabilities(
        sessions=True, approvals=True, tools=True, files=True, fetch=True, search=True
    )

    def __init__(self):
        self.wants = []  # calls and questions
        self.calls_hang = False
        self.requests = []
        self.decisions = []
        self.ran = []  # the commands that it was allowed to run

    @property
    def prompt(self):
        return self.requests[-1].prompt

    async def validate(self): ...

    async def close(self): ...

    async def execute(self, request, on_event, authorize):
        self.requests.append(request)
        session_id = request.session_id or f"session-{len(self.requests)}"
        await on_event(SessionStarted(session_id))
        for subject in self.wants:
            decision = await authorize(subject)
            self.decisions.append(decision)
            if isinstance(subject, ToolState) and decision.allowed:
                self.ran.append(subject.command)
                if self.calls_hang:
                    await asyncio.Future()
                await on_event(replace(subject, status=ToolStatus.DONE))
        usage = Usage(prompt_tokens=100, completion_tokens=10, cost_usd=0.25)
        return BackendEventResult(f"Done: {request.message.strip()}", session_id, usage=usage)
