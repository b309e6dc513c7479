"""The commands that look at a conversation's work: diff, undo, review and hand-off."""

from __future__ import annotations

import asyncio
import shlex
from dataclasses import replace

from backends.text import clip
from backends.types import Access, LocalProgram
from gateway.api.coding import TaskInput
from gateway.host.agent import prompt_text
from gateway.host.agent.driver import AgentDriver
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.checkpoints import Change, Checkpoint
from gateway.host.workspace.diffstat import diffstat, names
from gateway.host.workspace.worktrees import default_branch
from gateway.model.chat import MAX_FILE_BYTES
from gateway.model.runner import File, Outcome, RepairTicket
from gateway.text import fenced, printable_path

MAX_INLINE_DIFF = 1_800
MAX_REVIEWED_DIFF = 200_000


async def pending_changes(run: JobContext) -> list[Change]:
    """A worktree's work since it left the default branch; elsewhere, what is not committed."""
    base = await run.checkpoints.head()
    if run.worktree:
        default = await default_branch(run.worktree.main)
        base = await run.worktree.repo.query("merge-base", "HEAD", *default.refs) or base
    return await run.checkpoints.since(Checkpoint(base))


async def diff(run: JobContext) -> Outcome:
    async with run.board.stop.scope():
        if not (changes := await pending_changes(run)):
            return Outcome(text="There are no changes.")
        stat = await diffstat(run.checkpoints, changes)
        patch = await run.checkpoints.diff(changes, "--patch")
    if len(patch) > MAX_FILE_BYTES:
        size = f"The patch is larger than {MAX_FILE_BYTES >> 20} MB. See it in `{run.directory}`."
        return Outcome(text=f"{stat}\n\n{size}")
    if len(patch) <= MAX_INLINE_DIFF:
        inline = fenced(patch.decode(errors="replace"), "diff") if patch else ""
        return Outcome(text=f"{inline}\n\n{stat}".strip())
    masked = await asyncio.to_thread(run.masker.mask, patch.decode(errors="surrogateescape"))
    file = File("changes.diff", masked.encode(errors="surrogateescape"), "text/x-diff")
    return Outcome(text=stat, files=(file,))


async def undo(run: JobContext) -> Outcome:
    """Not stoppable: half an undo would be worse than either whole."""
    journal, turn_id = run.journal, run.spec.turn_id
    if journal.has_undone(turn_id):  # this very request, repeated after a restart
        return Outcome(text=f"The last turn is undone. Its patch is in `{journal.patches}`.")
    while (turn := journal.latest()) and turn.changes is None:
        if changes := await run.changes_since(turn):
            journal.put(replace(turn, changes=changes, shown_to=turn_id))
        else:
            journal.drop(turn.turn_id)
    if not turn or not turn.changes:
        return Outcome(text="There is nothing to undo: no recent turn here changed a file.")
    if turn.shown_to == turn_id:
        return Outcome(
            text="Nothing is undone yet. The last turn was cut short, so its changes cannot be "
            "told from later edits. Send `!undo` again to revert all of this; a patch is saved."
            f"\n\n{await diffstat(run.checkpoints, turn.changes)}"
        )
    saved = [change for change in turn.changes if change.saved]
    now = await run.checkpoints.read([change.path for change in saved])
    edited = [c.path for c in saved if now[c.path] not in (c.before, c.after)]
    if edited := edited + await asyncio.to_thread(run.checkpoints.in_the_way, saved):
        raise HostError(
            f"Nothing was undone, because it would destroy later edits to {names(edited)}. "
            "Ask the agent to revert its part, or do it by hand."
        )
    patch = await journal.revert(saved, f"undo-{turn.turn_id}")
    journal.mark_undone(turn.turn_id, turn_id)
    parts = [f"Undid the last turn that changed files. What was reverted is saved in `{patch}`."]
    if await run.checkpoints.head() != turn.start.head:
        parts.append("Commits made since then stay; the revert is not committed.")
    if unsaved := [change.path for change in turn.changes if not change.saved]:
        parts.append(f"There is no copy to put back of {names(unsaved)}.")
    parts.append(
        await diffstat(run.checkpoints, [Change(c.path, c.after, c.before) for c in saved])
    )
    return Outcome(
        text="\n\n".join(parts).strip(), changed=tuple(printable_path(c.path) for c in saved)
    )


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


async def hand_off(run: JobContext) -> Outcome:
    name = run.spec.backend
    session = next((s for s in run.spec.sessions if s.backend == name), None)
    adapter = (await run.agents.get(name)).adapter
    if not session:
        raise HostError(f"There is no {name} session to hand off yet. Send a message first.")
    if not (argv := isinstance(adapter, LocalProgram) and adapter.resume_command(session.id)):
        raise HostError(f"{name} has no terminal program. The files are in `{run.directory}`.")
    await run.agents.release(name, session.id)
    command = f"cd {shlex.quote(str(run.directory))} && {shlex.join(argv)}"
    where = run.spec.host or "the machine that runs the agents"
    return Outcome(
        text=f"Continue in a terminal on {where}:\n{fenced(command, 'sh')}", backend=name
    )


def _listed(number: int, ticket: RepairTicket) -> str:
    place = f"`{prompt_text.ticket_place(ticket)}`: " if ticket.file else ""
    return f"{number}. {place}{ticket.message}" + (f" Fix: {ticket.hint}" if ticket.hint else "")
