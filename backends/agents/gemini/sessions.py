"""Gemini's records of sessions. It keeps them in one folder for each working directory."""

from __future__ import annotations

import asyncio
import hashlib
import json
from contextlib import suppress
from pathlib import Path

from backends.agents.gemini.files import user_folder
from backends.beneath import read_beneath, write_beneath
from backends.cli.confined.moving_in import PLAIN_ID, Move
from backends.cli.records import Json, json_records
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS

_MARKER = ".project_root"  # names the directory that a folder is for
_MAX_MARKER_BYTES = 4096


def latest_messages(context: LaunchContext, session_id: str) -> str:
    """The model's messages since the last prompt, as JSON lines. Empty if they cannot be read."""
    state = user_folder(context.env)
    try:
        newest = _records_of(context.own_folder(state), session_id)[-1]
        text = read_beneath(*context.beneath(state, newest)).decode(errors="replace")
        messages: dict[str, Json] = {}  # by id, since one is written again whenever it changes
        for record in json_records(text):
            if record.get("type") == "gemini":
                messages[record["id"]] = record
            elif record.get("type") == "user" and not _is_tool_result(record):
                messages.clear()
        return "\n".join(json.dumps(message) for message in messages.values())
    except (OSError, IndexError, *BAD_JSON_ERRORS):
        return ""


async def move_in(context: LaunchContext, move: Move) -> None:
    await asyncio.to_thread(_move_in, context, move.session_id)


def _move_in(context: LaunchContext, session_id: str) -> None:
    """Copies the session's records to the folder for the working directory.

    Records that are inside already, for another directory, are newer than the operator's.
    """
    operators = user_folder(context.env)
    own = context.own_folder(operators)
    top = own if _records_of(own, session_id) else operators
    for path in _records_of(top, session_id):
        with suppress(OSError):  # the session is then reported as lost
            record = read_beneath(top, path)
            header, _, _ = record.partition(b"\n")
            if path.suffix == ".json" or session_id.encode() in header:
                folder = _folder_for(own, context.request.directory)
                write_beneath(own, folder / "chats" / path.name, record)


def _records_of(top: Path, session_id: str) -> list[Path]:
    """The files that may hold the session, newest last. Their names have only the id's start."""
    if not PLAIN_ID.fullmatch(session_id):
        return []
    paths = top.glob(f"tmp/*/chats/session-*-{session_id[:8]}.json*")
    return sorted(paths, key=lambda path: path.lstat().st_mtime)


def _folder_for(own: Path, directory: Path) -> Path:
    """The folder for a directory's sessions, made if need be. Gemini finds it by its marker."""
    wanted = bytes(directory.resolve())
    for marker in own.glob(f"tmp/*/{_MARKER}"):
        with suppress(OSError):
            if read_beneath(own, marker, _MAX_MARKER_BYTES).strip() == wanted:
                return marker.parent
    folder = own / "tmp" / f"moved-{hashlib.sha256(wanted).hexdigest()[:12]}"
    write_beneath(own, folder / _MARKER, wanted)
    return folder


def _is_tool_result(message: Json) -> bool:
    return any(isinstance(part, dict) and "functionResponse" in part for part in message["content"])
