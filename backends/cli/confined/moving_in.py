"""Brings a session into a conversation's sandbox, and to its working directory there."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from backends.beneath import read_beneath, write_beneath
from backends.process.spawn import Completed
from backends.sandbox import Sandbox

RunCli = Callable[[Sequence[str]], Awaitable[Completed]]  # with these arguments
PLAIN_ID = re.compile(r"[\w-]+")  # of a session; it cannot name other files


@dataclass(frozen=True, kw_only=True)
class Move:
    """What a CLI's `move_in` gets, to bring one session in. The operator's files are only read."""

    session_id: str
    sandbox: Sandbox
    run_outside: RunCli  # in the root folder, where it finds nothing that an agent wrote
    run_inside: RunCli

    def copy(self, state: Path, pattern: str) -> None:
        """Copy the files that match the glob, from a state folder to the conversation's own."""
        own_folder = self.sandbox.own_folder(state)
        for path in state.glob(pattern):
            target = own_folder / path.relative_to(state)
            is_behind_link = path.resolve() != state.resolve() / path.relative_to(state)
            if path.is_file() and not is_behind_link and not target.exists():
                write_beneath(own_folder, target, read_beneath(state, path))

    def copy_session(self, state: Path, *patterns: str) -> None:
        """As `copy`, for globs in which `{id}` stands for the session's id.

        An agent may have chosen the id. Nothing is copied for an id that could match other files.
        """
        if PLAIN_ID.fullmatch(self.session_id):
            for pattern in patterns:
                self.copy(state, pattern.format(id=self.session_id))


def is_inside(sandbox: Sandbox, session_id: str, directory: Path) -> bool:
    """Whether the session was last used in this sandbox and this directory, or moved there.

    Some CLIs tie a session to its directory, so it must move again whenever that changes.
    """
    try:
        return _mark(sandbox, session_id).read_bytes() == bytes(directory)
    except FileNotFoundError:
        return False


def mark_as_inside(sandbox: Sandbox, session_id: str, directory: Path) -> None:
    if not is_inside(sandbox, session_id, directory):
        write_beneath(sandbox.handed_files, _mark(sandbox, session_id), bytes(directory))


def _mark(sandbox: Sandbox, session_id: str) -> Path:
    digest = hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:32]
    return sandbox.handed_files / "sessions" / digest
