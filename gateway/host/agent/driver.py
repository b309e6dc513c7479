"""Gets a run's answers from an agent: sessions, recaps, refusals and fail-over."""

from __future__ import annotations

from dataclasses import replace

import structlog

from backends.text import clip, paragraphs
from backends.types import Attachment, BackendError, ContextFill, ErrorKind
from gateway.api.coding import AgentCodingBackend, TaskInput, TaskOutput
from gateway.host.agent import prompt_text
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.omissions import IMAGES_LEFT_OUT, Omission, is_repeated, omissions_to_try
from gateway.host.agent.outage import OUTAGES
from gateway.host.agent.supervisor import CallSupervisor
from gateway.host.jobs.context import JobContext
from gateway.model.runner import AgentSession, Exchange, Job

log = structlog.get_logger()


class AgentDriver:
    """Lasts for one run, so a repair round stays with the agent and session that answered."""

    def __init__(self, run: JobContext, agent: ReadyBackend) -> None:
        if gap := agent.refusal(run.spec.access):
            raise BackendError(gap)
        self.agent = agent
        self._run, self._spec, self._board = run, run.spec, run.board
        self._caller = CallSupervisor(run, self._use, self._next_fallback)
        # The sessions of a review or a summary are not the conversation's.
        self._is_conversation = run.spec.job is Job.PROMPT
        self._fallbacks = [name for name in run.spec.fallbacks if name != agent.name]
        self.session = self._stored(agent)
        self._resumed = self.session  # as it was before the latest attempt
        self._cause = "was cut short" if run.spec.interrupted is not None else ""
        self._briefed = False  # the session has been given this run's context
        self._answer = ""
        self._omission = Omission()

    async def ask(self, task: TaskInput) -> TaskOutput:
        output = await self._ask_any_backend(task)
        if self._is_refusal(output):
            return await self._ask_with_less(task, output)
        return output

    async def compact(self) -> TaskOutput:
        """In place. The session is told nothing new, so what it has missed stays missed."""
        assert self.session
        task = TaskInput(task="", session_id=self.session.id)
        output = await self._caller.call(self.agent, AgentCodingBackend.compact, task)
        if not output.is_error:
            session_id = output.session_id or self.session.id
            self.session = replace(self.session, id=session_id, context=output.context)
        return output

    def findings(self) -> str:
        return self._caller.findings()

    async def release(self) -> None:
        if self.session:
            await self._run.agents.release(self.session.backend, self.session.id)

    async def _ask_any_backend(self, task: TaskInput) -> TaskOutput:
        retried = False
        while True:
            self._resumed = self.session
            output = await self._attempt(task)
            if not output.is_error:
                self._answer, self._cause = output.summary, ""
                self._briefed = self.session is not None
                return output
            if output.error_kind is ErrorKind.SESSION_LOST and self._resumed and not retried:
                retried = True
                self._forget_session()
            elif output.error_kind in OUTAGES and (fallback := await self._next_fallback()):
                retried = False
                self._fail_over(fallback, f"{OUTAGES[output.error_kind]}: {output.summary}")
            else:
                return output

    def _is_refusal(self, output: TaskOutput) -> bool:
        """Not every backend can tell. So the same error twice, before any work, counts as well."""
        if output.rejected:
            return True
        failed = output.error_kind is ErrorKind.FAILED and self._caller.budget.covers()
        return failed and not self._board.tools and is_repeated(output.summary, self._spec.history)

    async def _ask_with_less(self, task: TaskInput, refusal: TaskOutput) -> TaskOutput:
        """Until a try gets under way, the conversation keeps the session that it had before."""
        agent, resumed = self.agent, self._resumed
        if self._board.tools:
            self._cause = f"was refused by the model's server ({clip(refusal.summary, 300)})"
        for omission in self._omissions(task):
            self._omission = omission
            await self._switch_session(None if omission.session else resumed)
            calls_before, output = len(self._board.tools), None
            try:
                output = await self._ask_any_backend(task)
            finally:  # it may have been stopped
                answered = output is not None and not output.is_error
                refused = output is not None and self._is_refusal(output)
                worked = len(self._board.tools) > calls_before
                if answered or worked:
                    self._board.notice(omission.notice(agent.name, refusal.summary))
                elif self.agent is agent:
                    await self._switch_session(resumed)
            if not refused or self.agent is not agent:
                return output
            if worked:  # more tries would only repeat the work
                break
        await self._switch_session(resumed)
        if not resumed and self._is_conversation:
            self._board.lost_sessions.append(agent.name)
        return refusal

    def _omissions(self, task: TaskInput) -> list[Omission]:
        spec, resumed = self._spec, self._resumed
        if self._board.tools:  # the request itself was taken, and the session holds what was not
            return [Omission(session=True)]
        steps = omissions_to_try(
            has_images=any(map(self._is_shown, task.attachments)),
            has_session=resumed is not None,
            quotes_to_session=not self._briefed and bool(spec.context or self._unseen(resumed)),
            quotes_anew=bool(spec.context or spec.history),
        )
        if spec.job is Job.COMPACT:  # or there would be a summary of less than the conversation
            return [step for step in steps if not step.quotations]
        return steps

    async def _attempt(self, task: TaskInput) -> TaskOutput:
        notes = paragraphs(self._context(), prompt_text.unposted(self.findings()))
        if self._omission.images:
            kept = tuple(each for each in task.attachments if not self._is_shown(each))
            task, notes = (
                replace(task, attachments=kept),
                paragraphs(notes, IMAGES_LEFT_OUT),
            )
        task = replace(
            task,
            context_pack=paragraphs(notes, task.context_pack),
            session_id=self.session.id if self.session else None,
        )
        reviewing = self._spec.job is Job.REVIEW
        method = AgentCodingBackend.self_review if reviewing else AgentCodingBackend.implement
        output = await self._caller.call(self.agent, method, task)
        if output.session_id and output.error_kind is not ErrorKind.SESSION_LOST:
            self._use(output.session_id, up_to_date=not output.is_error, context=output.context)
        return output

    def _context(self) -> str:
        if self._briefed:
            return ""
        spec, session = self._spec, self.session
        unseen = [] if self._omission.quotations else self._unseen(session)
        above = () if self._omission.quotations else spec.context
        uploads = self._run.uploads
        attached = unseen and any(folder.name != spec.turn_id for folder in uploads.glob("*"))
        calls = [*(spec.interrupted or ()), *self._board.tools]
        answer = clip(self._answer, prompt_text.MAX_ENTRY)
        return paragraphs(
            prompt_text.earlier_attempt(self._cause, calls) if self._cause else "",
            prompt_text.recap(unseen, missed=session is not None),
            f"Files attached to earlier messages are under {uploads}" if attached else "",
            prompt_text.thread_context(above),
            answer and prompt_text.quotation("The answer to the request so far.", answer),
        )

    def _unseen(self, session: AgentSession | None) -> list[Exchange]:
        return [each for each in self._spec.history if not session or each.number > session.seen]

    def _is_shown(self, attachment: Attachment) -> bool:
        """Whether the model is sent the file itself, and not only its path."""
        return self.agent.adapter.capabilities.images and attachment.media_type.startswith("image/")

    def _stored(self, agent: ReadyBackend) -> AgentSession | None:
        if not agent.adapter.capabilities.sessions:
            return None
        return next((s for s in self._spec.sessions if s.backend == agent.name), None)

    def _use(
        self, session_id: str, *, up_to_date: bool = False, context: ContextFill | None = None
    ) -> None:
        if not self.agent.adapter.capabilities.sessions:
            return
        seen = self.session.seen if self.session else 0
        if up_to_date:
            seen = max([seen, *(exchange.number for exchange in self._spec.history)])
        if not context and self.session and self.session.id == session_id:
            context = self.session.context
        self._set_session(AgentSession(self.agent.name, session_id, seen, context))

    def _set_session(self, session: AgentSession | None) -> None:
        self.session = session
        self._briefed = self._briefed and session is not None
        if self._is_conversation:
            self._board.use_session(session)

    async def _switch_session(self, session: AgentSession | None) -> None:
        if self.session and (not session or session.id != self.session.id):
            await self.release()
        self._set_session(session)

    def _forget_session(self) -> None:
        self._board.lost_sessions.append(self.agent.name)
        self._set_session(None)
        if self._board.tools:
            self._cause = self._cause or "lost its session"
        self._board.notice(
            f"{self.agent.name} could not resume its session, so it started a new one "
            "with a recap of this conversation."
        )

    async def _next_fallback(self) -> ReadyBackend | None:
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

    def _fail_over(self, fallback: ReadyBackend, reason: str) -> None:
        log.warning("failing over", backend=self.agent.name, fallback=fallback.name)
        self._board.notice(f"{fallback.name} is taking over, because {self.agent.name} {reason}")
        self._cause = f"was made by {self.agent.name}, which could not go on"
        self._fallbacks.remove(fallback.name)
        self.agent, self.session, self._briefed = fallback, self._stored(fallback), False
        self._board.use_session(None)
