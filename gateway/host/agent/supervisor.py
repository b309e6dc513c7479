"""Joins each call to its run: the run's budget, its gate, its progress and its raw log."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from backends.answer import Answer
from backends.starting_ahead import StartsAhead
from backends.text import paragraphs
from backends.toolbox import SuppliedTool
from backends.types import (
    Access,
    BackendEventResult,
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
from gateway.host.agent.assignment import Assignment, Background
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.call import Call, make_call, request_for
from gateway.host.agent.context import AgentContext
from gateway.host.agent.failures import notice_of
from gateway.host.agent.fallbacks import Fallbacks
from gateway.host.agent.outage import OutageDetector, as_failure, outlasts
from gateway.host.agent.sessions import SessionTracker
from gateway.host.agent.spending import Account, Budget
from gateway.host.network.hosts.fetch_gate import FetchGate
from gateway.host.permissions.gate import ToolGate
from gateway.host.tools.toolbox import Toolbox
from gateway.interrupt import Interrupted
from gateway.model.runner import OUTAGES, AgentSession, Charge, Login


@dataclass(frozen=True)
class _OpenCall:
    """What the handlers of events need to know about the call that is under way."""

    backend: str
    iteration: int
    sessions: SessionTracker
    detector: OutageDetector


class CallSupervisor:
    """Makes a run's calls, one at a time, and acts on the events of each."""

    def __init__(self, context: AgentContext, fallbacks: Fallbacks) -> None:
        self.budget = _budget_left(context)
        self._context = context
        self._progress = context.progress
        self._fallbacks = fallbacks
        self._gate = _gate_for(context)
        self._toolbox = Toolbox(context.spec, context.progress, context.rules, context.servers)
        self._announced_retries: set[tuple[str, ErrorKind]] = set()  # by backend and kind
        self._text_since_answer = Answer()
        self._posted_notes: list[str] = []

    async def call(
        self,
        backend: ReadyBackend,
        sessions: SessionTracker,
        assignment: Assignment,
        background: Background,
    ) -> BackendEventResult:
        """Make one call. It is ended early in an outage that is not worth waiting for."""
        await self._progress.regain_slot()  # the call before may have ended with it lent out
        detector = OutageDetector()
        open_call = _OpenCall(backend.name, assignment.iteration, sessions, detector)
        call = await self._build_call(backend, sessions.current, assignment, background)
        call = replace(call, on_event=partial(self._on_event, open_call))
        account = Account(
            backend=backend.adapter.name,
            budget=self.budget,
            ledger=self._progress.charge,
            settings=self._context.settings,
        )

        self._text_since_answer.end_passage()
        self._gate.begin_call(backend.capabilities, call.tools)
        answered = False
        try:
            async with detector.outage.scope():
                result = await make_call(backend.runtime, call, account)
                answered = not result.is_error
        except Interrupted:
            result = detector.result()
        finally:
            detector.reset()
            self._gate.end_call(completed=answered)

        if answered:
            self._text_since_answer = Answer()
            self._progress.login(Login(backend.name))
        elif result.error_kind is ErrorKind.AUTH:
            self._note_lost_login(backend.name, result.response_text)
        elif result.error_kind is ErrorKind.RATE_LIMIT:
            self._progress.login(Login(backend.name, is_rate_limited=True))
        self._context.raw_log.append(backend.name, result.raw_log)
        return result

    async def start_ahead(self, backend: ReadyBackend) -> None:
        """Have the agent ready for a first request, if it is of a kind that is slow to start."""
        if isinstance(backend.adapter, StartsAhead):
            call = await self._build_call(backend, None, Assignment(text=""), Background())
            request = request_for(call, backend.adapter, self._context.settings)
            await backend.adapter.start_ahead(request)

    def unposted_findings(self) -> str:
        """What agents wrote for people in calls that ended without an answer."""
        posted = "\n\n".join(self._posted_notes)
        findings = self._text_since_answer.findings()
        return paragraphs(*[finding for finding in findings if finding not in posted])

    async def _build_call(
        self,
        backend: ReadyBackend,
        session: AgentSession | None,
        assignment: Assignment,
        background: Background,
    ) -> Call:
        context = self._context
        spec = context.spec
        tools: tuple[SuppliedTool, ...] = ()
        if not assignment.purpose.only_reads:
            tools = await self._toolbox.tools_for(backend.adapter)
            background = replace(background, servers_down=self._toolbox.servers_down)
        is_fallback = backend.name != spec.backend  # the run's model is not meant for it
        return Call(
            assignment=assignment,
            background=background,
            system_prompt=spec.system_prompt,
            may_attach=not assignment.purpose.only_reads and spec.access is not Access.NONE,
            session_id=session.id if session else None,
            model="" if is_fallback else spec.model,
            tier="default" if is_fallback else spec.tier,
            directory=context.directory,
            access=spec.access,
            uploads=context.uploads,
            may_read=context.may_read,
            cloned_from=context.cloned_from,
            sandbox=context.sandbox,
            tools=tools,
            withholds_web=spec.led_by_outsiders,
            authorize=self._gate.authorize,
            until_checkpointed=context.until_checkpointed,
        )

    async def _on_event(self, open_call: _OpenCall, event: Event) -> None:
        match event:
            case TextDelta(text):
                open_call.detector.reset()
                self._text_since_answer.add(text)
                self._progress.stream(text)
                self._progress.recovered()
            case Note(text, is_about_tools=True) if self._context.spec.may_stay_silent:
                self._progress.notice_with_answer(text)
            case Note(text):
                self._posted_notes.append(text)
                self._progress.note(text)
            case ToolState():
                open_call.detector.reset()
                if event.status is ToolStatus.RUNNING and not event.by_subagent:
                    self._text_since_answer.end_passage()
                self._progress.recovered()
                await self._gate.observe(event)
            case SessionStarted(session_id):
                open_call.sessions.started(session_id)
            case Spent(usage):
                self._progress.spending(Charge(open_call.backend, usage, open_call.iteration))
            case Retrying():
                self._text_since_answer.restart_passage()
                self._progress.retrying()
                await self._on_retry(open_call, event)
            case Cancelled(raw_log):
                self._context.raw_log.append(open_call.backend, raw_log)

    async def _on_retry(self, open_call: _OpenCall, retry: Retrying) -> None:
        """Count the retry towards an outage, if waiting is futile or a fallback could take over.

        Otherwise tell the thread that the agent is retrying, once for each kind of error.
        """
        backend = open_call.backend
        if retry.kind is ErrorKind.AUTH:
            self._note_lost_login(backend, retry.message)
        # Some agents would sleep until their time runs out.
        is_futile = outlasts(retry, self._context.settings.query_timeout_ms / 1000)
        if is_futile or (retry.kind in OUTAGES and await self._fallbacks.next_usable()):
            open_call.detector.note_failure(retry)
        elif (backend, retry.kind) not in self._announced_retries:
            self._announced_retries.add((backend, retry.kind))
            masker = self._context.masker
            self._progress.notice(notice_of(as_failure(retry), backend, "and is retrying", masker))

    def _note_lost_login(self, backend: str, error: str) -> None:
        self._progress.login(Login(backend, refusal=error or "It gave no reason."))


def _budget_left(context: AgentContext) -> Budget:
    """The run's budget, less what its earlier calls have cost, such as those for a merge."""
    whole = context.spec.budget_usd
    return Budget(None if whole is None else whole - context.progress.spent_usd)


def _gate_for(context: AgentContext) -> ToolGate:
    spec = context.spec
    progress = context.progress
    if context.hosts:
        return FetchGate(
            spec, progress, context.rules, context.directory, context.uploads, context.hosts
        )
    return ToolGate(spec, progress, context.rules, context.directory, context.uploads)
