"""What each turn of a conversation changed, kept on disk so that it outlives a restart."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.subprocesses import MAX_OUTPUT
from gateway.host.workspace.checkpoints import Change, Checkpoint, Checkpoints


@dataclass(frozen=True)
class TurnChanges:
    turn_id: str
    start: Checkpoint
    watched: tuple[str, ...]  # the globs under which `start` holds git-ignored files too
    changes: Sequence[Change] | None = None  # None until the turn has ended
    shown_to: str = ""  # if it was cut short: the `!undo` that listed `changes`, to be confirmed


class UndoLog:
    def __init__(self, checkpoints: Checkpoints, patches: Path) -> None:
        self._checkpoints, self.patches = checkpoints, patches
        # A channel can be given another workspace, where its old turns mean nothing.
        checkout = hashlib.sha256(bytes(checkpoints.repo.root)).hexdigest()[:8]
        self._folder = checkpoints.store / f"turns-{checkout}"

    def get(self, turn_id: str) -> TurnChanges | None:
        try:
            stored = json.loads(self._path(turn_id).read_text())
        except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return None
        changes = stored["changes"] and [Change(*change) for change in stored["changes"]]
        start, watched = Checkpoint(**stored["start"]), tuple(stored["watched"])
        return TurnChanges(turn_id, start, watched, changes, stored.get("shown_to", ""))

    def put(self, turn: TurnChanges) -> None:
        changes = None if turn.changes is None else list(map(astuple, turn.changes))
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{turn.turn_id}.draft"
        stored = {"start": vars(turn.start), "watched": turn.watched, "changes": changes}
        draft.write_text(json.dumps({**stored, "shown_to": turn.shown_to}))
        os.utime(draft, ns=(time.time_ns(),) * 2)  # finer than the file system's own clock
        draft.replace(self._path(turn.turn_id))

    def latest(self) -> TurnChanges | None:
        paths = sorted(self._folder.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
        return next(filter(None, (self.get(path.stem) for path in paths)), None)

    def drop(self, turn_id: str) -> None:
        self._path(turn_id).unlink(missing_ok=True)

    def mark_undone(self, turn_id: str, by_turn: str) -> None:
        self._path(turn_id).replace(self._folder / f"{by_turn}.undone")

    def has_undone(self, by_turn: str) -> bool:
        return (self._folder / f"{by_turn}.undone").exists()

    async def revert(self, changes: Sequence[Change], name: str) -> Path:
        """Save a patch first: a person may have been editing the same files."""
        patch = await self._checkpoints.diff(changes, "--patch", "--binary")
        if len(patch) >= MAX_OUTPUT:
            raise HostError("Nothing was reverted: the patch is too large to save. Revert by hand.")
        self.patches.mkdir(parents=True, exist_ok=True)
        path, copy = self.patches / f"{name}.patch", 1
        while path.exists():
            copy += 1
            path = self.patches / f"{name}-{copy}.patch"
        path.write_bytes(patch)
        await self._checkpoints.restore(changes)
        return path

    def _path(self, turn_id: str) -> Path:
        return self._folder / f"{turn_id}.json"
