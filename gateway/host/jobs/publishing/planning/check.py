"""Runs CHECK_COMMAND on what is about to be published, and leaves the files as they were."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from backends.process.tasks import uninterrupted
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.memo import Memo
from gateway.host.workspace.changes.change import ABSENT, NESTED_REPOSITORY
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.workspace import Workspace
from gateway.text import code, one_line, visible_line

_MAX_COMMAND_CHARS = 200


@dataclass(frozen=True)
class CheckReport:
    text: str = ""  # Markdown; empty if there is no check
    failed: bool = False
    by_products: tuple[str, ...] = ()  # files that the check left, to be held back


_REPORT = Memo("check", CheckReport)
_BEFORE_CHECK = Memo("before-check", Checkpoint)  # there only while a check runs


async def check_result(context: JobContext) -> CheckReport:
    """Run the check. A later run of the turn gets the same report, unless the files changed."""
    spec = context.spec
    if not spec.check_command:
        return CheckReport()
    if before_kill := _BEFORE_CHECK.get(context, spec.turn_id):
        await _put_back(context, before_kill)
    start = await context.workspace.checkpoints.take()
    if stored := _REPORT.get(context, _key(context, start)):
        return stored

    context.progress.step("Running the check")
    workspace = context.workspace
    leftovers = await asyncio.to_thread(_files_that_no_turn_made, workspace, start)
    _BEFORE_CHECK.put(context, spec.turn_id, start)
    try:
        with context.progress.running("the check command", spec.check_command):
            problem = await workspace.commands.shell(spec.check_command, workspace.directory)
        rewritten = [path for path in leftovers if _modified_ns(workspace, path) != leftovers[path]]
    finally:
        unreverted = await uninterrupted(_put_back(context, start))
    by_products = tuple(sorted({*rewritten, *unreverted}))
    report = CheckReport(_describe(context, problem), problem is not None, by_products)
    _REPORT.put(context, _key(context, start), report)
    return report


async def note_passed(context: JobContext, since_ns: int) -> None:
    """Store a passed report, if the agent's turn ended with a check that passed.

    The check then need not run again before the push. `since_ns` is when the turn began.
    """
    workspace = context.workspace
    turn = workspace.undo_log.get(context.spec.turn_id)
    if not context.spec.check_command or not turn or not turn.changes or turn.unclear:
        return
    state = await workspace.checkpoints.take()
    leftovers = await asyncio.to_thread(_files_that_no_turn_made, workspace, state)
    written = {path for path, modified_ns in leftovers.items() if modified_ns >= since_ns}
    by_products = written - {change.path for change in turn.changes}
    report = CheckReport(_describe(context, None), by_products=tuple(sorted(by_products)))
    _REPORT.put(context, _key(context, state), report)


def _key(context: JobContext, state: Checkpoint) -> object:
    return context.spec.turn_id, context.spec.check_command, state.head, state.files


def _files_that_no_turn_made(workspace: Workspace, state: Checkpoint) -> dict[str, int]:
    """The untracked files that no turn created, each with its time of change.

    If the check writes to one of them, it is a leftover of an earlier check, and is not pushed.
    """
    turns = workspace.undo_log.turns()
    if not turns or any(turn.was_cut_short for turn in turns):
        return {}
    changes = [change for turn in turns for change in turn.changes or ()]
    made = {change.path for change in changes if change.before == ABSENT}
    untracked = [path for path, entry in state.committed.items() if entry == ABSENT]
    return {path: _modified_ns(workspace, path) for path in untracked if path not in made}


def _modified_ns(workspace: Workspace, path: str) -> int:
    try:
        return (workspace.root / path).lstat().st_mtime_ns
    except OSError:
        return 0


async def _put_back(context: JobContext, start: Checkpoint) -> tuple[str, ...]:
    """Revert what has changed since `start`. Return the files for which that cannot be done."""
    workspace = context.workspace
    changes = await workspace.checkpoints.since(start)
    revertible = [
        change
        for change in changes
        if change.saved or (change.before == ABSENT and change.after != NESTED_REPOSITORY)
    ]
    if revertible:
        await workspace.revert(revertible, patch_name=f"check-{context.spec.turn_id}")
    _BEFORE_CHECK.drop(context)
    return tuple(change.path for change in changes if change not in revertible)


def _describe(context: JobContext, problem: str | None) -> str:
    masked = context.masker.mask(context.spec.check_command)
    command = code(visible_line(one_line(masked, _MAX_COMMAND_CHARS)))
    if problem is None:
        return f"The check {command} passed."
    headline, _, output = problem.partition("\n")
    verdict = f"**The check failed:** {command} {headline}."
    return f"{verdict}\n{context.workspace.commands.quote(output)}" if output else verdict
