"""Small jobs on files and folders that several packages need."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path


def write_atomically(
    path: Path,
    data: bytes,
    mode: int | None = None,
    *,
    sync: bool = True,
    folder: int | None = None,
) -> None:
    """Write a file so that any reader, even after a crash, finds all the old content or the new.

    Without `sync` it does not wait for the disk, so a power cut may leave the file empty. `folder`
    is the descriptor of the folder that a relative path starts from.
    """
    draft = path.with_name(f".threadhand-{secrets.token_hex(6)}.tmp")
    # Nobody else may open the file before it has its own mode.
    first_mode = 0o666 if mode is None else 0o600
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, first_mode, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(data)
            if sync:
                file.flush()
                os.fsync(descriptor)
        os.replace(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def sync_folder(folder: Path) -> None:
    """Wait until the names in the folder are on the disk, so that they outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def git_top(directory: Path) -> Path | None:
    """The nearest folder that holds a `.git`: this one, or one above it."""
    for folder in (directory, *directory.parents):
        if os.path.exists(folder / ".git"):
            return folder
    return None
