"""`!compact`: makes room in a session, in place or by a new one that starts from a summary."""

from __future__ import annotations

from dataclasses import replace

from backends.text import paragraphs
from backends.types import Access, ErrorKind
from gateway.host.agent.assignment import Assignment
from gateway.host.agent.backends import ReadyBackend
from gateway.host.jobs.context import JobContext
from gateway.model.runner import Outcome, RunSpec

# The two requests that we make in a person's place.
_SUMMARISE = """\
This session ends here, and a new one will start from your summary alone. Write that summary: \
what was asked and by whom, what was decided, the files that were changed, what you learned, and \
what is left to do. Keep exact names, paths and figures. Use no tools."""
_CARRY_ON = 'This is where the work stands. Use no tools, and reply only "Ready."'

# When compacting in place fails in one of these ways, a summary may still work.
_WORTH_A_SUMMARY = (ErrorKind.FAILED, ErrorKind.SESSION_LOST)


async def compact(context: JobContext) -> Outcome:
    spec = replace(context.spec, fallbacks=(), interrupted=None)
    async with context.progress.stop.scope():
        backend = await context.backends.get(spec.backend)
        driver = context.driver(backend, spec)
        if not driver.session:
            return Outcome(text=f"There is nothing to compact: {backend.name} has no session here.")
        context.progress.step("Compacting")

        has_wishes = bool(spec.text)  # only a summary that we ask for can heed them
        if backend.capabilities.compact and not has_wishes:
            result = await driver.compact()
            if not result.is_error:
                context.progress.use_session(driver.session)
                return Outcome(text="Compacted. The session goes on from a summary of itself.")
            if result.error_kind not in _WORTH_A_SUMMARY:
                return _failed(driver.explain(result), result.error_kind)
        return await _start_from_summary(context, spec, backend)


async def _start_from_summary(context: JobContext, spec: RunSpec, backend: ReadyBackend) -> Outcome:
    """The conversation keeps its old session until the new one has read the summary."""
    can_run_read_only = not backend.refusal(Access.READ_ONLY, context.settings)
    if can_run_read_only:
        spec = replace(spec, access=spec.access.within(Access.READ_ONLY))

    old = context.driver(backend, spec)
    wishes = f"Take care over this: {spec.text}" if spec.text else ""
    summary = await old.ask(Assignment(text=paragraphs(_SUMMARISE, wishes)))
    await old.release()
    if summary.is_error:
        return _failed(old.explain(summary), summary.error_kind)
    if not summary.response_text.strip():
        return _failed(f"{backend.name} wrote no summary.")

    new = context.driver(backend, replace(spec, sessions=(), history=()))
    reply = await new.ask(Assignment(text=_CARRY_ON, summary=summary.response_text))
    await new.release()
    if reply.is_error:
        return _failed(new.explain(reply), reply.error_kind)
    if not new.session:
        return _failed(f"{backend.name} started no new session.")

    last_turn = max((turn.number for turn in spec.history), default=0)
    context.progress.use_session(replace(new.session, seen=last_turn))
    return Outcome(text="Compacted. A new session starts from a summary of the old one.")


def _failed(problem: str, kind: ErrorKind | None = None) -> Outcome:
    return Outcome(
        text=f"Nothing was compacted. {problem}", is_error=True, error_kind=kind or ErrorKind.FAILED
    )
