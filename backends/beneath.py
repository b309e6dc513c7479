"""Opens files in a folder that an agent can write, where any part of a path may be a link.

We run outside the sandbox, so a link that we followed would lead wherever the agent chose.
"""

from __future__ import annotations

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from backends.files import write_atomically

MAX_READ_BYTES = 256 * 2**20
# Where there is O_PATH, a folder can be passed through without the right to list it.
_AS_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def open_beneath(top: Path, path: Path, *, to_change: bool = False) -> BinaryIO:
    """Open a regular file below `top`. Raises `OSError` if the way there has a link."""
    flags = os.O_RDWR if to_change else os.O_RDONLY
    with _folder_beneath(top, path.parent) as folder:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        descriptor = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if to_change:
        return open(descriptor, "r+b")
    return open(descriptor, "rb")


def read_beneath(top: Path, path: Path, max_bytes: int = MAX_READ_BYTES) -> bytes:
    with open_beneath(top, path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > max_bytes:
            raise OSError(errno.EFBIG, "File too large", str(path))
        return file.read(size)


def write_beneath(
    top: Path, path: Path, data: bytes, mode: int | None = 0o600, *, sync: bool = False
) -> None:
    """As `write_atomically`, for a file below `top`. Its folders are made."""
    with _folder_beneath(top, path.parent, make=True) as folder:
        write_atomically(Path(path.name), data, mode, sync=sync, folder=folder)


def clear_way_beneath(top: Path, path: Path, *, for_folder: bool) -> None:
    """Make the folders above `path`. A link, or a file where a folder belongs, is moved aside."""
    *names, last_name = path.relative_to(top).parts
    folder = os.open(top, _AS_FOLDER)
    try:
        for name in names:
            _move_aside_unless(stat.S_IFDIR, name, folder)
            folder = _step_down(folder, name, make=True)
        _move_aside_unless(stat.S_IFDIR if for_folder else stat.S_IFREG, last_name, folder)
    finally:
        os.close(folder)


def move_beneath(top: Path, source: Path, target: Path) -> None:
    """Rename a file or a link below `top`, over any that is there. Its new folders are made."""
    with (
        _folder_beneath(top, source.parent) as old,
        _folder_beneath(top, target.parent, make=True) as new,
    ):
        os.replace(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)


def remove_beneath(top: Path, path: Path, *, is_folder: bool = False) -> None:
    """Remove a file, a link or an empty folder below `top`."""
    remove = os.rmdir if is_folder else os.unlink
    with _folder_beneath(top, path.parent) as folder:
        remove(path.name, dir_fd=folder)


def remove_empty_beneath(top: Path, path: Path) -> None:
    """Remove the file, if there is one and it is empty."""
    with suppress(OSError), _folder_beneath(top, path.parent) as folder:
        if os.lstat(path.name, dir_fd=folder).st_size == 0:
            os.unlink(path.name, dir_fd=folder)


def _move_aside_unless(file_type: int, name: str, folder: int) -> None:
    """Rename the folder's entry of that name, if there is one and it has another file type."""
    with suppress(FileNotFoundError):
        if stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode) != file_type:
            aside = f"{name}.moved-{secrets.token_hex(3)}"
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def _folder_beneath(top: Path, path: Path, *, make: bool = False) -> Iterator[int]:
    """A descriptor of the folder. Each step down is opened from the one before."""
    names = path.relative_to(top).parts
    if os.pardir in names:
        raise OSError(errno.EINVAL, f"Not below {top}", str(path))
    folder = os.open(top, _AS_FOLDER)
    try:
        for name in names:
            folder = _step_down(folder, name, make=make)
        yield folder
    finally:
        os.close(folder)


def _step_down(folder: int, name: str, *, make: bool) -> int:
    """Open a folder in this one. If that works, the outer descriptor is closed."""
    if make:
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
    inner = os.open(name, _AS_FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    os.close(folder)
    return inner
