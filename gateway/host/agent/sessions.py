"""Which session a run's next call continues, and what that session knows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from backends.types import BackendEventResult, ContextFill, ErrorKind
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.context import AgentContext
from gateway.model.runner import AgentSession, Exchange, Job, RunSpec

# A review or a summary uses sessions too, but the conversation does not go on in them.
CONVERSING_JOBS = frozenset({Job.PROMPT, Job.MEND})


def stored_session(spec: RunSpec, backend: str) -> AgentSession | None:
    for session in spec.sessions:
        if session.backend == backend:
            return session
    return None


def unseen_turns(history: Sequence[Exchange], session: AgentSession | None) -> list[Exchange]:
    """The earlier turns that the session does not know. A new session knows none."""
    if not session:
        return list(history)
    return [turn for turn in history if turn.number > session.seen]


class SessionTracker:
    """Follows one backend's session through a run. A backend without sessions never has one."""

    def __init__(self, context: AgentContext, backend: ReadyBackend) -> None:
        self._context = context
        self._backend = backend
        self.speaks_for_conversation = context.spec.job in CONVERSING_JOBS
        self.current: AgentSession | None = None
        if backend.capabilities.sessions:
            self.current = stored_session(context.spec, backend.name)
        self.is_briefed = False  # it has answered in this run, so it has had the background

    def started(self, session_id: str) -> None:
        """The agent has named its session, at the start of a call."""
        self._adopt(session_id, fill=None, is_up_to_date=False)

    def returned(self, result: BackendEventResult) -> None:
        """Take in the result of a call that gave the session its background."""
        answered = not result.is_error
        if result.session_id and result.error_kind is not ErrorKind.SESSION_LOST:
            self._adopt(result.session_id, fill=result.context, is_up_to_date=answered)
        if answered:
            self.is_briefed = self.current is not None

    def compacted(self, result: BackendEventResult) -> None:
        """Take in the result of compacting. The turns that the session had not seen stay unseen."""
        assert self.current
        session_id = result.session_id or self.current.id
        self._set(replace(self.current, id=session_id, context=result.context))

    def lost(self) -> None:
        """Forget the session, which the backend could not resume."""
        self._context.progress.lose_session(self._backend.name)
        self._set(None)

    async def switch_to(self, session: AgentSession | None) -> None:
        """Go on in another session, or with None in a new one."""
        is_the_same = session and self.current and session.id == self.current.id
        if not is_the_same:
            await self.release()
        self._set(session)

    async def release(self) -> None:
        """End whatever is kept warm for the session."""
        if self.current:
            await self._context.backends.release(self.current.backend, self.current.id)

    def _adopt(self, session_id: str, *, fill: ContextFill | None, is_up_to_date: bool) -> None:
        if not self._backend.capabilities.sessions:
            return
        previous = self.current
        seen = previous.seen if previous else 0
        if is_up_to_date:
            for turn in self._context.spec.history:
                seen = max(seen, turn.number)
        if not fill and previous and previous.id == session_id:
            fill = previous.context
        self._set(AgentSession(self._backend.name, session_id, seen, fill))

    def _set(self, session: AgentSession | None) -> None:
        self.current = session
        if session is None:
            self.is_briefed = False
        if self.speaks_for_conversation:
            self._context.progress.use_session(session)
