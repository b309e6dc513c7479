"""Looks at what a turn has done to its directory, and holds it to the contract."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from backends.text import clip, paragraphs
from gateway.host.workspace.changes.attribution import Attributed
from gateway.host.workspace.changes.change import ABSENT, Change
from gateway.host.workspace.changes.diffstat import (
    changed_paths,
    diffstat,
    list_paths,
    patch_remark,
    unclear_remark,
)
from gateway.host.workspace.changes.footprints import Tracker
from gateway.host.workspace.changes.undo_log import TurnChanges
from gateway.host.workspace.contracts.made_by_check import MadeByCheck
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.workspace import Workspace
from gateway.model.runner import RepairTicket, ToolRecord
from gateway.text import fenced, printable_path

# How much of a failed check's output is shown.
_CHECK_CHARS_FOR_AGENT = 5_000
_CHECK_CHARS_FOR_PEOPLE = 1_500


@dataclass(frozen=True)
class ChangeReport:
    """What the reply says about a turn's changes."""

    unresolved: list[str] = field(default_factory=list)  # Markdown, a paragraph each
    diffstat: str = ""
    changed: tuple[str, ...] = ()


class Enforcer:
    """Follows the changes of one turn.

    Call `begin` before the agent can write, `inspect` after each of its answers, and in the end
    `revert_breaches` and `finish`; `close` it in any case. Outside git there are no changes to
    see, and only the check command is left.
    """

    def __init__(
        self,
        workspace: Workspace,
        check_command: str,
        reporter: Reporter,
        *,
        for_chat: bool = False,
    ) -> None:
        self._workspace = workspace
        self._contract = workspace.contract
        self._check_command = check_command
        self._reporter = reporter
        self._for_chat = for_chat
        self._turn: TurnChanges | None = None  # None outside git
        self._tracker: Tracker | None = None
        self._last_look: Attributed | None = None
        self._by_products: set[Change] = set()  # of the check command
        self._failed_check: RepairTicket | None = None

    async def begin(self, turn_id: str, author: str) -> None:
        """Record how the directory looks before the agent works."""
        if self._workspace.repo:
            self._tracker = self._workspace.track(turn_id)
            self._turn = await _open_record(
                self._workspace, turn_id, author, self._reporter, self._for_chat
            )

    def note_tool_call(self, record: ToolRecord) -> None:
        if self._tracker:
            self._tracker.note(record)

    def close(self) -> None:
        if self._tracker:
            self._tracker.close()
            self._tracker = None

    async def inspect(self) -> list[RepairTicket]:
        """Run the check command, and return all that the agent should repair."""
        changes = await self._changes()
        tickets = self._contract.glob_tickets(changes) + await self._size_tickets(changes)
        await self._run_check(changes)
        if self._failed_check:
            tickets.append(self._failed_check)
        return tickets

    def expect_changes(self) -> None:
        """Something is about to write to the directory, so our last look no longer holds."""
        self._last_look = None

    async def revert_breaches(self) -> list[str]:
        """Revert what still breaks the globs. Return paragraphs that tell people of it."""
        if not self._turn:
            return []
        breaches = self._contract.breaches(await self._changes())
        saved = [change for change in breaches if change.saved]
        unsaved = [change for change in breaches if not change.saved]
        remarks = []
        if saved:
            remarks.append(await self._revert(saved, self._turn))
        if unsaved:
            remarks.append(
                "Changed against the file contract, and there is no copy to put back: "
                f"{self._list(unsaved)}. Restore them by hand."
            )
        unclear = [path for path in (await self._look()).unclear if self._contract.objection(path)]
        if unclear:
            remarks.append(
                "Changed against the file contract, but perhaps by another turn, and so not "
                f"reverted: {list_paths([self._contract.local_path(path) for path in unclear])}."
            )
        return remarks

    async def check_again(self) -> None:
        """Run the check command after a revert, which may have changed its result."""
        if self._check_command:
            await self._run_check(await self._changes())

    async def finish(self) -> ChangeReport:
        """Store the turn's changes for `!undo`, and report them with what is still wrong."""
        changes = await self._changes()
        unresolved = [ticket.message for ticket in await self._size_tickets(changes)]
        if self._failed_check:
            unresolved.append(_describe_failed_check(self._failed_check))
        if not self._turn:
            return ChangeReport(unresolved)
        unclear = (await self._look()).unclear
        if self._tracker:
            self._tracker.conclude([*changes, *self._by_products], unclear)
        if not changes and not unclear:
            self._workspace.undo_log.drop(self._turn.turn_id)
            return ChangeReport(unresolved)
        self._workspace.undo_log.put(replace(self._turn, changes=changes, unclear=unclear))
        summary = await diffstat(self._workspace.checkpoints, changes)
        summary = paragraphs(unclear_remark(unclear), summary)
        return ChangeReport(unresolved, summary, changed_paths(changes))

    def finish_without_looking(self) -> None:
        """In place of all after `begin`, for a turn whose agent had no chance to write."""
        if self._tracker:
            self._tracker.conclude([])
        if self._turn:
            self._workspace.undo_log.drop(self._turn.turn_id)

    async def _look(self) -> Attributed:
        if not self._turn:
            return Attributed([])
        if self._last_look is None:
            self._last_look = await self._workspace.changes_since(self._turn)
        return self._last_look

    async def _changes(self) -> list[Change]:
        return [change for change in (await self._look()).own if change not in self._by_products]

    async def _size_tickets(self, changes: Sequence[Change]) -> list[RepairTicket]:
        patch = b""
        if changes and self._contract.constraints.max_diff_bytes is not None:
            patch = await self._workspace.checkpoints.diff(changes, "--patch", "--binary")
        return self._contract.size_tickets(files=len(changes), diff_bytes=len(patch))

    async def _run_check(self, changes: Sequence[Change]) -> None:
        self._failed_check = None
        # A turn that changed nothing is not blamed for a check that fails anyway.
        unclear = (await self._look()).unclear
        changed_nothing = self._turn is not None and not changes and not unclear
        if not self._check_command or changed_nothing:
            return

        self._reporter.step("Running the check")
        self.expect_changes()
        commands = self._workspace.commands
        with self._reporter.running("the check command", self._check_command):
            problem = await commands.shell(self._check_command, self._workspace.directory)
        if problem:
            problem = clip(commands.masker.mask(problem), _CHECK_CHARS_FOR_AGENT)
            self._failed_check = RepairTicket(
                issue_id="check",
                kind="check_failed",
                message=f"The check `{printable_path(self._check_command)}` {problem}",
            )

        changed_by_agent = {change.path for change in changes}
        after_check = await self._changes()
        if by_check := [change for change in after_check if change.path not in changed_by_agent]:
            await asyncio.to_thread(self._note_by_products, by_check)

    def _note_by_products(self, by_check: Sequence[Change]) -> None:
        workspace = self._workspace
        made_by_check = MadeByCheck(workspace.layout.runs_in(workspace.root), workspace.root)
        made_by_check.add([change.path for change in by_check if change.before == ABSENT])
        made = made_by_check.paths()
        self._by_products.update(change for change in by_check if self._is_by_product(change, made))

    def _is_by_product(self, change: Change, made_by_check: Collection[str]) -> bool:
        """Whether the check has only written a cache or a report, which is not the agent's."""
        if change.before == ABSENT:
            return True
        assert self._turn
        start = self._turn.start
        is_untracked = change.path in start.files and not start.committed.get(change.path)
        if not is_untracked or change.path in self._changed_by_earlier_turns:
            return False
        # The check runs the agent's code, which must not get at a person's file in this way.
        return change.path in made_by_check or not self._contract.objection(change.path)

    @cached_property
    def _changed_by_earlier_turns(self) -> set[str]:
        turns = self._workspace.undo_log.turns()
        return {change.path for turn in turns for change in turn.changes or ()}

    async def _revert(self, breaches: Sequence[Change], turn: TurnChanges) -> str:
        self.expect_changes()
        self._workspace.undo_log.put(replace(turn, reverting=tuple(breaches)))
        patch = await self._workspace.revert(breaches, patch_name=turn.turn_id)
        remark = (
            "Reverted, because the file contract does not allow changing them: "
            f"{self._list(breaches)}. {patch_remark(patch, for_chat=self._for_chat)}"
        )
        if await self._workspace.checkpoints.head() != turn.start.head:
            remark += " The agent's commits may still hold it; `!pr` does not push those."
        return remark

    def _list(self, changes: Sequence[Change]) -> str:
        return list_paths([self._contract.local_path(change.path) for change in changes])


