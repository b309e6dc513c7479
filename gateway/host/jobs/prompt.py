"""A person's request: the agent works, its changes are checked, and it repairs them."""

from __future__ import annotations

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from backends.text import paragraphs
from backends.types import Access, Attachment, BackendEventResult, ErrorKind
from gateway.host.agent.assignment import Assignment
from gateway.host.agent.attachments import save_uploads
from gateway.host.agent.driver import AgentDriver
from gateway.host.agent.failures import limit_resets_at
from gateway.host.errors import HostError
from gateway.host.jobs.answer_files import with_files
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.news import news_for
from gateway.host.jobs.proposing import HOW_TO_PROPOSE, require_schedule_tool
from gateway.host.jobs.recording import Recording
from gateway.host.jobs.skills import invoked_skill
from gateway.host.workspace.contracts.contract import can_write, limits_files
from gateway.host.workspace.contracts.enforcement import ChangeReport, Enforcer
from gateway.interrupt import Interrupted
from gateway.model import silence
from gateway.model.connections import without_connections
from gateway.model.runner import Outcome

STOPPED = "Stopped."
_SEE_UNRESOLVED = "**Something is unresolved.** See the end of this answer."
_REJECTED = (
    "The message is left out, so that the conversation can go on. "
    "If every message is refused, the operator should check the model's settings."
)


@dataclass
class Rounds:
    """What the agent has returned so far: for the request, and then for each repair round."""

    results: list[BackendEventResult] = field(default_factory=list)
    stopped: bool = False
    started_at: float = field(default_factory=time.time)

    @property
    def failure(self) -> BackendEventResult | None:
        if self.results and self.results[-1].is_error:
            return self.results[-1]
        return None

    def answer(self) -> str:
        """The first answer, and what the last repair added to it."""
        answers = [result.response_text.strip() for result in self.results if not result.is_error]
        if not answers:
            return ""
        first, *repairs = answers
        if repairs and repairs[-1]:
            return f"{first}\n\n**After repair:** {repairs[-1]}"
        return first


async def answer(
    context: JobContext, saved_files: tuple[Attachment, ...] = (), news: tuple[str, ...] = ()
) -> Outcome:
    """`saved_files` are attachments that this run has already taken out of the spool.

    `news` are paragraphs for the agent, besides the usual ones about its files.
    """
    context = _read_only_if_uncheckable(context)
    async with aclosing(Recording(context)) as recording:
        async with context.progress.stop.scope():
            backend = await context.backends.get(context.spec.backend)
            if context.spec.only_proposes:
                require_schedule_tool(context, backend)
                news = (*news, HOW_TO_PROPOSE)
            driver = context.driver(backend, until_checkpointed=recording.until_checkpointed)
            assignment = await assignment_for(context, saved_files, news)
            await recording.begin()

        rounds = Rounds()
        try:
            try:
                async with context.progress.stop.scope():
                    await _work_and_repair(context, driver, assignment, recording, rounds)
            except Interrupted:
                rounds.stopped = True
            enforcer = await recording.enforcer_at_end()
            # However the agent ended, what it has changed so far is held to the contract.
            report = await _enforce(context, enforcer) if enforcer else ChangeReport()
        except HostError as error:
            report = ChangeReport(unresolved=[f"The changes could not be checked. {error}"])
    if _is_its_sessions_end(context, driver, rounds):
        await driver.release()  # or it would take the place of a person's among the warm ones
    return await outcome_of(context, driver, rounds, report)


def _is_its_sessions_end(context: JobContext, driver: AgentDriver, rounds: Rounds) -> bool:
    """Whether it was begun for a turn that stays silent, and has left no command running."""
    spec, session = context.spec, driver.session
    if not session or spec.sessions or not spec.may_stay_silent:
        return False
    has_tasks = any(
        task.session_id == session.id
        for adapter in context.backends.that_follow_tasks()
        for task in adapter.background_tasks()
    )
    return silence.ends_with_signal(rounds.answer()) and not has_tasks


