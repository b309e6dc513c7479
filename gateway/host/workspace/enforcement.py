"""Looks at what a turn has done to its directory, and holds it to the contract."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from backends.text import clip
from gateway.host.workspace.changes import ABSENT, Change
from gateway.host.workspace.diffstat import changed_paths, diffstat, list_paths
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.undo_log import TurnChanges
from gateway.host.workspace.workspace import Workspace
from gateway.model.runner import RepairTicket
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

    Call `begin` before the agent works, `inspect` after each of its answers, and in the end
    `revert_breaches` and `finish`. Outside git there are no changes to see, and only the check
    command is left.
    """

    def __init__(
        self, workspace: Workspace, turn: TurnChanges | None, check_command: str, reporter: Reporter
    ) -> None:
        self._workspace = workspace
        self._contract = workspace.contract
        self._turn = turn  # None outside git
        self._check_command = check_command
        self._reporter = reporter
        self._cached_changes: list[Change] | None = None
        self._by_products: set[Change] = set()  # of the check command
        self._failed_check: RepairTicket | None = None

    @classmethod
    async def begin(
        cls, workspace: Workspace, turn_id: str, check_command: str, reporter: Reporter
    ) -> Self:
        """Record how the directory looks before the agent works."""
        turn = await _open_record(workspace, turn_id, reporter) if workspace.repo else None
        return cls(workspace, turn, check_command, reporter)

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
        self._cached_changes = None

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
        return remarks

    async def check_again(self) -> None:
        """A revert may have broken, or mended, what the check command saw."""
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
        if not changes:
            self._workspace.undo_log.drop(self._turn.turn_id)
            return ChangeReport(unresolved)
        self._workspace.undo_log.put(replace(self._turn, changes=changes))
        summary = await diffstat(self._workspace.checkpoints, changes)
        return ChangeReport(unresolved, summary, changed_paths(changes))

    async def _changes(self) -> list[Change]:
        if not self._turn:
            return []
        if self._cached_changes is None:
            self._cached_changes = await self._workspace.changes_since(self._turn)
        return [change for change in self._cached_changes if change not in self._by_products]

    async def _size_tickets(self, changes: Sequence[Change]) -> list[RepairTicket]:
        patch = b""
        if changes and self._contract.constraints.max_diff_bytes is not None:
            patch = await self._workspace.checkpoints.diff(changes, "--patch", "--binary")
        return self._contract.size_tickets(files=len(changes), diff_bytes=len(patch))

    async def _run_check(self, changes: Sequence[Change]) -> None:
        self._failed_check = None
        # A turn that changed nothing is not blamed for a check that fails anyway.
        changed_nothing = self._turn is not None and not changes
        if not self._check_command or changed_nothing:
            return

        self._reporter.step("Running the check")
        self.expect_changes()
        commands = self._workspace.commands
        if problem := await commands.shell(self._check_command, self._workspace.directory):
            problem = clip(commands.masker.mask(problem), _CHECK_CHARS_FOR_AGENT)
            self._failed_check = RepairTicket(
                issue_id="check",
                kind="check_failed",
                message=f"The check `{printable_path(self._check_command)}` {problem}",
            )

        # Caches and reports that the check leaves behind are not the agent's doing.
        changed_by_agent = {change.path for change in changes}
        for change in await self._changes():
            if change.before == ABSENT and change.path not in changed_by_agent:
                self._by_products.add(change)

    async def _revert(self, breaches: Sequence[Change], turn: TurnChanges) -> str:
        self.expect_changes()
        patch = await self._workspace.revert(breaches, patch_name=turn.turn_id)
        remark = (
            "Reverted, because the file contract does not allow changing them: "
            f"{self._list(breaches)}. What was reverted is saved in `{patch}`."
        )
        if await self._workspace.checkpoints.head() != turn.start.head:
            remark += " The agent's commits may still hold it; `!pr` does not push those."
        return remark

    def _list(self, changes: Sequence[Change]) -> str:
        return list_paths([self._contract.local_path(change.path) for change in changes])


async def _open_record(workspace: Workspace, turn_id: str, reporter: Reporter) -> TurnChanges:
    """Put the turn into the undo log as unfinished.

    After a run that was cut short, it counts from that run's start. A run that ended in order
    recorded its changes, so what others have done in the directory since can be left out.
    """
    earlier = workspace.undo_log.get(turn_id)
    if earlier and earlier.was_cut_short:
        turn = replace(earlier, changes=None, shown_to="")
    else:
        if breaches := await workspace.unchecked_breaches():
            reporter.notice(
                "An earlier turn was cut short before its check, and since it began these "
                f"have changed against the file contract: {list_paths(breaches)}. They were not "
                "reverted, since a person may have edited them. `!undo` goes back turn by turn."
            )
        forbidden = workspace.contract.constraints.forbidden_globs
        start = await workspace.checkpoints.take(workspace.contract.watch(forbidden))
        carried = tuple(earlier.changes) if earlier and earlier.changes else ()
        turn = TurnChanges(turn_id, start, watched=forbidden, carried=carried)
    workspace.undo_log.put(turn)
    return turn


def _describe_failed_check(ticket: RepairTicket) -> str:
    headline, _, output = ticket.message.partition("\n")
    if not output:
        return headline
    return f"{headline}\n{fenced(clip(output, _CHECK_CHARS_FOR_PEOPLE))}"
