"""`!review`: an agent reads the pending changes, read-only and in a new session."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from backends.text import clip
from backends.types import Access
from gateway.host.agent.assignment import Assignment, Purpose
from gateway.host.agent.failures import limit_resets_at
from gateway.host.agent.findings import read_review
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.pending import unmerged_changes
from gateway.host.workspace.changes.change import Change
from gateway.model.runner import Outcome, RepairTicket, ticket_place

_MAX_DIFF_CHARS = 200_000


async def review(context: JobContext) -> Outcome:
    access = context.spec.access.within(Access.READ_ONLY)
    spec = replace(context.spec, access=access, sessions=(), interrupted=None)
    async with context.progress.stop.scope():
        changes = await unmerged_changes(context)
        if not changes:
            return Outcome(text="There are no changes to review.")
        assignment = Assignment(
            text=spec.text or "Review these changes.",
            author=spec.author,
            purpose=Purpose.REVIEW,
            changes=await _diff_for_reviewer(context, changes),
        )
        driver = context.driver(await context.backends.get(spec.backend), spec)
        try:
            result = await driver.ask(assignment)
        finally:
            await driver.release()

    if result.is_error:
        return Outcome(
            text=driver.explain(result),
            is_error=True,
            error_kind=result.error_kind,
            resets_at=limit_resets_at(result),
            backend=driver.backend.name,
        )
    review = read_review(result)
    lines = [_list_item(number, finding) for number, finding in enumerate(review.findings, 1)]
    findings = "\n".join(lines)
    return Outcome(
        text=f"{review.verdict}\n\n{findings}".strip(),
        backend=driver.backend.name,
        tickets=review.findings,
    )


async def _diff_for_reviewer(context: JobContext, changes: Sequence[Change]) -> str:
    patch = await context.workspace.checkpoints.diff(changes, "--patch")
    text = patch.decode(errors="replace")
    if len(text) > _MAX_DIFF_CHARS:
        context.progress.notice("The diff is long: the reviewer is given its start and its end.")
    return clip(await asyncio.to_thread(context.masker.mask, text), _MAX_DIFF_CHARS)


def _list_item(number: int, finding: RepairTicket) -> str:
    place = f"`{ticket_place(finding)}`: " if finding.file else ""
    fix = f" Fix: {finding.hint}" if finding.hint else ""
    return f"{number}. {place}{finding.message}{fix}"
