"""Tells a turn's changes from those of the other runs that worked in its checkout meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from gateway.host.workspace.changes.change import ABSENT, Change, combined
from gateway.host.workspace.changes.footprints import (
    NO_FILE,
    Footprint,
    Footprints,
    Stamp,
    stamp_of,
)


@dataclass(frozen=True)
class Attributed:
    own: list[Change]
    unclear: tuple[str, ...] = ()  # another run may have had a part in changing these


class _Whose(Enum):
    OURS = auto()
    THEIRS = auto()
    UNCLEAR = auto()


def attribute(
    changes: Sequence[Change], turn_id: str, start_ns: int, footprints: Footprints, root: Path
) -> Attributed:
    """Pick the turn's own out of `changes`, which are all since `start_ns`. This blocks."""
    runs = footprints.since(start_ns)
    ours = [run for run in runs if run.turn_id == turn_id]
    others = [run for run in runs if run.turn_id != turn_id]
    if not others:
        return Attributed(list(changes))

    overlap = _Overlap(ours, others, start_ns)
    verdicts = {change: overlap.whose(change, stamp_of(root / change.path)) for change in changes}
    return Attributed(
        own=[change for change in changes if verdicts[change] is _Whose.OURS],
        unclear=tuple(change.path for change in changes if verdicts[change] is _Whose.UNCLEAR),
    )


class _Overlap:
    """The runs of one turn, and the others that worked at some time since it began."""

    def __init__(self, ours: list[Footprint], others: list[Footprint], start_ns: int) -> None:
        self._ours = ours
        self._others = others
        self._start_ns = start_ns
        claimed: list[Change] = []
        for run in others:
            claimed = combined(claimed, run.changes or ())
        self._claimed = {change.path: change for change in claimed}

    def whose(self, change: Change, stamp: Stamp) -> _Whose:
        path = change.path
        we_may_have = any(self._may_have_written(run, path) for run in self._ours)

        # Each other run that has ended has recorded which changes are its own.
        claim = self._claimed.get(path)
        if claim and claim.after != change.before:  # else it was made before we began
            is_all_of_it = claim.before == change.before or not we_may_have
            return _Whose.THEIRS if claim.after == change.after and is_all_of_it else _Whose.UNCLEAR

        # Of the runs that are under way or were killed, we know only their tool calls.
        undecided = [run for run in self._others if self._is_undecided(run, path, stamp)]
        if not undecided:
            return _Whose.OURS
        if not any(self._has_edited(run, path) for run in undecided) and any(
            _is_only_writer(run, change, stamp) for run in self._ours
        ):
            return _Whose.OURS

        suspects = [run for run in undecided if self._may_have_written(run, path)]
        if not suspects:
            was_in_doubt = any(path in run.unclear for run in undecided)
            return _Whose.OURS if we_may_have and not was_in_doubt else _Whose.UNCLEAR
        if not we_may_have:
            return _Whose.THEIRS
        if not any(path in run.edits for run in self._ours) and any(
            _is_only_writer(run, change, stamp) for run in suspects
        ):
            return _Whose.THEIRS
        return _Whose.UNCLEAR

    def _is_undecided(self, run: Footprint, path: str, stamp: Stamp) -> bool:
        """Whether the run overlaps the file's last change, and has not said whose that is."""
        if stamp != NO_FILE and stamp.changed_ns < run.began_ns:
            return False
        return run.changes is None or path in run.unclear

    def _may_have_written(self, run: Footprint, path: str) -> bool:
        return self._has_edited(run, path) or run.commands_ended_ns > self._start_ns

    def _has_edited(self, run: Footprint, path: str) -> bool:
        return any(edit.ended_ns > self._start_ns for edit in run.edits.get(path, ()))


def _is_only_writer(run: Footprint, change: Change, stamp: Stamp) -> bool:
    """Whether the run's edit tools, and nothing else, have changed the file since it began."""
    edits = run.edits.get(change.path)
    if not edits:
        return False
    first = edits[0].before
    if first == NO_FILE:
        was_untouched = change.before == ABSENT
    else:
        was_untouched = first.changed_ns <= run.began_ns
    found_next = [*(edit.before for edit in edits[1:]), stamp]
    return was_untouched and [edit.after for edit in edits] == found_next
