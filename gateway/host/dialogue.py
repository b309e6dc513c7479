"""Gets a run's answers from an agent: sessions, recaps, and fail-over to another backend."""

from __future__ import annotations

import asyncio
from dataclasses import replace

import structlog

from backends.content import clip
from backends.types import (
    Access,
    BackendError,
    Cancelled,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    Spent,
    TextDelta,
    ToolState,
)
from gateway.host import prompt
from gateway.host.agents import Agent
from gateway.host.files import HOW_TO_ATTACH
from gateway.host.gate import Gate
from gateway.host.interrupt import Interrupt, Interrupted
from gateway.host.run import Run
from gateway.host.tasks import AgentCodingBackend, Budget, TaskEnv, TaskInput, TaskOutput
from gateway.model.run import AgentSession, Charge, Job

log = structlog.get_logger()

_OUTAGES = {
    ErrorKind.AUTH: "is not logged in",
    ErrorKind.RATE_LIMIT: "is rate limited or out of quota",
    ErrorKind.UNAVAILABLE: "cannot reach its model",
}
# A server is down after this many failures in a row, or two and then this long without a sign.
_DOWN_AFTER = 3
_DOWN_SECONDS = 5


class Dialogue:
    """Lasts for one run, so a repair round stays with the agent and session that answered."""

    def __init__(self, run: Run, agent: Agent) -> None:
        if gap := agent.refusal(run.spec.access):
            raise BackendError(gap)
        self.agent = agent
        self._run, self._spec, self._board = run, run.spec, run.board
        self._gate = Gate(run.spec, run.board, run.rules, run.directory, run.uploads)
        self._budget = Budget(run.spec.budget_usd)
        self._fallbacks = [name for name in run.spec.fallbacks if name != agent.name]
        self._session = self._stored(agent)
        self._cause = "was cut short" if run.spec.interrupted is not None else ""
        self._briefed = False  # the session has been given this run's context
        self._answer = ""
        self._told: set[ErrorKind] = set()
        self._iteration = 1
        self._outage = _Outage()

    async def ask(self, task: TaskInput) -> TaskOutput:
        retried = False
        while True:
            resumed = self._session is not None
            output = await self._attempt(task)
            if not output.is_error:
                self._answer, self._cause = output.summary, ""
                self._briefed = self._session is not None
                return output
            if output.error_kind is ErrorKind.SESSION_LOST and resumed and not retried:
                retried = True
                self._forget_session()
            elif output.error_kind in _OUTAGES and (fallback := await self._next_fallback()):
                retried = False
                self._fail_over(fallback, f"{_OUTAGES[output.error_kind]}: {output.summary}")
            else:
                return output

    async def release(self) -> None:
        if self._session:
            await self._run.agents.release(self._session.backend, self._session.id)

    async def _attempt(self, task: TaskInput) -> TaskOutput:
        run, agent, own = self._run, self.agent, self.agent.name == self._spec.backend
        reviewing = self._spec.job is Job.REVIEW
        attaches = not reviewing and self._spec.access is not Access.NONE
        backend = AgentCodingBackend(agent.adapter)
        await backend.prepare(
            TaskEnv(
                repo_root=run.root,
                workspace_dir=run.directory,
                backend_config=agent.config,
                budget=self._budget,
                ledger=self._board.charge,
                settings=run.settings,
                access=self._spec.access,
                uploads=run.uploads,
                system_prompt=_joined(self._spec.system_prompt, HOW_TO_ATTACH if attaches else ""),
                on_event=self._on_event,
                authorize=self._gate.authorize,
            )
        )
        task = replace(
            task,
            context_pack=_joined(self._context(), task.context_pack),
            session_id=self._session.id if self._session else None,
            model=self._spec.model if own else "",
            model_tier=self._spec.tier if own else "default",
        )
        self._iteration, self._outage = task.iteration, _Outage()
        output = TaskOutput(summary="", is_error=True)
        try:
            async with self._outage.declared.scope():
                output = await (backend.self_review if reviewing else backend.implement)(task)
        except Interrupted:
            assert self._outage.last
            output = replace(
                output, summary=self._outage.last.message, error_kind=self._outage.last.kind
            )
        finally:
            self._outage.clear()
            self._gate.end_round(completed=not output.is_error)
        if output.session_id and output.error_kind is not ErrorKind.SESSION_LOST:
            self._use(output.session_id, up_to_date=not output.is_error)
        await run.keep_raw_log(agent.name, output.raw_log)
        return output

    async def _on_event(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                self._outage.clear()
                self._board.stream(text)
            case ToolState():
                self._outage.clear()
                await self._gate.observe(event)
            case SessionStarted(session_id):
                self._use(session_id, up_to_date=False)
            case Spent(usage):
                self._board.spending(Charge(self.agent.name, usage, self._iteration))
            case Retrying():
                await self._retrying(event)
            case Cancelled(raw_log):
                await self._run.keep_raw_log(self.agent.name, raw_log)

    async def _retrying(self, event: Retrying) -> None:
        if event.kind in _OUTAGES and await self._next_fallback():
            self._outage.add(event)
        elif event.kind not in self._told:
            self._told.add(event.kind)
            trouble = _OUTAGES.get(event.kind, "met an error")
            self._board.notice(f"{self.agent.name} {trouble}, and is retrying: {event.message}")

    def _context(self) -> str:
        if self._briefed:
            return ""
        spec, session = self._spec, self._session
        unseen = [e for e in spec.history if not session or e.number > session.seen]
        uploads = self._run.uploads
        attached = unseen and any(folder.name != spec.turn_id for folder in uploads.glob("*"))
        calls = [*(spec.interrupted or ()), *self._board.tools]
        answer = clip(self._answer, prompt.MAX_ENTRY)
        return _joined(
            prompt.earlier_attempt(self._cause, calls) if self._cause else "",
            prompt.recap(unseen, missed=session is not None),
            f"Files attached to earlier messages are under {uploads}" if attached else "",
            prompt.thread_context(spec.context),
            answer and prompt.quotation("The answer to the request so far.", answer),
        )

    def _stored(self, agent: Agent) -> AgentSession | None:
        if not agent.adapter.capabilities.sessions:
            return None
        return next((s for s in self._spec.sessions if s.backend == agent.name), None)

    def _use(self, session_id: str, *, up_to_date: bool) -> None:
        if not self.agent.adapter.capabilities.sessions:
            return
        seen = self._session.seen if self._session else 0
        if up_to_date:
            seen = max([seen, *(exchange.number for exchange in self._spec.history)])
        self._session = AgentSession(self.agent.name, session_id, seen)
        if self._spec.job is Job.PROMPT:  # a reviewer's session is not the conversation's
            self._board.use_session(self._session)

    def _forget_session(self) -> None:
        self._board.lost_sessions.append(self.agent.name)
        self._session, self._briefed = None, False
        self._board.use_session(None)
        if self._board.tools:
            self._cause = self._cause or "lost its session"
        self._board.notice(
            f"{self.agent.name} could not resume its session, so it started a new one "
            "with a recap of this conversation."
        )

    async def _next_fallback(self) -> Agent | None:
        """The first that can run at all, and within the turn's access."""
        while self._fallbacks:
            name = self._fallbacks[0]
            try:
                agent = await self._run.agents.get(name)
                if not (gap := agent.refusal(self._spec.access)):
                    return agent
            except BackendError as error:
                gap = str(error)
            self._board.notice(f"{name} cannot take over: {gap}")
            del self._fallbacks[0]
        return None

    def _fail_over(self, fallback: Agent, reason: str) -> None:
        log.warning("failing over", backend=self.agent.name, fallback=fallback.name)
        self._board.notice(f"{fallback.name} is taking over, because {self.agent.name} {reason}")
        self._cause = f"was made by {self.agent.name}, which could not go on"
        self._fallbacks.remove(fallback.name)
        self.agent, self._session, self._briefed = fallback, self._stored(fallback), False
        self._board.use_session(None)
        self._told.clear()


class _Outage:
    """Tells a passing failure from one that is not worth sitting out."""

    def __init__(self) -> None:
        self.declared = Interrupt()
        self.last: Retrying | None = None
        self._failures = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, event: Retrying) -> None:
        self.last = event
        self._failures += 1
        if event.kind is not ErrorKind.UNAVAILABLE or self._failures >= _DOWN_AFTER:
            self.declared.fire()
        elif self._failures > 1:
            self._timer = asyncio.get_running_loop().call_later(_DOWN_SECONDS, self.declared.fire)

    def clear(self) -> None:
        self._failures = 0
        if self._timer:
            self._timer.cancel()


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
