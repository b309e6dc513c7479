"""Small jobs on files and folders that several packages need."""

import os
import secrets
from pathlib import Path


def write_atomically(
    path: Path, data: bytes, mode: int | None = None, *, sync: bool = True
) -> None:
    """A reader, or a crash, finds the old content or the new.

    Without `sync` it does not wait for the disk, so a power cut may leave the file empty.
    """
    draft = path.with_name(f".threadhand-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=None if mode is None else _open_privately) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _open_privately(path: str, flags: int) -> int:
    """Nobody else may open the file before it has its own mode."""
    return os.open(path, flags, 0o600)


def git_top(directory: Path) -> Path | None:
    """The nearest folder that holds a `.git`: this one, or one above it."""
    for folder in (directory, *directory.parents):
        if os.path.exists(folder / ".git"):
            return folder
    return None
