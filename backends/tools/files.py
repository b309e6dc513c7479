"""Reading and changing files inside one directory. All of it blocks."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from backends.files import write_atomically
from backends.text import image_type
from backends.tools.calls import MAX_IMAGE_BYTES, MAX_OUTPUT, Image, ToolError, as_image

MAX_EDIT_BYTES = 10_000_000
MAX_READ_BYTES = 200_000_000  # how far into a file `read` will look for a line
MAX_LINE = 10_000


def resolve_inside(root: Path, name: str, also: Collection[Path] = ()) -> Path:
    """Where `name` really leads, which must be at or under `root` or one of `also`."""
    path = Path(os.path.realpath(root / name))
    # At a symlink loop, realpath stops following links but still applies `..`.
    if path != Path(os.path.realpath(path)) or not any(map(path.is_relative_to, (root, *also))):
        raise ToolError(f"{name} is outside the working directory, {root}.")
    return path


def open_regular(path: Path) -> BinaryIO:
    """Open a resolved path without hanging on a pipe or following a new link."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ToolError(f"{path} is not a regular file. Use glob to list a folder.")
    return open(descriptor, "rb")


def read_image(path: Path) -> Image:
    with open_regular(path) as file:
        return as_image(file.read(MAX_IMAGE_BYTES + 1))


def read(path: Path, offset: int, limit: int) -> str | Image:
    with open_regular(path) as file:
        head = file.read(4096)
        if image_type(head):
            return read_image(path)
        if b"\0" in head:
            raise ToolError(f"{path} is a binary file.")
        file.seek(0)
        lines: list[str] = []
        number = size = 0
        while raw := _next_line(file):
            number += 1
            if number < offset:
                continue
            line = f"{number}\t" + raw.decode(errors="replace").rstrip("\r\n")
            size += len(line) + 1
            if len(lines) == limit or size > MAX_OUTPUT - 100:
                lines.append(f"[There is more: read on with offset={number}.]")
                break
            lines.append(line)
    return "\n".join(lines) or f"[The file has {number} lines.]"


def _next_line(file: BinaryIO) -> bytes:
    line = rest = file.readline(MAX_LINE)
    start = file.tell()
    while (position := file.tell()) <= MAX_READ_BYTES and rest and not rest.endswith(b"\n"):
        rest = file.readline(1 << 20)
    if position > MAX_READ_BYTES:
        raise ToolError(f"read looks only at a file's first {MAX_READ_BYTES:,} bytes.")
    return line + b" [line cut]" if position > start + 1 else line


@dataclass(frozen=True)
class FileChange:
    """A file's new content, worked out before anyone is asked about it."""

    path: Path
    before: bytes | None  # None: no such file
    after: bytes

    def apply(self) -> None:
        if _content(self.path) != self.before:
            raise ToolError(f"{self.path} changed while this call waited. Read it and try again.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = None if self.before is None else stat.S_IMODE(self.path.stat().st_mode)
        write_atomically(self.path, self.after, mode)


def plan_write(path: Path, content: str) -> FileChange:
    return FileChange(path, _content(path), content.encode())


def plan_edit(path: Path, old_string: str, new_string: str, replace_all: bool) -> FileChange:
    before = _content(path)
    if before is None:
        raise ToolError(f"{path} does not exist. Use write to create it.")
    if not old_string:
        raise ToolError("`old_string` is empty. Use write to replace the whole file.")
    # As bytes, so that the rest of the file is untouched whatever its encoding.
    old, new = old_string.encode(), new_string.encode()
    if b"\r\n" in before and before.count(b"\r\n") == before.count(b"\n"):
        # `read` does not show carriage returns.
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    count = before.count(old)
    if count == 0:
        raise ToolError("`old_string` is not in the file. Read it, and copy the text exactly.")
    if count > 1 and not replace_all:
        raise ToolError(f"`old_string` occurs {count} times. Add context, or set `replace_all`.")
    if len(before) + count * (len(new) - len(old)) > MAX_EDIT_BYTES:
        raise ToolError(f"The file would grow past the limit of {MAX_EDIT_BYTES:,} bytes.")
    return FileChange(path, before, before.replace(old, new))


def _content(path: Path) -> bytes | None:
    try:
        with open_regular(path) as file:
            data = file.read(MAX_EDIT_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"{path} is over the limit of {MAX_EDIT_BYTES:,} bytes for a change.")
    return data
