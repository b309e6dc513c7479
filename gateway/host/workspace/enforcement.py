"""Looks at what a turn has done to its directory, and holds it to the contract."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from backends.text import clip
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.checkpoints import ABSENT, Change
from gateway.host.workspace.diffstat import diffstat, names
from gateway.host.workspace.undo_log import TurnChanges
from gateway.model.runner import RepairTicket
from gateway.text import fenced, printable_path


@dataclass(frozen=True)
class ChangeReport:
    unresolved: list[str] = field(default_factory=list)  # Markdown, a paragraph each
    diffstat: str = ""
    changed: tuple[str, ...] = ()


class Enforcer:
    """Outside git there are no changes to see, and only the check command is left."""

    def __init__(self, run: JobContext) -> None:
        self._run, self._spec, self._contract = run, run.spec, run.contract
        self._turn: TurnChanges | None = None
        self._current: list[Change] | None = None  # the last look, while nothing has run since
        self._by_products: set[Change] = set()
        self._failed_check: RepairTicket | None = None

    async def begin(self) -> None:
        """A resumed turn counts from its first attempt."""
        if not self._run.repo:
            return
        if not (turn := self._run.journal.get(self._spec.turn_id)):
            if breaches := await self._run.unchecked_breaches():
                self._run.board.notice(
                    "An earlier turn was cut short before its check, and since it began these "
                    f"have changed against the file contract: {names(breaches)}. They were not "
                    "reverted, since a person may have edited them. `!undo` goes back turn by turn."
                )
            globs = self._spec.constraints.forbidden_globs
            start = await self._run.checkpoints.take(self._contract.watch(globs))
            turn = TurnChanges(self._spec.turn_id, start, globs)
        self._turn = replace(turn, changes=None, shown_to="")
        self._run.journal.put(self._turn)

    async def tickets(self) -> list[RepairTicket]:
        """What is wrong after the agent's latest round."""
        changes = await self._changes()
        tickets = self._contract.glob_tickets(changes) + await self._size_tickets(changes)
        await self._check(changes)
        return [*tickets, *filter(None, [self._failed_check])]

    def agent_runs(self) -> None:
        self._current = None

    async def enforce(self) -> list[str]:
        """Revert what still breaks the globs, and say so."""
        breaches = [c for c in await self._changes() if self._contract.objection(c.path)]
        said = []
        if saved := [change for change in breaches if change.saved]:
            patch = await self._run.journal.revert(saved, self._spec.turn_id)
            self._current = None
            said.append(
                f"Reverted, because the file contract does not allow changing them: "
                f"{self._names(saved)}. What was reverted is saved in `{patch}`."
            )
            assert self._turn
            if await self._run.checkpoints.head() != self._turn.start.head:
                said[-1] += " The agent's commits may still hold it; `!pr` does not push those."
        if stuck := [change for change in breaches if not change.saved]:
            said.append(
                "Changed against the file contract, and there is no copy to put back: "
                f"{self._names(stuck)}. Restore them by hand."
            )
        return said

    async def recheck(self) -> None:
        """A revert may have broken, or mended, what the check saw."""
        if self._spec.check_command:
            await self._check(await self._changes())

    async def end(self) -> ChangeReport:
        changes = await self._changes()
        unresolved = [ticket.message for ticket in await self._size_tickets(changes)]
        if self._failed_check:
            headline, _, output = self._failed_check.message.partition("\n")
            unresolved.append(f"{headline}\n{fenced(clip(output, 1_500))}" if output else headline)
        if not self._turn:
            return ChangeReport(unresolved)
        if not changes:
            self._run.journal.drop(self._spec.turn_id)
            return ChangeReport(unresolved)
        self._run.journal.put(replace(self._turn, changes=changes))
        changed = tuple(printable_path(change.path) for change in changes)
        return ChangeReport(unresolved, await diffstat(self._run.checkpoints, changes), changed)

    async def _changes(self) -> list[Change]:
        if (turn := self._turn) and self._current is None:
            self._current = await self._run.changes_since(turn)
        return [change for change in self._current or () if change not in self._by_products]

    async def _size_tickets(self, changes: Sequence[Change]) -> list[RepairTicket]:
        limited = changes and self._spec.constraints.max_diff_bytes is not None
        patch = await self._run.checkpoints.diff(changes, "--patch", "--binary") if limited else b""
        return self._contract.size_tickets(len(changes), len(patch))

    async def _check(self, changes: Sequence[Change]) -> None:
        """A turn that changed nothing is not blamed for a check that fails anyway."""
        self._failed_check, command = None, self._spec.check_command
        if not command or (self._turn and not changes):
            return
        self._run.board.step("Running the check")
        self._current = None
        if problem := await self._run.commands.shell(command, self._run.directory):
            problem = clip(self._run.masker.mask(problem), 5_000)
            message = f"The check `{printable_path(command)}` {problem}"
            self._failed_check = RepairTicket(
                issue_id="check", kind="check_failed", message=message
            )
        # Caches and reports that the check leaves behind are not the agent's doing.
        agents = {change.path for change in changes}
        self._by_products |= {
            c for c in await self._changes() if c.before == ABSENT and c.path not in agents
        }

    def _names(self, changes: Sequence[Change]) -> str:
        return names([self._contract.local(change.path) for change in changes])
