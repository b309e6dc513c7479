"""What each turn of a conversation changed, kept on disk so that it outlives a restart."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from backends.files import write_atomically
from gateway.host.workspace.changes.change import Change, object_of
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.storage import writing


@dataclass(frozen=True)
class TurnChanges:
    """One record of the undo log. Its field names are a stored format."""

    turn_id: str  # stored as the name of the file
    start: Checkpoint
    watched: tuple[str, ...]  # `start` also holds the git-ignored files that match these globs
    changes: list[Change] | None = None  # None until the turn has ended
    shown_to: str = ""  # if it was cut short: the `!undo` that asked to confirm these `changes`
    carried: tuple[Change, ...] = ()  # what its earlier runs changed, before `start`
    author: str = ""
    unclear: tuple[str, ...] = ()  # files that it or another run may have changed
    reverting: tuple[Change, ...] = ()  # breaches of the contract, while they are being reverted

    @property
    def was_cut_short(self) -> bool:
        """Whether the turn never came to check and record its own changes."""
        return self.changes is None or bool(self.shown_to)


@dataclass(frozen=True)
class LastWork:
    """How things stood when the agent last answered. Its field names are a stored format."""

    head: str  # empty if it is not known
    ended_ns: int
    first_began_ns: int  # when the conversation's first turn in this checkout began


# The `json` module does the reading and writing, since pydantic's own JSON cannot carry a file
# name that is not valid UTF-8.
_RECORD = TypeAdapter(TurnChanges)
_LAST_WORK = TypeAdapter(LastWork)


class UndoLog:
    """A folder with a file for each turn. Their modification times give the order.

    The record is `TURN.json`, and `UNDO+TURN.undone` once the turn UNDO has reverted it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Not in the folder, which exists only if a turn that could write has worked here.
        self._last_work_path = folder.with_name(f"last-of-{folder.name}")

    def get(self, turn_id: str) -> TurnChanges | None:
        return _read(self._record_path(turn_id), turn_id)

    def put(self, turn: TurnChanges) -> None:
        """Store the record, and make it the latest."""
        stored = _RECORD.dump_python(turn, exclude={"turn_id"})
        with writing("the undo log"):
            _write(self._record_path(turn.turn_id), stored)
        self.make_latest(turn.turn_id)

    def make_latest(self, turn_id: str) -> None:
        """Make this the turn that `!undo` takes next. It works on a full disk too."""
        # The file system's own clock is too coarse to order two quick turns.
        now = time.time_ns()
        os.utime(self._record_path(turn_id), ns=(now, now))

    def latest(self) -> TurnChanges | None:
        for path in sorted(self._folder.glob("*.json"), key=_modified_ns, reverse=True):
            if turn := self.get(path.stem):
                return turn
        return None

    def turns(self) -> list[TurnChanges]:
        """The turns that have not been undone, in the order in which they began."""
        turns = filter(None, (self.get(path.stem) for path in self._folder.glob("*.json")))
        return sorted(turns, key=lambda turn: turn.start.taken_ns)

    def object_ids(self) -> set[str]:
        """The commits and the contents of files that any of its turns needs."""
        ids = set()
        for turn in self.turns():
            entries = list(turn.start.files.values())
            for change in (*turn.carried, *(turn.changes or ())):
                entries += [change.before, change.after]
            ids.update([turn.start.head, *map(object_of, entries)])
        return ids - {""}

    def drop(self, turn_id: str) -> None:
        self._record_path(turn_id).unlink(missing_ok=True)

    def mark_undone(self, turn_id: str, *, by_turn: str) -> None:
        """Take a turn out of the log, and in the same step note which `!undo` undid it."""
        self.make_latest(turn_id)
        self._record_path(turn_id).replace(self._folder / f"{by_turn}+{turn_id}.undone")

    def has_undone(self, by_turn: str) -> bool:
        """Whether this `!undo` has done its work already."""
        # The first release did not put the undone turn into the name.
        return any(path.stem.partition("+")[0] == by_turn for path in self._undone_paths())

    def undone(self, turn_id: str) -> TurnChanges | None:
        """The turn's record, if it was undone."""
        for path in self._undone_paths():
            if _undone_turn(path) == turn_id:
                return _read(path, turn_id)
        return None

    def undone_since_last_work(self) -> list[TurnChanges]:
        """The turns undone since the agent last answered, in the order of their undoing."""
        last = self.last_work()
        since_ns = last.ended_ns if last else 0
        paths = [path for path in self._undone_paths() if _modified_ns(path) > since_ns]
        paths.sort(key=_modified_ns)
        turns = [_read(path, _undone_turn(path)) for path in paths if _undone_turn(path)]
        return [turn for turn in turns if turn and turn.changes]

    def last_work(self) -> LastWork | None:
        try:
            return _LAST_WORK.validate_json(self._last_work_path.read_bytes())
        except (OSError, ValueError):
            return None

    def note_work(self, head: str, began_ns: int) -> None:
        """Record that the agent has answered, and so knows the checkout as it is now."""
        last = self.last_work()
        work = LastWork(head, time.time_ns(), last.first_began_ns if last else began_ns)
        with writing("the undo log"):
            _write(self._last_work_path, _LAST_WORK.dump_python(work))

    def _record_path(self, turn_id: str) -> Path:
        return self._folder / f"{turn_id}.json"

    def _undone_paths(self) -> list[Path]:
        return list(self._folder.glob("*.undone"))


def _read(path: Path, turn_id: str) -> TurnChanges | None:
    try:
        stored = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
        return None
    return _RECORD.validate_python({**stored, "turn_id": turn_id})


def _write(path: Path, stored: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(stored).encode(), sync=False)


def _undone_turn(path: Path) -> str:
    return path.stem.partition("+")[2]


def _modified_ns(path: Path) -> int:
    return path.stat().st_mtime_ns
