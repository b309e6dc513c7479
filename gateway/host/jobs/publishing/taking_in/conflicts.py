"""Hands a merge's conflicts to the agent, as repair tickets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from backends.types import BackendError
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.prompt import answer
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.contracts.contract import MAX_FILE_TICKETS
from gateway.host.workspace.git.repo import Repo
from gateway.interrupt import Interrupted
from gateway.model.runner import Job, Outcome, RepairTicket
from gateway.text import printable_path

# The labels on the conflict markers.
OURS = "this conversation"
THEIRS = "incoming"

_MARKER = f"^(<{{7,}} {OURS}|>{{7,}} {THEIRS})"
_REQUEST = (
    "Resolve the conflicts of a merge with {what}. Only edit the files: do not run git. "
    "Keep what both sides meant to do."
)
_MARKED = "Both sides changed the same lines. They stand between conflict markers."
_UNMARKED = "One side deleted or moved this file, and the other changed or moved it."


async def marked_files(repo: Repo, paths: Sequence[str]) -> list[str]:
    """Those of the files that have our conflict markers in them."""
    if not paths:
        return []
    options = ("--untracked", "--no-exclude-standard", "--no-color", "-l", "-z", "-E")
    completed = await repo.run("grep", *options, "-e", _MARKER, "--", *paths)
    if completed.returncode not in (0, 1):
        raise HostError("Nothing was pushed: git could not search the files for conflict markers.")
    return [path for path in os.fsdecode(completed.stdout).split("\0") if path]


async def ask_to_resolve(
    branch: ForgeBranch, conflicts: Sequence[str], what: str, *, only_marked: bool = False
) -> list[str]:
    """Have the agent resolve the conflicts, and return the files that are still in conflict.

    `what` says what is being merged. Raises `Interrupted` on a stop.
    """
    context = branch.context
    repo = branch.checkout.repo
    marked = await marked_files(repo, conflicts)
    left = marked if only_marked else list(conflicts)
    operators_contract = replace(context.workspace.contract, scope=())
    if barred := [path for path in left if operators_contract.objection(path)]:
        raise HostError(
            f"Nothing was pushed: {list_paths(barred)} conflict with {what}, and the file "
            "contract does not let the agent change them. A person has to resolve that."
        )

    rounds_left = context.settings.repair_rounds + 1
    while left and rounds_left:
        asked = left[:MAX_FILE_TICKETS]
        tickets = [_ticket(context, n, path, path in marked) for n, path in enumerate(asked, 1)]
        context.progress.step("Resolving conflicts")
        outcome = await _ask_agent(context, what, tickets)
        if outcome.stopped:
            raise Interrupted
        marked = await marked_files(repo, conflicts)
        if outcome.is_error and (marked or not outcome.changed):
            context.progress.notice(outcome.text)
            break
        left = [path for path in left if path in marked or path not in asked]
        if set(asked) & set(left):
            rounds_left -= 1
    return left


def merge_turn_id(turn_id: str) -> str:
    """The id under which the agent resolves conflicts, apart from the turn's own changes."""
    return f"{turn_id}-merge"


def _ticket(context: JobContext, number: int, path: str, is_marked: bool) -> RepairTicket:
    return RepairTicket(
        issue_id=f"conflict-{number}",
        kind="conflict",
        message=_MARKED if is_marked else _UNMARKED,
        file=printable_path(context.workspace.contract.local_path(path)),
        hint="Remove the markers." if is_marked else "Keep it, or delete it if it should go.",
    )


async def _ask_agent(context: JobContext, what: str, tickets: Sequence[RepairTicket]) -> Outcome:
    """One round of resolving. Only the operator's globs limit it, and no check runs yet."""
    spec = context.spec
    spec = replace(
        spec,
        turn_id=merge_turn_id(spec.turn_id),
        job=Job.PROMPT,
        text=_REQUEST.format(what=what),
        tickets=tuple(tickets),
        files=(),
        interrupted=None,
        constraints=replace(spec.constraints, max_changed_files=None, max_diff_bytes=None),
        scope=(),
        check_command="",
    )
    contract = replace(context.workspace.contract, constraints=spec.constraints, scope=())
    workspace = replace(context.workspace, contract=contract)
    try:
        outcome = await answer(replace(context, spec=spec, workspace=workspace))
    except BackendError as error:
        return Outcome(text=str(error), is_error=True)
    finally:
        workspace.undo_log.drop(spec.turn_id)  # `!undo` must not bring the markers back
    await context.progress.regain_slot()
    return outcome
