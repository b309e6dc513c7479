"""What both modes take from a request to give to Codex, besides its text."""

from __future__ import annotations

import uuid
from pathlib import Path

from backends.errors import CallError
from backends.types import ErrorKind, TurnRequest


def checked_thread_id(session_id: str) -> str:
    """The id, if it is a UUID. Given anything else, Codex would silently start a new thread."""
    try:
        return str(uuid.UUID(session_id))
    except ValueError:
        raise CallError(f"Codex has no session {session_id}.", ErrorKind.SESSION_LOST) from None


def image_paths(request: TurnRequest) -> list[Path]:
    return [file.path for file in request.attachments if file.is_image]
