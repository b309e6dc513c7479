"""What each turn of a conversation changed, kept on disk so that it outlives a restart."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from backends.files import write_atomically
from gateway.host.workspace.changes import Change, object_of
from gateway.host.workspace.checkpoints import Checkpoint
from gateway.host.workspace.storage import writing


@dataclass(frozen=True)
class TurnChanges:
    """One record of the undo log. Its field names are a stored format."""

    turn_id: str  # stored as the name of the file
    start: Checkpoint
    watched: tuple[str, ...]  # the globs under which `start` holds git-ignored files too
    changes: list[Change] | None = None  # None until the turn has ended
    shown_to: str = ""  # if it was cut short: the `!undo` that listed `changes`, to be confirmed
    carried: tuple[Change, ...] = ()  # by its earlier runs that ended in order, before `start`

    @property
    def was_cut_short(self) -> bool:
        """Whether the turn never came to check and record its own changes."""
        return self.changes is None or bool(self.shown_to)


# The `json` module does the reading and writing, since pydantic's own JSON cannot carry a file
# name that is not valid UTF-8.
_RECORD = TypeAdapter(TurnChanges)


class UndoLog:
    """A folder with a file for each turn. Their modification times give the order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, turn_id: str) -> TurnChanges | None:
        try:
            stored = json.loads(self._record_path(turn_id).read_text())
        except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return None
        return _RECORD.validate_python({**stored, "turn_id": turn_id})

    def put(self, turn: TurnChanges) -> None:
        """Store the record, and make it the latest."""
        stored = _RECORD.dump_python(turn, exclude={"turn_id"})
        path = self._record_path(turn.turn_id)
        with writing("the undo log"):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(stored).encode(), sync=False)
        # The file system's own clock is too coarse to order two quick turns.
        now = time.time_ns()
        os.utime(path, ns=(now, now))

    def latest(self) -> TurnChanges | None:
        paths = self._folder.glob("*.json")
        for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            if turn := self.get(path.stem):
                return turn
        return None

    def object_ids(self) -> set[str]:
        """The commits and the contents of files that any of its turns needs."""
        ids = set()
        for turn in filter(None, (self.get(path.stem) for path in self._folder.glob("*.json"))):
            entries = list(turn.start.files.values())
            for change in (*turn.carried, *(turn.changes or ())):
                entries += [change.before, change.after]
            ids.update([turn.start.head, *map(object_of, entries)])
        return ids - {""}

    def drop(self, turn_id: str) -> None:
        self._record_path(turn_id).unlink(missing_ok=True)

    def mark_undone(self, turn_id: str, *, by_turn: str) -> None:
        """Take a turn out of the log, and in the same step note which `!undo` undid it."""
        self._record_path(turn_id).replace(self._undone_path(by_turn))

    def has_undone(self, by_turn: str) -> bool:
        """Whether this `!undo` has done its work already."""
        return self._undone_path(by_turn).exists()

    def _record_path(self, turn_id: str) -> Path:
        return self._folder / f"{turn_id}.json"

    def _undone_path(self, by_turn: str) -> Path:
        return self._folder / f"{by_turn}.undone"
