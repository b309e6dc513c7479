"""`!review`."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from backends.text import clip
from backends.types import Access
from gateway.api.coding import TaskInput
from gateway.host.agent import prompt_text
from gateway.host.agent.driver import AgentDriver
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.diff import pending_changes
from gateway.model.runner import Outcome, RepairTicket

MAX_REVIEWED_DIFF = 200_000


async def review(run: JobContext) -> Outcome:
    access = run.spec.access.within(Access.READ_ONLY)
    spec = replace(run.spec, access=access, sessions=(), interrupted=None)
    run = replace(run, spec=spec)
    async with run.board.stop.scope():
        if not (changes := await pending_changes(run)):
            return Outcome(text="There are no changes to review.")
        patch = (await run.checkpoints.diff(changes, "--patch")).decode(errors="replace")
        if len(patch) > MAX_REVIEWED_DIFF:
            run.board.notice("The diff is long: the reviewer is given its start and its end.")
        shortened = clip(await asyncio.to_thread(run.masker.mask, patch), MAX_REVIEWED_DIFF)
        task = TaskInput(
            task=spec.text or "Review these changes.",
            author=spec.author,
            context_pack=prompt_text.quotation("The changes.", shortened),
        )
        dialogue = AgentDriver(run, await run.agents.get(spec.backend))
        try:
            output = await dialogue.ask(task)
        finally:
            await dialogue.release()
    findings = "\n".join(_listed(n, ticket) for n, ticket in enumerate(output.findings, 1))
    return Outcome(
        text=f"{output.summary}\n\n{findings}".strip(),
        is_error=output.is_error,
        error_kind=output.error_kind,
        backend=dialogue.agent.name,
        tickets=output.findings,
    )


def _listed(number: int, ticket: RepairTicket) -> str:
    place = f"`{prompt_text.ticket_place(ticket)}`: " if ticket.file else ""
    return f"{number}. {place}{ticket.message}" + (f" Fix: {ticket.hint}" if ticket.hint else "")
