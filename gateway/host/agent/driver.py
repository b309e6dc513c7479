"""Gets an answer for a run, despite a lost session, an outage or a rejected request."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import structlog

from backends.text import clip, paragraphs
from backends.types import Attachment, BackendError, BackendEventResult, ErrorKind
from gateway.host.agent.assignment import Assignment, Background, Purpose
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.context import AgentContext
from gateway.host.agent.failures import explain, notice_of, quoted
from gateway.host.agent.fallbacks import Fallbacks
from gateway.host.agent.network_follow_ups import NetworkFollowUps
from gateway.host.agent.omissions import Omission, is_repeated, omissions_to_try
from gateway.host.agent.sessions import CONVERSING_JOBS, SessionTracker, unseen_turns
from gateway.host.agent.supervisor import CallSupervisor
from gateway.model.connections import without_connections
from gateway.model.runner import OUTAGES, AgentSession, Job, ToolRecord

log = structlog.get_logger()

_QUOTED_REJECTION_CHARS = 300


class AgentDriver:
    """Lasts for one run, so a repair round stays with the backend and session that answered."""

    def __init__(self, context: AgentContext, backend: ReadyBackend) -> None:
        """Raise `BackendError` if the backend cannot be held to the run's access."""
        if problem := backend.refusal_of(context.spec, context.settings):
            raise BackendError(problem)
        self.backend = backend  # changes when a fallback takes over
        self._spec = context.spec
        self._progress = context.progress
        self._context = context
        self._fallbacks = Fallbacks(context, backend)
        self._supervisor = CallSupervisor(context, self._fallbacks)
        self._sessions = SessionTracker(context, backend)
        self._session_before_call = self._sessions.current
        self._omission = Omission()
        self._latest_answer = ""
        # As in `Background`: why the last attempt did not finish. Empty once there is an answer.
        self._setback = "" if context.spec.interrupted is None else "was cut short"
        self._follow_ups = None
        if context.hosts and context.spec.job in CONVERSING_JOBS:
            self._follow_ups = NetworkFollowUps(
                self._ask_until_taken, context.hosts, context.progress
            )

    @property
    def session(self) -> AgentSession | None:
        return self._sessions.current

    async def ask(self, assignment: Assignment) -> BackendEventResult:
        if self._follow_ups:
            return await self._follow_ups.ask(assignment)
        return await self._ask_until_taken(assignment)

    async def compact(self) -> BackendEventResult:
        """Have the agent summarise its session in place."""
        assignment = Assignment(text="", purpose=Purpose.COMPACT)
        result = await self._supervisor.call(self.backend, self._sessions, assignment, Background())
        if not result.is_error:
            self._sessions.compacted(result)
        return result

    async def start_ahead(self) -> None:
        """Start the agent, and send it nothing. May raise `CallError`."""
        await self._supervisor.start_ahead(self.backend)

    def explain(self, failure: BackendEventResult) -> str:
        """Put into words for people an error that `ask` or `compact` has returned."""
        return explain(failure, self.backend.name, self._context.masker)

    def unposted_findings(self) -> str:
        return self._supervisor.unposted_findings()

    async def release(self) -> None:
        """End whatever is kept warm for the session."""
        await self._sessions.release()

    @property
    def _tool_calls(self) -> list[ToolRecord]:
        return without_connections(self._progress.tools)

    async def _ask_until_taken(self, assignment: Assignment) -> BackendEventResult:
        """Ask, and if the model's server rejects the request, ask again with less in it."""
        result = await self._ask_any_backend(assignment)
        if self._is_rejection(result):
            return await self._ask_with_less(assignment, result)
        if result.error_kind is ErrorKind.TIMEOUT:  # there may be a follow-up about hosts
            self._setback = "ran out of time"
        return result

    async def _ask_any_backend(self, assignment: Assignment) -> BackendEventResult:
        """Ask again in a new session if the old one is gone, and ask a fallback in an outage."""
        has_replaced_session = False  # allowed once for each backend
        while True:
            result = await self._ask_once(assignment)
            if not result.is_error:
                self._latest_answer = result.response_text
                self._setback = ""
                return result

            lost_session = result.error_kind is ErrorKind.SESSION_LOST and self._session_before_call
            if lost_session and not has_replaced_session:
                has_replaced_session = True
                self._replace_lost_session()
                continue
            if result.error_kind not in OUTAGES:
                return result
            fallback = await self._fallbacks.next_usable()
            if not fallback:
                return result
            has_replaced_session = False
            self._fail_over(fallback, result)

    async def _ask_once(self, assignment: Assignment) -> BackendEventResult:
        if self._omission.images:
            kept = [file for file in assignment.attachments if not self._is_shown_as_image(file)]
            assignment = replace(assignment, attachments=tuple(kept))
        self._session_before_call = self.session
        result = await self._supervisor.call(
            self.backend, self._sessions, assignment, self._background()
        )
        self._sessions.returned(result)
        return result

    def _background(self) -> Background:
        """What the current session has yet to be told."""
        always_told = Background(
            unposted_findings=self.unposted_findings(),
            images_left_out=self._omission.images,
            mends_pull_request=self._spec.job is Job.MEND,
            may_stay_silent=self._spec.may_stay_silent,
        )
        if self._sessions.is_briefed:
            return always_told
        may_quote = not self._omission.quotations
        unseen = unseen_turns(self._spec.history, self.session) if may_quote else []
        return replace(
            always_told,
            setback=self._setback,
            tool_calls=[*without_connections(self._spec.interrupted or ()), *self._tool_calls],
            answers=self._spec.answers,
            unseen_turns=unseen,
            is_resumed=self.session is not None,
            earlier_uploads=self._earlier_uploads() if unseen else None,
            messages_above=[quote for quote in self._spec.context if may_quote or quote.is_cause],
            answer_so_far=self._latest_answer,
        )

    def _earlier_uploads(self) -> Path | None:
        """The folder of attachments, if it holds any of another turn."""
        uploads = self._context.uploads
        if any(folder.name != self._spec.turn_id for folder in uploads.glob("*")):
            return uploads
        return None

    def _replace_lost_session(self) -> None:
        self._sessions.lost()
        if self._tool_calls and not self._setback:
            self._setback = "lost its session"
        self._progress.notice(
            f"{self.backend.name} could not resume its session, so it started a new one "
            "with a recap of this conversation."
        )

    def _fail_over(self, fallback: ReadyBackend, failure: BackendEventResult) -> None:
        failed = self.backend
        log.warning("failing over", backend=failed.name, fallback=fallback.name)
        what_follows = f"so {fallback.name} is taking over"
        self._progress.notice(notice_of(failure, failed.name, what_follows, self._context.masker))
        self._progress.use_session(None)
        self._setback = f"was made by {failed.name}, which could not go on"
        self._fallbacks.remove(fallback)
        self.backend = fallback
        self._sessions = SessionTracker(self._context, fallback)

    def _is_rejection(self, result: BackendEventResult) -> bool:
        """Whether the model's server would not take something in the request or the session.

        Not every backend can tell. So the same error as in the previous turn, before any work,
        counts as well.
        """
        if result.rejected:
            return True
        return (
            result.error_kind is ErrorKind.FAILED
            and self._supervisor.budget.covers()
            and not self._tool_calls
            and is_repeated(self.explain(result), self._spec.history)
        )

    async def _ask_with_less(
        self, assignment: Assignment, rejection: BackendEventResult
    ) -> BackendEventResult:
        """Leave out more and more until the server takes it, or return the first rejection.

        Until a try gets under way, the conversation keeps the session that it had before.
        """
        backend = self.backend
        original_session = self._session_before_call
        if self._tool_calls:
            quoted_error = clip(rejection.response_text, _QUOTED_REJECTION_CHARS)
            self._setback = f"was refused by the model's server ({quoted_error})"

        for omission in self._omissions_to_try(assignment, original_session):
            self._omission = omission
            await self._sessions.switch_to(None if omission.session else original_session)
            tool_calls_before = len(self._tool_calls)
            answered = False
            try:
                result = await self._ask_any_backend(assignment)
                answered = not result.is_error
            finally:  # also when the run is stopped
                did_work = len(self._tool_calls) > tool_calls_before
                if answered or did_work:
                    error = quoted(rejection, self._context.masker)
                    self._progress.notice(paragraphs(omission.notice(backend.name), error))
                elif self.backend is backend:
                    await self._sessions.switch_to(original_session)
            if self.backend is not backend or not self._is_rejection(result):
                return result
            if did_work:  # more tries would only repeat the work
                break

        await self._sessions.switch_to(original_session)
        if not original_session and self._sessions.speaks_for_conversation:
            # The hub may have stored a session that these tries began, with the rejected text.
            self._progress.lose_session(backend.name)
        return rejection

    def _omissions_to_try(
        self, assignment: Assignment, session: AgentSession | None
    ) -> list[Omission]:
        if self._tool_calls:
            # The request itself was taken. What was rejected came later, and is in the session.
            return [Omission(session=True)]
        spec = self._spec
        has_optional_quotes = any(not quote.is_cause for quote in spec.context)
        has_news = bool(has_optional_quotes or unseen_turns(spec.history, session))
        omissions = omissions_to_try(
            has_images=any(map(self._is_shown_as_image, assignment.attachments)),
            has_session=session is not None,
            quotes_to_same_session=has_news and not self._sessions.is_briefed,
            quotes_to_new_session=bool(has_optional_quotes or spec.history),
        )
        if spec.job is Job.COMPACT:  # a summary must cover the whole conversation
            return [omission for omission in omissions if not omission.quotations]
        return omissions

    def _is_shown_as_image(self, attachment: Attachment) -> bool:
        """Whether the model is sent the file itself, and not only its path."""
        return self.backend.capabilities.images and attachment.is_image