def _note_work(context: JobContext, rounds: Rounds) -> None:
    """An agent that gave no answer may not have read its news, and is told them again."""
    workspace = context.workspace
    if workspace.repo and any(not result.is_error for result in rounds.results):
        with suppress(HostError):  # at worst it is told twice
            began_ns = int(rounds.started_at * 10**9)
            workspace.undo_log.note_work(workspace.head_at_a_glance(), began_ns)


def _read_only_if_uncheckable(context: JobContext) -> JobContext:
    spec = context.spec
    if context.workspace.repo or not (can_write(spec) and limits_files(spec)):
        return context
    context.progress.notice(
        "This turn is read-only: the limits on which files may change are checked with git, and "
        f"`{context.workspace.directory}` is not in a repository. Run `git init` there."
    )
    return replace(context, spec=replace(spec, access=Access.READ_ONLY))


async def assignment_for(
    context: JobContext, saved_files: tuple[Attachment, ...] = (), news: tuple[str, ...] = ()
) -> Assignment:
    spec = context.spec
    assignment = Assignment(
        text=spec.text,
        author=spec.author,
        news=(*await news_for(context), *news),
        skill=await invoked_skill(context),
        tickets=spec.tickets,
        attachments=saved_files,
    )
    if can_write(spec):
        assignment = replace(assignment, constraints=spec.constraints, scope=spec.scope)
    if spec.files:
        uploads = await asyncio.to_thread(save_uploads, spec.files, context.uploads / spec.turn_id)
        for problem in uploads.problems:
            context.progress.notice(problem)
        assignment = replace(assignment, attachments=uploads.saved)
    return assignment


async def _work_and_repair(
    context: JobContext,
    driver: AgentDriver,
    assignment: Assignment,
    recording: Recording,
    rounds: Rounds,
) -> None:
    """Each result goes into `rounds` as it comes, so that a stop does not lose it."""
    max_repairs = context.settings.repair_rounds
    while True:
        result = await driver.ask(assignment)
        rounds.results.append(result)
        enforcer = await recording.enforcer_after_answer()
        if result.is_error or not enforcer:
            return
        tickets = await enforcer.inspect()
        if not tickets or assignment.iteration > max_repairs:
            return
        context.progress.step(f"Repair round {assignment.iteration} of {max_repairs}")
        assignment = replace(
            assignment,
            skill=None,  # it is not to be run again
            tickets=tuple(tickets),
            iteration=assignment.iteration + 1,
        )
        enforcer.expect_changes()


async def _enforce(context: JobContext, enforcer: Enforcer) -> ChangeReport:
    """Of all this, a stop skips only the check command."""
    remarks = await enforcer.revert_breaches()
    if remarks:
        with suppress(Interrupted):
            async with context.progress.stop.scope():
                await enforcer.check_again()
    report = await enforcer.finish()
    return replace(report, unresolved=remarks + report.unresolved)


async def outcome_of(
    context: JobContext, driver: AgentDriver, rounds: Rounds, report: ChangeReport
) -> Outcome:
    _note_work(context, rounds)
    reply = await with_files(context, rounds.answer(), rounds.started_at)
    stopped = rounds.stopped or reply.stopped
    # A message that the agent has acted on is not left out: later turns must know of it.
    has_acted = bool(without_connections(context.progress.tools))
    rejected = bool(rounds.results) and rounds.results[0].rejected and not has_acted

    parts = [reply.text, driver.unposted_findings()]
    error_kind = None
    if stopped:
        parts.append(STOPPED)
    if failure := rounds.failure:
        parts.append(driver.explain(failure))
        error_kind = failure.error_kind or ErrorKind.FAILED
    if rejected:
        parts.append(_REJECTED)
    if report.unresolved:
        parts += ["**Unresolved**", *report.unresolved]
        if reply.text and not stopped and not failure:  # its first words would promise success
            parts.insert(0, _SEE_UNRESOLVED)
        error_kind = error_kind or ErrorKind.FAILED
    parts.append(report.diffstat)

    return Outcome(
        text=paragraphs(*parts),
        is_error=error_kind is not None,
        error_kind=error_kind,
        resets_at=limit_resets_at(failure) if failure else 0,
        stopped=stopped,
        rejected=rejected,
        backend=driver.backend.name,
        files=reply.files,
        changed=report.changed,
    )
