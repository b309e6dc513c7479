"""Stores what a run does as it happens, and then how it ended."""

from __future__ import annotations

from dataclasses import replace

import structlog

from backends.text import paragraphs
from gateway.clock import MILLISECOND, SECOND
from gateway.hub.context import HubContext
from gateway.hub.output import buttons, posts, render
from gateway.hub.policy import budgets
from gateway.hub.policy.choices import backend_of
from gateway.hub.runs.chat_context import PROMPT_JOBS, ChatReport
from gateway.hub.runs.logins import LoginReporter
from gateway.hub.runs.publishing import follow_from, record_push
from gateway.hub.turns.closing import TurnCloser
from gateway.model import silence
from gateway.model.chat import Button
from gateway.model.runner import Job, Outcome, Progress, ToolRecord
from gateway.model.turn import OriginKind, Turn, TurnResult
from gateway.store import (
    background,
    conversations,
    cursors,
    headings,
    marks,
    outbox,
    pull_requests,
    runs,
)
from gateway.store.runs import Ending, HeldUpBy, RunDelta
from gateway.store.sql import Sql

_PARKED = (
    "Too many agents are waiting, so this one has ended. It goes on when its card is answered."
)

log = structlog.get_logger()


class RunRecorder:
    def __init__(
        self,
        context: HubContext,
        closer: TurnCloser,
        turn: Turn,
        job: Job,
        *,
        request: str = "",
        chat_report: ChatReport | None = None,
    ) -> None:
        """`request` and `chat_report` are from `ChatContext`. After a restart they are unknown."""
        self._context = context
        self._closer = closer
        self._turn = turn
        self._job = job
        self._request = request
        self._chat_report = chat_report or ChatReport()
        self._last_delta = RunDelta(notices_posted=turn.notices_posted)
        self._stored_tools: dict[str, ToolRecord] = {}
        self._logins = LoginReporter(context.troubles)

    async def record(self, progress: Progress) -> None:
        """Commits only if there is something new that a recovery or the audit would need."""
        await self._logins.report(progress)
        delta = self._delta_to(progress)
        has_news = (
            delta.changed_tools
            or delta.notice_posts
            or delta.held_up_by != self._last_delta.held_up_by
            or delta.host != self._last_delta.host
            or delta.session != self._last_delta.session
            or delta.charges != self._last_delta.charges
        )
        if not has_news:
            return
        await self._context.db.write(runs.record_delta, self._turn, delta)
        self._last_delta = delta
        for record in delta.changed_tools:
            self._stored_tools[record.call.id] = record

    async def finish(self, outcome: Outcome, stop_note: str) -> None:
        """One transaction stores the outcome, the usage and every post of the answer.

        Its commit wakes the `Outbox`, which sends those posts.
        """
        await self._logins.report(outcome)
        context = self._context
        turn = self._turn
        result = _result_of(outcome)
        elapsed = context.clock.now() - turn.started_at

        delta = self._delta_to(outcome)
        if delta.session and self._job in PROMPT_JOBS and result is TurnResult.ANSWERED:
            # The session has seen this turn. If it had not, its next recap would quote it.
            delta = replace(delta, session=replace(delta.session, seen=turn.started_at))
        starts_from = await self._branch_to_name(outcome)
        can_wait = context.platform_of(turn.place).shows_status  # or it would wait unseen
        rerun_buttons = render.rerun_buttons(turn, self._job, outcome, can_wait=can_wait)
        reply = render.answer(
            turn,
            self._job,
            outcome,
            seconds=elapsed / SECOND,
            stop_note=stop_note,
            problems=self._chat_report.problems,
            starts_from=starts_from,
            offers=(*rerun_buttons, *await self._shortcuts(outcome)),
        )
        if await self._stays_silent(outcome, delta):
            ending = Ending(result=TurnResult.SILENT)
        else:
            answer = posts.for_answer(context, turn, reply)
            ending = Ending(result=result, posts=answer, can_continue=bool(rerun_buttons))

        def store(db: Sql) -> bool:
            for_recaps = self._job in PROMPT_JOBS and not outcome.rejected
            if not self._record_outcome(db, outcome, delta, for_recaps=for_recaps):
                return False
            if for_recaps and outcome.session:
                self._mark_thread_read(db)
            if starts_from and ending.posts:
                marks.add(db, _repository_mark(turn))
            if outcome.published:
                record_push(db, turn, outcome.published)
            if self._job is Job.HANDOFF and result is TurnResult.ANSWERED:
                conversations.update(db, turn.conversation, held_by=turn.requester_name)
            if context.is_daemon:
                background.add(db, turn, outcome)
            runs.close(db, turn, ending)
            self._warn_of_low_budgets(db)
            return True

        if outcome.is_error and context.is_daemon:  # a terminal shows the error as the answer
            log.warning("turn failed", kind=outcome.error_kind, error=outcome.text[:500])
        if await self._closer.close_with(store, turn, ending.result, outcome):
            context.counters.turn_milliseconds.inc(max(0, elapsed // MILLISECOND))
            if outcome.left_running:
                context.task_stored.set()

    async def park(self, outcome: Outcome) -> None:
        """The run was stopped to make room. Its cards stay open, and its turn waits for them."""
        delta = self._delta_to(outcome)
        tools = [record for record in delta.changed_tools if not self._was_waiting(record)]
        delta = replace(delta, changed_tools=tools)
        notice = []
        if outcome.is_error:  # as when the file contract has reverted something
            notice = posts.for_notice(self._context, self._turn, paragraphs(_PARKED, outcome.text))

        def store(db: Sql) -> None:
            if self._record_outcome(db, outcome, delta, for_recaps=False):
                runs.park(db, self._turn, notice)

        await self._context.db.write(store)
        log.info("turn parked")

    def _record_outcome(
        self, db: Sql, outcome: Outcome, delta: RunDelta, *, for_recaps: bool
    ) -> bool:
        if not runs.record_outcome(db, self._turn, outcome, delta, for_recaps=for_recaps):
            return False
        # A host makes the checkout of a `!task ADDRESS` only in that pull request's own
        # repository. Until it has, the thread may have no right to hear of it.
        link = conversations.get(db, self._turn.conversation).pull_request
        if link and outcome.branch:
            follow_from(db, self._turn, link)
        return True

    async def _stays_silent(self, outcome: Outcome, delta: RunDelta) -> bool:
        """Whether a turn that no person started ends with no post, as its agent has asked.

        It does not if it changed or attached a file, or if its heading is posted already.
        """
        turn = self._turn
        if not turn.may_stay_silent or _result_of(outcome) is not TurnResult.ANSWERED:
            return False
        if outcome.files or outcome.changed or not silence.ends_with_signal(outcome.text):
            return False
        if outcome.left_running:  # their follow-ups need a thread, and people a way to stop them
            return False
        if not turn.heading:  # a scheduled run has lost its heading by posting it
            return turn.origin.kind is not OriginKind.SCHEDULE
        has_posted = await self._context.db.read(headings.has_posted, turn)
        return not (has_posted or delta.notice_posts)

    async def _branch_to_name(self, outcome: Outcome) -> str:
        """Empty unless this is the first answer in a named repository."""
        db, turn = self._context.db, self._turn
        if not turn.repository or not outcome.base:
            return ""
        if await db.read(marks.exists, _repository_mark(turn)):
            return ""
        conversation = await db.read(conversations.get, turn.conversation)
        if await db.read(
            pull_requests.ending_of, conversation.pull_request
        ):  # its branch is done with
            return outcome.base
        return conversation.forge_branch or outcome.base

    async def _shortcuts(self, outcome: Outcome) -> tuple[Button, ...]:
        """The buttons `Diff`, `Undo` and `Open PR`, if the outcome names a changed file."""
        if self._job not in PROMPT_JOBS or outcome.published:
            return ()
        if not outcome.changed:
            # This run may have ended before it could look at what an earlier one changed.
            has_not_looked = outcome.stopped or (outcome.is_error and not outcome.charges)
            if self._turn.resumed and has_not_looked:
                return await self._closer.undo_if_needed(self._turn)
            return ()
        has_one = await self._context.db.read(_has_open_pull_request, self._turn.conversation)
        return buttons.for_changes(self._turn, has_pull_request=has_one)

    def _was_waiting(self, record: ToolRecord) -> bool:
        stored = self._stored_tools.get(record.call.id)
        return stored is not None and stored.verdict == "waiting"

    def _delta_to(self, update: Progress | Outcome) -> RunDelta:
        """What is new in this update since the last one that was stored."""
        new_notices = update.notices[self._last_delta.notices_posted :]
        notice_posts = []
        for notice in new_notices:
            notice_posts += posts.for_notice(self._context, self._turn, notice)
        changed_tools = [
            record for record in update.tools if record != self._stored_tools.get(record.call.id)
        ]
        return RunDelta(
            host=update.host,
            session=update.session,
            changed_tools=changed_tools,
            passages=update.passages,
            held_up_by=HeldUpBy.of(update),
            charges=update.charges,
            notice_posts=notice_posts,
            notices_posted=self._last_delta.notices_posted + len(new_notices),
            request=self._request,
        )

    def _mark_thread_read(self, db: Sql) -> None:
        turn = self._turn
        if not turn.message or not turn.place.thread or self._chat_report.owes_thread:
            return
        if turn.shares_channel and conversations.find(db, turn.place.key):
            return  # a `!task` has taken the thread meanwhile, and its session must read it all
        # After a `!new` or a `!backend` during the run, the next turn may start a new session.
        conversation = conversations.get(db, turn.conversation)
        next_backend = backend_of(conversation, self._context.settings.policy_of(turn))
        if next_backend in conversations.sessions(db, turn.conversation):
            cursors.mark_read(db, turn.place, turn.message.at)

    def _warn_of_low_budgets(self, db: Sql) -> None:
        for budget in budgets.newly_low(db, self._context.settings, self._turn):
            warning = posts.for_notice(self._context, self._turn, budget.warning)
            outbox.add(db, self._turn.owner, warning)


def _repository_mark(turn: Turn) -> str:
    """A switch of repository forgets the session, and so starts a new epoch."""
    return f"repository named:{turn.conversation}:{turn.epoch}:{turn.repository}"


def _has_open_pull_request(db: Sql, conversation: str) -> bool:
    link = conversations.get(db, conversation).pull_request
    return link is not None and not pull_requests.ending_of(db, link)


def _result_of(outcome: Outcome) -> TurnResult:
    if outcome.stopped:
        return TurnResult.STOPPED
    if outcome.is_error:
        return TurnResult.ERROR
    return TurnResult.ANSWERED
