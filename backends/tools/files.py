"""Reading and changing a file whose path is resolved already. Every function here blocks."""

from __future__ import annotations

import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from backends.beneath import open_beneath, write_beneath
from backends.text import image_type
from backends.tools.arguments import EditArguments
from backends.tools.calls import (
    MAX_IMAGE_BYTES,
    MAX_OUTPUT,
    ROOM_FOR_NOTE,
    Image,
    ToolError,
    as_image,
)

MAX_EDIT_BYTES = 10_000_000
MAX_READ_BYTES = 200_000_000  # how far into a file `read` will look for a line
MAX_LINE_BYTES = 10_000
_HEAD_BYTES = 4096  # enough to tell text from an image or a binary file
_SKIP_CHUNK_BYTES = 2**20
_ROOT = Path("/")


def read(path: Path, offset: int, limit: int) -> str | Image:
    """Returns an image whole, or up to `limit` numbered lines of text from line `offset` on."""
    with _open_regular(path) as file:
        head = file.read(_HEAD_BYTES)
        if image_type(head):
            return read_image(path)
        if b"\0" in head:
            raise ToolError(f"{path} is a binary file.")
        file.seek(0)
        return _numbered_lines(file, offset, limit)


def read_image(path: Path) -> Image:
    with _open_regular(path) as file:
        return as_image(file.read(MAX_IMAGE_BYTES + 1))


def _numbered_lines(file: BinaryIO, offset: int, limit: int) -> str:
    lines: list[str] = []
    number = 0
    characters = 0
    while raw_line := _next_line(file):
        number += 1
        if number < offset:
            continue
        text = raw_line.decode(errors="replace").rstrip("\r\n")
        line = f"{number}\t{text}"
        characters += len(line) + 1
        if len(lines) == limit or characters > MAX_OUTPUT - ROOM_FOR_NOTE:
            lines.append(f"[There is more: read on with offset={number}.]")
            break
        lines.append(line)
    return "\n".join(lines) or f"[The file has {number} lines.]"


def _next_line(file: BinaryIO) -> bytes:
    """Returns the start of the next line and skips its rest. The end of the file is `b""`."""
    line = file.readline(MAX_LINE_BYTES)
    skipped_bytes = 0
    chunk = line
    while chunk and not chunk.endswith(b"\n") and file.tell() <= MAX_READ_BYTES:
        chunk = file.readline(_SKIP_CHUNK_BYTES)
        skipped_bytes += len(chunk)
    if file.tell() > MAX_READ_BYTES:
        raise ToolError(f"read looks only at a file's first {MAX_READ_BYTES:,} bytes.")
    if skipped_bytes > 1:  # more than the newline
        return line + b" [line cut]"
    return line


@dataclass(frozen=True)
class FileChange:
    """A file's new content, worked out before anyone is asked about it."""

    path: Path
    before: bytes | None  # None if there is no such file
    after: bytes

    def apply(self) -> None:
        """Writes the file, unless it is no longer as it was when the change was planned."""
        if _content(self.path) != self.before:
            raise ToolError(f"{self.path} changed while this call waited. Read it and try again.")
        mode = None if self.before is None else stat.S_IMODE(self.path.stat().st_mode)
        write_beneath(_ROOT, self.path, self.after, mode, sync=True)


def plan_write(path: Path, content: str) -> FileChange:
    return FileChange(path, _content(path), content.encode())


def plan_edit(path: Path, edit: EditArguments) -> FileChange:
    before = _content(path)
    if before is None:
        raise ToolError(f"{path} does not exist. Use write to create it.")
    if not edit.old_string:
        raise ToolError("`old_string` is empty. Use write to replace the whole file.")
    # The edit is made on bytes, so that the rest of the file is untouched whatever its encoding.
    old = edit.old_string.encode()
    new = edit.new_string.encode()
    if _has_only_crlf(before):  # `read` does not show carriage returns, so the model omits them
        old = _with_crlf(old)
        new = _with_crlf(new)
    count = before.count(old)
    if count == 0:
        raise ToolError("`old_string` is not in the file. Read it, and copy the text exactly.")
    if count > 1 and not edit.replace_all:
        raise ToolError(f"`old_string` occurs {count} times. Add context, or set `replace_all`.")
    size_after = len(before) + count * (len(new) - len(old))
    if size_after > MAX_EDIT_BYTES:
        raise ToolError(f"The file would grow past the limit of {MAX_EDIT_BYTES:,} bytes.")
    return FileChange(path, before, before.replace(old, new))


def _has_only_crlf(data: bytes) -> bool:
    return b"\r\n" in data and data.count(b"\r\n") == data.count(b"\n")


def _with_crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _content(path: Path) -> bytes | None:
    """Reads the whole of a file that is to be changed. Returns None if it does not exist."""
    try:
        with _open_regular(path) as file:
            data = file.read(MAX_EDIT_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"{path} is over the limit of {MAX_EDIT_BYTES:,} bytes for a change.")
    return data


def _open_regular(path: Path) -> BinaryIO:
    """Opens a file without following links, since any part of the path may have become one."""
    if path.exists() and not path.is_file():
        raise ToolError(f"{path} is not a regular file. Use glob to list a folder.")
    try:
        return open_beneath(_ROOT, path)
    except OSError as error:
        error.filename = str(path)  # and not only the part at which it failed
        raise
