"""`!compact`: makes room in a session, in place or by a new one that starts from a summary."""

from __future__ import annotations

from dataclasses import replace

from backends.text import paragraphs
from backends.types import Access, ErrorKind
from gateway.api.coding import TaskInput, TaskOutput
from gateway.host.agent import prompt_text
from gateway.host.agent.backends import ReadyBackend
from gateway.host.agent.driver import AgentDriver
from gateway.host.jobs.context import JobContext
from gateway.model.runner import Outcome

_SUMMARISE = """\
This session ends here, and a new one will start from your summary alone. Write that summary: \
what was asked and by whom, what was decided, the files that were changed, what you learned, and \
what is left to do. Keep exact names, paths and figures. Use no tools."""
_CARRY_ON = 'This is where the work stands. Use no tools, and reply only "Ready."'


async def compact(run: JobContext) -> Outcome:
    run = replace(run, spec=replace(run.spec, fallbacks=(), interrupted=None))
    async with run.board.stop.scope():
        agent = await run.agents.get(run.spec.backend)
        dialogue = AgentDriver(run, agent)
        if not dialogue.session:
            return Outcome(text=f"There is nothing to compact: {agent.name} has no session here.")
        run.board.step("Compacting")
        if agent.adapter.capabilities.compact and not run.spec.text:
            output = await dialogue.compact()
            if not output.is_error:
                run.board.use_session(dialogue.session)
                return Outcome(text="Compacted. The session goes on from a summary of itself.")
            if output.error_kind not in (ErrorKind.FAILED, ErrorKind.SESSION_LOST):
                return _failed(output)
        return await _start_from_summary(run, agent)


async def _start_from_summary(run: JobContext, agent: ReadyBackend) -> Outcome:
    """The conversation keeps its old session until the new one has read the summary."""
    spec = run.spec
    if not agent.refusal(Access.READ_ONLY):
        spec = replace(spec, access=spec.access.within(Access.READ_ONLY))
    old = AgentDriver(replace(run, spec=spec), agent)
    wishes = f"Take care over this: {spec.text}" if spec.text else ""
    summary = await old.ask(TaskInput(task=paragraphs(_SUMMARISE, wishes)))
    await old.release()
    if summary.is_error:
        return _failed(summary)
    if not summary.summary.strip():
        return _failed(TaskOutput(summary=f"{agent.name} wrote no summary."))

    new = AgentDriver(replace(run, spec=replace(spec, sessions=(), history=())), agent)
    quoted = prompt_text.quotation("A summary of the conversation so far.", summary.summary)
    ready = await new.ask(TaskInput(task=_CARRY_ON, context_pack=quoted))
    await new.release()
    if ready.is_error or not new.session:
        return _failed(ready)
    seen = max((exchange.number for exchange in spec.history), default=0)
    run.board.use_session(replace(new.session, seen=seen))
    return Outcome(text="Compacted. A new session starts from a summary of the old one.")


def _failed(output: TaskOutput) -> Outcome:
    return Outcome(
        text=f"Nothing was compacted. {output.summary}",
        is_error=True,
        error_kind=output.error_kind or ErrorKind.FAILED,
    )
