"""A request that finds its checkout held by a turn that waits for a person, perhaps for hours.

Its agent gets read-only access, which is enough for a question. If the request needs more, it
waits for the checkout after all, and then goes on in the same session.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from backends.types import Access, ToolKind
from gateway.host.agent.driver import AgentDriver
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.prompt import Rounds, answer, assignment_for, outcome_of
from gateway.host.workspace.contracts.contract import can_write
from gateway.host.workspace.contracts.enforcement import ChangeReport
from gateway.interrupt import Interrupted
from gateway.model.runner import Outcome, RunSpec

WaitForLock = Callable[[], Awaitable[None]]

# A refused edit is no sure sign, since an agent that has no edit tools attempts none. This is a
# plain sentence, because people see the agent's words as they stream.
_NEEDS_TO_WRITE = "I will wait for write access"
_TO_AGENT = (
    "Another conversation holds this directory, so for this one message you can only read. If "
    "that is enough for the request, answer it. If not, reply with exactly this sentence, in "
    f'English: "{_NEEDS_TO_WRITE}." You will then get the request again, with your usual access, '
    "once the directory is free."
)
_IS_FREE = (
    "The directory is free now, and you have your usual access. Its files may have changed while "
    "you waited. Carry out the request."
)
_TO_PEOPLE = (
    "Another turn in this directory waits for a decision on a card, so this is answered read-only."
)


async def answer_beside_card(context: JobContext, wait_for_lock: WaitForLock) -> Outcome:
    spec = context.spec
    if not can_write(spec):
        return await answer(context)

    async with context.progress.stop.scope():
        backend = await context.backends.get(spec.backend)
    is_known_to_write = bool(spec.tickets) or spec.interrupted is not None
    if is_known_to_write or backend.refusal(Access.READ_ONLY, context.settings):
        await wait_for_lock()
        return await answer(context)

    reading = replace(context, spec=replace(spec, access=Access.READ_ONLY))
    driver = reading.driver(backend)
    async with context.progress.stop.scope():
        assignment = await assignment_for(reading, news=(_TO_AGENT,))
    rounds = Rounds()
    try:
        async with context.progress.stop.scope():
            rounds.results.append(await driver.ask(assignment))
    except Interrupted:
        rounds.stopped = True

    if rounds.stopped or rounds.failure or not _needs_to_write(context, rounds):
        context.progress.notice(_TO_PEOPLE)
        return await outcome_of(reading, driver, rounds, ChangeReport())
    await wait_for_lock()
    writing = replace(context, spec=_going_on(context, driver))
    return await answer(writing, saved_files=assignment.attachments, news=(_IS_FREE,))


def _needs_to_write(context: JobContext, rounds: Rounds) -> bool:
    tried_to_edit = any(record.call.kind is ToolKind.EDIT for record in context.progress.tools)
    return tried_to_edit or _NEEDS_TO_WRITE.lower() in rounds.answer().lower()


def _going_on(context: JobContext, driver: AgentDriver) -> RunSpec:
    """The spec for the second call, which continues the session that has read the request."""
    spec = replace(context.spec, files=())
    if session := driver.session:
        others = [known for known in spec.sessions if known.backend != session.backend]
        spec = replace(spec, sessions=(*others, session))
    return spec
