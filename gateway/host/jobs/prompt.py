"""A person's request: the agent works, its changes are checked, and it repairs them."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.types import Access, ErrorKind, ToolKind, ToolState
from gateway.api.coding import TaskInput, TaskOutput
from gateway.host.agent.attachments import hand_back, save_uploads
from gateway.host.agent.driver import AgentDriver
from gateway.host.agent.omissions import LEFT_OUT
from gateway.host.errors import HostError
from gateway.host.interrupt import Interrupted
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.skills import invoked_skill
from gateway.host.workspace.enforcement import ChangeReport, Enforcer
from gateway.model.runner import Constraints, File, Outcome, RunSpec

STOPPED = "Stopped."


def can_write(spec: RunSpec) -> bool:
    return spec.access in (Access.ASK, Access.FULL)


def has_contract(spec: RunSpec) -> bool:
    return can_write(spec) and (_limits_files(spec) or bool(spec.check_command))


def _limits_files(spec: RunSpec) -> bool:
    return spec.constraints != Constraints() or bool(spec.scope)


async def answer(run: JobContext) -> Outcome:
    if can_write(run.spec) and _limits_files(run.spec) and not run.repo:
        run.board.notice(
            f"A file contract is checked with git, and `{run.directory}` is not in a repository, "
            "so this turn is read-only. Run `git init` there."
        )
        run = replace(run, spec=replace(run.spec, access=Access.READ_ONLY))
    spec, stop = run.spec, run.board.stop
    async with stop.scope():
        dialogue = AgentDriver(run, await run.agents.get(spec.backend))
        task = await _task(run)
        inspection = await _begin(run) if can_write(spec) else None

    outputs: list[TaskOutput] = []
    stopped = False
    try:
        try:
            async with stop.scope():
                await _rounds(run, dialogue, task, inspection, outputs)
        except Interrupted:
            stopped = True
        # However the agent ended, what it has changed so far is held to the contract.
        report = await _settle(run, inspection) if inspection else ChangeReport()
    except HostError as error:
        report = ChangeReport([f"The changes could not be checked. {error}"])

    text, files = await _with_files(run, _summaries(outputs))
    failure = outputs[-1] if outputs and outputs[-1].is_error else None
    unresolved = ["**Unresolved**", *report.unresolved] if report.unresolved else []
    parts = [text, dialogue.findings()]
    if stopped:
        parts.append(STOPPED)
    if failure:
        parts.append(failure.summary)
    # If the agent acted on the message, later turns must know of it.
    rejected = bool(outputs) and outputs[0].rejected and not run.board.tools
    if rejected:
        parts.append(LEFT_OUT)
    is_error = bool(failure or unresolved)
    return Outcome(
        text="\n\n".join(filter(None, [*parts, *unresolved, report.diffstat])),
        is_error=is_error,
        error_kind=((failure and failure.error_kind) or ErrorKind.FAILED) if is_error else None,
        stopped=stopped,
        rejected=rejected,
        backend=dialogue.agent.name,
        files=files,
        changed=report.changed,
    )


async def _begin(run: JobContext) -> Enforcer | None:
    """A broken git ends the turn only if there is a contract to check."""
    inspection = Enforcer(run)
    try:
        await inspection.begin()
    except HostError as error:
        if has_contract(run.spec):
            raise
        run.board.notice(f"This turn will have no diffstat and no `!undo`. {error}")
        return None
    return inspection


async def _task(run: JobContext) -> TaskInput:
    spec = run.spec
    task = TaskInput(
        task=spec.text,
        context_pack=await invoked_skill(run),
        author=spec.author,
        repair_tickets=spec.tickets,
    )
    if can_write(spec):
        task = replace(task, constraints=spec.constraints, scope=spec.scope)
    if spec.files:
        saved = await asyncio.to_thread(save_uploads, spec.files, run.uploads / spec.turn_id)
        task = replace(task, attachments=saved)
    return task


async def _rounds(
    run: JobContext,
    dialogue: AgentDriver,
    task: TaskInput,
    inspection: Enforcer | None,
    outputs: list[TaskOutput],
) -> None:
    rounds = run.settings.repair_rounds
    while True:
        outputs.append(await dialogue.ask(task))
        if outputs[-1].is_error or not inspection:
            return
        tickets = await inspection.tickets()
        if not tickets or task.iteration > rounds:
            return
        run.board.step(f"Repair round {task.iteration} of {rounds}")
        task = replace(
            task,
            context_pack="",  # a skill is not to be run again
            repair_tickets=tuple(tickets),
            iteration=task.iteration + 1,
        )
        inspection.agent_runs()


async def _settle(run: JobContext, inspection: Enforcer) -> ChangeReport:
    if breaches := await inspection.enforce():
        with suppress(Interrupted):
            async with run.board.stop.scope():
                await inspection.recheck()
    report = await inspection.end()
    return replace(report, unresolved=breaches + report.unresolved)


def _summaries(outputs: list[TaskOutput]) -> str:
    """The answer, and what the last repair added to it."""
    said = [output.summary.strip() for output in outputs if not output.is_error]
    return (
        f"{said[0]}\n\n**After repair:** {said[-1]}" if said[1:] and said[-1] else "".join(said[:1])
    )


async def _with_files(run: JobContext, text: str) -> tuple[str, tuple[File, ...]]:
    if "ATTACH:" not in text or run.spec.access is Access.NONE:
        return text, ()

    def is_private(path: Path) -> bool:
        data = run.settings.data_dir.resolve()
        read = ToolState(id="", name="Read", kind=ToolKind.READ, paths=(str(path),))
        verdict = run.rules.judge(read, run.directory, run.spec.access, ())
        return (
            bool(verdict and not verdict.allowed)
            or (path.is_relative_to(data) and not run.directory.is_relative_to(data))
            or any(p.exists() and os.path.samefile(p, path) for p in run.settings.private_paths())
        )

    return await asyncio.to_thread(hand_back, text, run.directory, is_private, run.masker)
