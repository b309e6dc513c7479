"""Makes a run's calls to agents, through its gate and budget, and shows each on its board."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from backends.answer import Answer
from backends.text import paragraphs
from backends.types import (
    Access,
    Cancelled,
    ErrorKind,
    Event,
    Note,
    Retrying,
    SessionStarted,
    Spent,
    TextDelta,
    ToolState,
    ToolStatus,
)
from gateway.api.coding import AgentCodingBackend, Budget, TaskEnv, TaskInput, TaskOutput
from gateway.host.agent.attachments import HOW_TO_ATTACH
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.outage import OUTAGES, Outage
from gateway.host.interrupt import Interrupted
from gateway.host.jobs.context import JobContext
from gateway.host.permissions.gate import ToolGate
from gateway.model.runner import Charge, Job

Method = Callable[[AgentCodingBackend, TaskInput], Awaitable[TaskOutput]]


class CallSupervisor:
    def __init__(
        self,
        run: JobContext,
        on_session: Callable[[str], None],
        next_fallback: Callable[[], Awaitable[ReadyBackend | None]],
    ) -> None:
        self.budget = Budget(run.spec.budget_usd)
        self._run, self._spec, self._board = run, run.spec, run.board
        self._on_session, self._next_fallback = on_session, next_fallback
        self._gate = ToolGate(run.spec, run.board, run.rules, run.directory, run.uploads)
        self._told: set[tuple[str, ErrorKind]] = set()
        self._outage = Outage()
        self._said = Answer()  # since the last answer
        self._notes: list[str] = []

    def findings(self) -> str:
        """What agents wrote for people in calls that ended without an answer."""
        posted = "\n\n".join(self._notes)
        return "\n\n".join(each for each in self._said.findings() if each not in posted)

    async def call(self, agent: ReadyBackend, method: Method, task: TaskInput) -> TaskOutput:
        """Cut short, with the error that the agent is retrying, if a fallback could take over."""
        backend = AgentCodingBackend(agent.adapter)
        await backend.prepare(self._environment(agent, task))
        if agent.name == self._spec.backend:
            task = replace(task, model=self._spec.model, model_tier=self._spec.tier)
        self._outage = Outage()
        self._said.end_passage()
        self._gate.begin_round(agent.adapter.capabilities)
        output = TaskOutput(summary="", is_error=True)
        try:
            async with self._outage.declared.scope():
                output = await method(backend, task)
        except Interrupted:
            assert self._outage.last
            output = replace(
                output, summary=self._outage.last.message, error_kind=self._outage.last.kind
            )
        finally:
            self._outage.clear()
            self._gate.end_round(completed=not output.is_error)
        if not output.is_error:
            self._said = Answer()
        await self._run.keep_raw_log(agent.name, output.raw_log)
        return output

    def _environment(self, agent: ReadyBackend, task: TaskInput) -> TaskEnv:
        run, spec = self._run, self._spec
        attaches = spec.job is not Job.REVIEW and spec.access is not Access.NONE
        return TaskEnv(
            repo_root=run.root,
            workspace_dir=run.directory,
            backend_config=agent.config,
            budget=self.budget,
            ledger=self._board.charge,
            settings=run.settings,
            access=spec.access,
            uploads=run.uploads,
            system_prompt=paragraphs(spec.system_prompt, HOW_TO_ATTACH if attaches else ""),
            on_event=partial(self._on_event, agent.name, task.iteration),
            authorize=self._gate.authorize,
            may_read=run.may_read,
        )

    async def _on_event(self, backend: str, iteration: int, event: Event) -> None:
        match event:
            case TextDelta(text):
                self._outage.clear()
                self._said.add(text)
                self._board.stream(text)
            case Note(text):
                self._notes.append(text)
                self._board.note(text)
            case ToolState():
                self._outage.clear()
                if event.status is ToolStatus.RUNNING and not event.by_subagent:
                    self._said.end_passage()
                await self._gate.observe(event)
            case SessionStarted(session_id):
                self._on_session(session_id)
            case Spent(usage):
                self._board.spending(Charge(backend, usage, iteration))
            case Retrying():
                self._said.restart_passage()
                await self._retrying(backend, event)
            case Cancelled(raw_log):
                await self._run.keep_raw_log(backend, raw_log)

    async def _retrying(self, backend: str, event: Retrying) -> None:
        if event.kind in OUTAGES and await self._next_fallback():
            self._outage.add(event)
        elif (backend, event.kind) not in self._told:
            self._told.add((backend, event.kind))
            trouble = OUTAGES.get(event.kind, "met an error")
            self._board.notice(f"{backend} {trouble}, and is retrying: {event.message}")