async def _open_record(
    workspace: Workspace, turn_id: str, author: str, reporter: Reporter, for_chat: bool
) -> TurnChanges:
    """Put the turn into the undo log as unfinished, with the checkpoint to compare against.

    If an earlier run of the turn was cut short, that run's checkpoint is kept. If it ended in
    order, it recorded its changes, so a new checkpoint is taken, which leaves out what others have
    done since.
    """
    earlier = workspace.undo_log.get(turn_id)
    if earlier and earlier.was_cut_short:
        turn = replace(earlier, changes=None, shown_to="", reverting=())
        if await workspace.have_others_worked_since(turn):
            # Decide now whose changes those are, or the agent's next ones would be unclear too.
            so_far = await workspace.changes_since(turn)
            turn = await _begin_anew(workspace, turn_id, author, so_far)
    else:
        await _finish_revert(workspace, reporter, for_chat)
        if breaches := await workspace.unchecked_breaches():
            reporter.notice(
                "An earlier turn was cut short before its check, and since it began these "
                f"have changed against the file contract: {list_paths(breaches)}. They were not "
                "reverted, since a person may have edited them. `!undo` goes back turn by turn."
            )
        so_far = Attributed(earlier.changes or [], earlier.unclear) if earlier else Attributed([])
        turn = await _begin_anew(workspace, turn_id, author, so_far)
    workspace.undo_log.put(turn)
    return turn


