"""What each run in a shared checkout did, kept where the runs of other processes can read it.

running/RUN.json    a run that is under way, for as long as RUN.live is
ended/TIME.json     one that has ended, unless it is known to have changed nothing
"""

from __future__ import annotations

import json
import os
import secrets
import stat
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import structlog
from pydantic import TypeAdapter

from backends.files import write_atomically
from backends.types import ToolKind, ToolState, ToolStatus
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.live_files import LiveFile, is_live
from gateway.host.workspace.storage import writing
from gateway.model.runner import ToolRecord

log = structlog.get_logger()

NOT_YET = 2**63  # the end of something that has not ended: later than any real time
_ACTING_KINDS = (ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.OTHER)


class Stamp(NamedTuple):
    """A file's time of change and its size, by which we notice that it was written."""

    changed_ns: int
    size: int


NO_FILE = Stamp(0, 0)


class Edit(NamedTuple):
    """One call of an edit tool, on one file."""

    before: Stamp
    after: Stamp | None = None
    ended_ns: int = NOT_YET


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What one run has done to the checkout so far. Its field names are a stored format."""

    turn_id: str
    run: str
    began_ns: int
    ended_ns: int = NOT_YET
    edits: dict[str, list[Edit]] = field(default_factory=dict)  # by path, the oldest first
    commands_ended_ns: int = 0  # the end of its last tool call that could write anywhere, or 0
    # What the run found to be its own in the end. `changes` is None if it never got that far.
    changes: list[Change] | None = None
    unclear: tuple[str, ...] = ()


# As in the undo log, pydantic's own JSON could not carry every file name.
_FOOTPRINT = TypeAdapter(Footprint)


class Footprints:
    """The footprints of the runs in one checkout. Every method blocks."""

    def __init__(self, folder: Path) -> None:
        self._running = folder / "running"
        self._ended = folder / "ended"

    def since(self, time_ns: int) -> list[Footprint]:
        """The footprints of the runs that had not ended by then, in the order of their ends."""
        # The running ones are read first, so that one which ends meanwhile is not missed.
        found = [_read(path) for path in self._running.glob("*.json")]
        found += [_read(path) for path in self._ended.glob("*.json") if int(path.stem) > time_ns]
        by_run = {footprint.run: footprint for footprint in found if footprint}
        return sorted(by_run.values(), key=lambda footprint: footprint.ended_ns)

    def begin(self, turn_id: str) -> tuple[Footprint, LiveFile]:
        self._end_killed_runs()
        run = secrets.token_hex(8)
        live = LiveFile(self._running / f"{run}.live")
        return Footprint(turn_id=turn_id, run=run, began_ns=live.made_ns), live

    def update(self, footprint: Footprint) -> None:
        _write(self._running / f"{footprint.run}.json", footprint)

    def end(self, footprint: Footprint) -> None:
        if footprint.changes != [] or footprint.unclear:
            now = time.time_ns()
            _write(self._ended / f"{now}.json", replace(footprint, ended_ns=now))
        (self._running / f"{footprint.run}.json").unlink(missing_ok=True)

    def _end_killed_runs(self) -> None:
        for path in list(self._running.glob("*.json")):
            live_path = path.with_suffix(".live")
            if not is_live(live_path) and (footprint := _read(path)):
                self.end(footprint)
                live_path.unlink(missing_ok=True)


class Tracker:
    """Keeps one run's footprint up to date, from its tool calls. Close it in any case."""

    def __init__(self, footprints: Footprints, turn_id: str, root: Path, directory: Path) -> None:
        self._footprints = footprints
        self._root = root
        self._directory = directory
        # Both by the id of the tool call.
        self._edits: dict[str, dict[str, Edit]] = {}
        self._commands_ended_ns: dict[str, int] = {}
        with writing("what this turn does"):
            self._footprint, self._live = footprints.begin(turn_id)
            try:
                footprints.update(self._footprint)
            except OSError:
                self._live.remove()
                raise

    def note(self, record: ToolRecord) -> None:
        """Take in the latest state of a tool call."""
        call = record.call
        edits = self._edits.pop(call.id, {})
        ended_ns = self._commands_ended_ns.pop(call.id, NOT_YET)
        is_over = call.status is not ToolStatus.RUNNING
        may_run = record.verdict in ("unasked", "allowed")
        if may_run and call.kind in _ACTING_KINDS and not record.harmless:
            if (paths := self._files_named_by(call)) is not None:
                self._edits[call.id] = {
                    path: self._edit_of(path, edits.get(path), is_over=is_over) for path in paths
                }
            else:
                now = time.time_ns() if is_over else NOT_YET
                self._commands_ended_ns[call.id] = min(ended_ns, now)
        self._store()

    def conclude(self, changes: Sequence[Change], unclear: Sequence[str] = ()) -> None:
        self._footprint = replace(self._footprint, changes=list(changes), unclear=tuple(unclear))

    def close(self) -> None:
        with suppress(OSError):  # the next run then takes this one for killed
            self._footprints.end(self._footprint)
        self._live.remove()

    def _files_named_by(self, call: ToolState) -> list[str] | None:
        """The files of the checkout that an edit names.

        None if the tool call could write others.
        """
        if call.kind is not ToolKind.EDIT or not call.paths:
            return None
        files = []
        for name in call.paths:
            try:
                path = Path(os.path.realpath(self._directory / name))
            except ValueError:  # no file has such a name
                continue
            if os.path.isdir(path):
                return None
            if path.is_relative_to(self._root):
                files.append(str(path.relative_to(self._root)))
        return files

    def _edit_of(self, path: str, known: Edit | None, *, is_over: bool) -> Edit:
        edit = known or Edit(before=stamp_of(self._root / path))
        if is_over and edit.after is None:
            return Edit(edit.before, stamp_of(self._root / path), time.time_ns())
        return edit

    def _store(self) -> None:
        by_path = defaultdict(list)
        for edits in self._edits.values():
            for path, edit in edits.items():
                by_path[path].append(edit)
        footprint = replace(
            self._footprint,
            edits=dict(by_path),
            commands_ended_ns=max(self._commands_ended_ns.values(), default=0),
        )
        if footprint != self._footprint:
            self._footprint = footprint
            try:
                self._footprints.update(footprint)
            except OSError as error:
                log.warning("other runs cannot see what this one does", error=str(error))


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.lstat()
    except OSError:
        return NO_FILE
    return NO_FILE if stat.S_ISDIR(status.st_mode) else Stamp(status.st_ctime_ns, status.st_size)


def _read(path: Path) -> Footprint | None:
    try:
        return _FOOTPRINT.validate_python(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):  # it has just ended, or a power cut has left it empty
        return None


def _write(path: Path, footprint: Footprint) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(_FOOTPRINT.dump_python(footprint)).encode(), sync=False)
