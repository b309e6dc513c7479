"""A session's history on disk.

Each session is one file of JSON lines: a header with the version, then a line for each entry.
"""

from __future__ import annotations

import asyncio
import json
import logging
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from backends.direct.entries import NO_ANSWER, Assistant, Entry, User
from backends.direct.errors import DirectCallError
from backends.files import is_disk_full, write_atomically
from backends.tools.calls import ToolCall, ToolResult
from backends.types import ErrorKind

FORMAT = "threadhand-history"
VERSION = 1

_HEADER = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n"
_ROLES = {User: "user", Assistant: "assistant", ToolResult: "tool"}
# These convert to and from Python values, and `json` makes the text. Pydantic's own JSON refuses
# half a surrogate pair, which a file name or a server's id may hold.
_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    role: TypeAdapter(entry_type) for entry_type, role in _ROLES.items()
}
_SESSION_ID = re.compile(r"[0-9a-f-]{36}")
_FILE_MODE = 0o600
_FULL_DISK_RETRY_SECONDS = 1
_INTERRUPTED = "Interrupted: this call may or may not have run. Check before repeating it."

log = logging.getLogger(__name__)


class History:
    """A session's entries, which are written to its file as they come.

    Appending does not wait for the disk. What was appended outlives a killed process, and a last
    line that was only partly written is dropped when the file is next opened.

    While the disk is full, entries are kept in memory alone. `wait_until_stored` catches up.
    """

    def __init__(self, path: Path, entries: list[Entry]) -> None:
        self._path = path
        self.id = path.stem
        self.entries = entries
        self._is_file_behind = False

    @classmethod
    def create(cls, folder: Path) -> History:
        history = cls(folder / f"{uuid.uuid4()}.jsonl", [])
        with history._falling_behind_if_full():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _append(history._path, _HEADER, extra_flags=os.O_CREAT | os.O_EXCL)
        return history

    @classmethod
    async def open(cls, folder: Path, session_id: str) -> History:
        path = folder / f"{session_id}.jsonl"
        if not _SESSION_ID.fullmatch(session_id) or not path.is_file():
            problem = f"There is no stored session {session_id}."
            raise DirectCallError(ErrorKind.SESSION_LOST, problem)
        return cls(path, await asyncio.to_thread(_load, path))

    def append(self, entry: Entry) -> None:
        if not self._is_file_behind:
            with self._falling_behind_if_full():
                _append(self._path, _encode(entry))
        self.entries.append(entry)

    def rewrite(self, entries: Sequence[Entry]) -> None:
        lines = [_encode(entry) for entry in entries]
        with self._falling_behind_if_full():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path, _HEADER + b"".join(lines), _FILE_MODE)
            self._is_file_behind = False
        self.entries = list(entries)

    async def wait_until_stored(self) -> None:
        while self._is_file_behind:
            await asyncio.sleep(_FULL_DISK_RETRY_SECONDS)
            self.rewrite(self.entries)

    def close_interrupted_call(self) -> None:
        """Adds what a call that was cut short left out: tool results, and then an answer.

        Servers reject a history in which a tool call has no result.
        """
        if not self.entries:
            return
        for tool_call in self._tool_calls_without_result():
            self.append(ToolResult(tool_call.id, _INTERRUPTED, failed=True))
        if not isinstance(self.entries[-1], Assistant):
            self.append(NO_ANSWER)

    @contextmanager
    def _falling_behind_if_full(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not is_disk_full(error):
                raise
            if not self._is_file_behind:
                log.warning("the disk is full, so session %s waits to be stored", self.id)
            self._is_file_behind = True

    def _tool_calls_without_result(self) -> list[ToolCall]:
        """Returns them from the model's last message. No earlier message can have any."""
        have_result = set()
        for entry in reversed(self.entries):
            if isinstance(entry, User):
                break
            if isinstance(entry, Assistant):
                return [tool_call for tool_call in entry.calls if tool_call.id not in have_result]
            have_result.add(entry.call_id)
        return []


def _append(path: Path, data: bytes, extra_flags: int = 0) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | extra_flags, _FILE_MODE)
    with open(descriptor, "ab") as file:
        file.write(data)


def _load(path: Path) -> list[Entry]:
    data = path.read_bytes()
    *lines, unfinished_line = data.split(b"\n")
    try:
        header, *records = lines
        _check_header(json.loads(header))
        entries = [_decode(record) for record in records]
    except (ValueError, LookupError, TypeError):
        raise DirectCallError(ErrorKind.SESSION_LOST, f"Session {path.stem} is damaged.") from None
    if unfinished_line:
        os.truncate(path, len(data) - len(unfinished_line))
    return entries


def _check_header(header: dict[str, Any]) -> None:
    if header["format"] != FORMAT:
        raise ValueError(header["format"])
    if header["version"] > VERSION:
        raise DirectCallError(
            ErrorKind.FAILED,
            f"This session was stored by a newer threadhand (history version "
            f"{header['version']}; this one reads {VERSION}). "
            "Upgrade threadhand, or start a new session with `!new`.",
        )


def _encode(entry: Entry) -> bytes:
    """An entry's line has its role, its text, and those of its other fields that are not empty."""
    role = _ROLES[type(entry)]
    fields = _ADAPTERS[role].dump_python(entry)
    stored = {name: value for name, value in fields.items() if value or name == "text"}
    return json.dumps({"role": role, **stored}, default=os.fspath).encode() + b"\n"


def _decode(line: bytes) -> Entry:
    record = json.loads(line)
    entry: Entry = _ADAPTERS[record["role"]].validate_python(record)
    return entry