async def _begin_anew(
    workspace: Workspace, turn_id: str, author: str, so_far: Attributed
) -> TurnChanges:
    """A record that starts now, and carries what the turn's earlier runs have changed."""
    forbidden = workspace.contract.constraints.forbidden_globs
    head_start = workspace.head_start
    if head_start and head_start.watched == forbidden:
        start = head_start.checkpoint
    else:
        start = await workspace.checkpoints.take(workspace.contract.watch(forbidden))
    return TurnChanges(
        turn_id, start, forbidden, carried=tuple(so_far.own), author=author, unclear=so_far.unclear
    )


async def _finish_revert(workspace: Workspace, reporter: Reporter, for_chat: bool) -> None:
    """Finish an earlier turn's revert that a kill or a full disk stopped. Later edits are kept."""
    turn = workspace.undo_log.latest() if workspace.contract.has_globs else None
    if not turn or not turn.reverting:
        return
    now = await workspace.checkpoints.read([change.path for change in turn.reverting])
    if left := [change for change in turn.reverting if now[change.path] == change.after]:
        patch = await workspace.revert(left, patch_name=turn.turn_id)
        reporter.notice(
            "An earlier turn was cut short while its breaches of the file contract were reverted. "
            f"Now reverted: {list_paths([change.path for change in left])}. "
            f"{patch_remark(patch, for_chat=for_chat)}"
        )
    workspace.undo_log.put(replace(turn, reverting=()))


def _describe_failed_check(ticket: RepairTicket) -> str:
    headline, _, output = ticket.message.partition("\n")
    if not output:
        return headline
    return f"{headline}\n{fenced(clip(output, _CHECK_CHARS_FOR_PEOPLE))}"
