"""A session's messages, in a format of our own that serves every vendor.

One file for each session, of JSON lines: a header with the version, then one line for each entry.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backends.direct.http_errors import DirectCallError
from backends.files import write_atomically
from backends.tools.calls import Image, ToolCall, ToolResult
from backends.types import Attachment, ErrorKind

FORMAT = "threadhand-history"
VERSION = 1
_INLINE_BYTES = 200_000  # below this, a thread costs more than the reading


@dataclass(frozen=True)
class User:
    text: str
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()  # they stay readable in later turns


@dataclass(frozen=True)
class Thought:
    """Reasoning, as older histories hold it. Newer ones keep it in `Original`."""

    text: str = ""
    signature: str = ""
    redacted: str = ""


@dataclass(frozen=True)
class Original:
    """A reply in its API's own shape, with the reasoning and whatever else the server wants back.

    It has a part for each call, in order. Ids and arguments come from `Assistant.calls`.
    """

    api: str
    parts: list[dict[str, Any]]


@dataclass(frozen=True)
class Assistant:
    text: str
    calls: tuple[ToolCall, ...] = ()
    thoughts: tuple[Thought, ...] = ()
    context_tokens: int = 0  # the conversation up to and including this, by the server's count
    original: Original | None = None

    def original_parts(self, api: str) -> list[dict[str, Any]]:
        """Empty unless that API gave this reply."""
        return self.original.parts if self.original and self.original.api == api else []

    def plain(self) -> Assistant:
        """Only the text and the calls."""
        return replace(self, thoughts=(), original=None)


Entry = User | Assistant | ToolResult
_ROLES = {User: "user", Assistant: "assistant", ToolResult: "tool"}
NO_ANSWER = Assistant("[This turn ended without an answer.]")


class History:
    """Appends are not synced: they outlive a killed process, and a torn last line is dropped."""

    def __init__(self, path: Path, entries: list[Entry]) -> None:
        self._path = path
        self.id = path.stem
        self.entries = entries

    @classmethod
    def create(cls, folder: Path) -> History:
        path = folder / f"{uuid.uuid4()}.jsonl"
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _append(path, _HEADER, os.O_CREAT | os.O_EXCL)
        return cls(path, [])

    @classmethod
    async def open(cls, folder: Path, session_id: str) -> History:
        path = folder / f"{session_id}.jsonl"
        if not re.fullmatch(r"[0-9a-f-]{36}", session_id) or not path.is_file():
            raise DirectCallError(
                ErrorKind.SESSION_LOST, f"There is no stored session {session_id}."
            )
        if path.stat().st_size < _INLINE_BYTES:
            return cls(path, _load(path))
        return cls(path, await asyncio.to_thread(_load, path))

    def append(self, entry: Entry) -> None:
        _append(self._path, _encode(entry))
        self.entries.append(entry)

    def rewrite(self, entries: Sequence[Entry]) -> None:
        write_atomically(self._path, _HEADER + b"".join(map(_encode, entries)), 0o600)
        self.entries = list(entries)

    def settle(self) -> None:
        """Close a turn that was cut short. Servers reject a call that has no result."""
        answered = set()
        for entry in reversed(self.entries):
            if not isinstance(entry, ToolResult):
                calls = entry.calls if isinstance(entry, Assistant) else ()
                break
            answered.add(entry.call_id)
        else:
            return
        for call in calls:
            if call.id not in answered:
                text = "Interrupted: this call may or may not have run. Check before repeating it."
                self.append(ToolResult(call.id, text, failed=True))
        if not isinstance(self.entries[-1], Assistant):
            self.append(NO_ANSWER)


_HEADER = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n"


def _append(path: Path, data: bytes, flags: int = 0) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o600), "ab") as file:
        file.write(data)


def _encode(entry: Entry) -> bytes:
    fields = {name: value for name, value in vars(entry).items() if value or name == "text"}
    return json.dumps({"role": _ROLES[type(entry)], **fields}, default=_plain).encode() + b"\n"


def _plain(value: object) -> object:
    return str(value) if isinstance(value, Path) else vars(value)


def _load(path: Path) -> list[Entry]:
    data = path.read_bytes()
    *lines, torn = data.split(b"\n")
    try:
        header = json.loads(lines[0])
        if header["format"] != FORMAT:
            raise ValueError(header["format"])
        if header["version"] > VERSION:
            raise DirectCallError(
                ErrorKind.FAILED,
                f"This session was stored by a newer threadhand (history version "
                f"{header['version']}; this one reads {VERSION}). "
                "Upgrade threadhand, or start a new session with `!new`.",
            )
        entries = [_decode(record) for record in json.loads(b"[%b]" % b",".join(lines[1:]))]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise DirectCallError(ErrorKind.SESSION_LOST, f"Session {path.stem} is damaged.") from None
    if torn:
        os.truncate(path, len(data) - len(torn))
    return entries


def _decode(record: dict[str, Any]) -> Entry:
    role, text = record["role"], record["text"]
    if not isinstance(text, str):
        raise TypeError(text)
    if role == "assistant":
        calls = tuple([ToolCall(**call) for call in record.get("calls", ())])
        thoughts = tuple([Thought(**thought) for thought in record.get("thoughts", ())])
        original = Original(**record["original"]) if "original" in record else None
        return Assistant(text, calls, thoughts, int(record.get("context_tokens", 0)), original)
    images = tuple([Image(**image) for image in record.get("images", ())])
    if role == "tool":
        return ToolResult(record["call_id"], text, record.get("failed", False), images)
    if role == "user":
        files = [
            Attachment(Path(a["path"]), a["media_type"]) for a in record.get("attachments", ())
        ]
        return User(text, images, tuple(files))
    raise ValueError(role)
