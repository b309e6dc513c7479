"""Files on their way to an agent, and back from it."""

from __future__ import annotations

import asyncio
import io
import os
import re
import shutil
import stat
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from backends.text import image_type
from backends.types import Attachment
from gateway.host.errors import HostError
from gateway.masking import MaskedStream, Masker
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB
from gateway.model.runner import File
from gateway.spool import CHUNK_BYTES, Spool, SpoolError, SpoolWriter
from gateway.text import code, printable_path

MAX_FILES = 10
PLAIN_FILE = "application/octet-stream"  # the media type of whatever is not shown as an image
_MAX_NAME_BYTES = 120
_IMAGE_HEAD_BYTES = 12
_ATTACH_LINE = re.compile(r"`?ATTACH: +`?([^`]+)`?")
# Masking holds the interpreter's lock. Two threads would be no faster, and would starve the loop.
_MASKING = threading.Lock()


@dataclass(frozen=True)
class Uploads:
    saved: tuple[Attachment, ...]
    problems: tuple[str, ...]  # one for each file that was left out


@dataclass(frozen=True)
class AnswerWithFiles:
    text: str
    files: tuple[File, ...] = ()


def save_uploads(files: Sequence[File], folder: Path) -> Uploads:
    """Move the files out of the spool, to where the agent may read them. This blocks.

    The same files get the same paths, so a resumed turn finds them where it left them.
    """
    saved = []
    problems = []
    for number, file in enumerate(files, 1):
        try:
            saved.append(_save_upload(file, folder / f"{number}-{_safe_name(file.name)}"))
        except OSError as error:
            reason = f"it could not be saved in DATA_DIR ({error.strerror})"
            problems.append(f"The agent did not get {code(file.name)}: {reason}.")
    return Uploads(tuple(saved), tuple(problems))


def _save_upload(file: File, path: Path) -> Attachment:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # so that we never write through a link that was left there
    if file.path:
        shutil.move(file.path, path)
    else:
        with path.open("xb") as target:
            target.write(file.data)
    # Judged by content: one false image can make a model refuse the whole session.
    with path.open("rb") as content:
        return Attachment(path, image_type(content.read(_IMAGE_HEAD_BYTES)) or PLAIN_FILE)


def _safe_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", name)
    ending = plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")  # it has the extension
    return ending.strip(".") or "file"


@dataclass(frozen=True)
class OutgoingFiles:
    """Copies what one run sends to chat into the spool, with its secrets masked."""

    spool: Spool
    run_id: str
    masker: Masker

    async def add(self, name: str, source: io.BufferedIOBase, media_type: str) -> File:
        """Raise `HostError` or `SpoolError`, with a reason that is worded to follow a colon.

        Each chunk is a job of its own for the loop's few threads, so that others get their turn.
        """
        _check_size(os.fstat(source.fileno()).st_size)
        stream = self.masker.stream()
        is_binary = False
        with SpoolWriter(self.spool.new_path(self.run_id)) as writer:
            while chunk := await asyncio.to_thread(source.read, CHUNK_BYTES):
                _check_size(source.tell())  # it may still be growing
                is_binary = is_binary or b"\0" in chunk
                await asyncio.to_thread(_mask_and_write, chunk, stream, writer)
            await asyncio.to_thread(writer.write, stream.finish())
            if is_binary and stream.has_masked:
                raise HostError("it holds a secret, and masking would corrupt it")
            await asyncio.to_thread(writer.make_durable)
        return writer.as_file(self.masker.mask(name), media_type)


def _mask_and_write(chunk: bytes, stream: MaskedStream, writer: SpoolWriter) -> None:
    with _MASKING:
        masked = stream.add(chunk)
    writer.write(masked)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise HostError(f"it is larger than {MAX_FILE_MIB} MB")


async def attach_files(
    answer: str, directory: Path, is_private: Callable[[Path], bool], outgoing: OutgoingFiles
) -> AnswerWithFiles:
    """Replace each of the answer's ATTACH lines by its file, or by the reason why not."""
    lines: list[str] = []
    files: dict[str, File] = {}
    in_code_block = False
    for line in answer.split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            in_code_block = not in_code_block
        match = _ATTACH_LINE.fullmatch(line.strip())
        if in_code_block or not match:
            lines.append(line)
            continue

        name = match[1].strip()
        if name in files:
            continue
        try:
            if len(files) == MAX_FILES:
                raise HostError(f"an answer can carry {MAX_FILES} files")
            source = await asyncio.to_thread(_open_checked, directory / name, directory, is_private)
            with source:
                media_type = image_type(source.peek(_IMAGE_HEAD_BYTES)) or ""
                shown_name = printable_path(Path(name).name)
                files[name] = await outgoing.add(shown_name, source, media_type)
        except (HostError, SpoolError, OSError, ValueError, RuntimeError) as error:
            # `Path.resolve` raises the last two, for a null byte and for a loop of links.
            reason = error.strerror if isinstance(error, OSError) else error
            lines.append(f"`{printable_path(name)}` was not attached: {reason}.")

    text = "\n".join(lines).strip()
    if not text:
        text = ", ".join(f"`{file.name}`" for file in files.values())
    return AnswerWithFiles(text, tuple(files.values()))


def _open_checked(
    path: Path, directory: Path, is_private: Callable[[Path], bool]
) -> io.BufferedReader:
    path = path.resolve()
    if not path.is_relative_to(directory):
        raise HostError("it is outside the working directory")
    parts = path.relative_to(directory).parts
    if ".git" in parts or is_private(path):
        raise HostError("it is private")
    source = open(path, "rb", opener=lambda *_: _open_without_links(directory, parts))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(source.fileno()).st_mode):
        source.close()
        raise HostError("it is not a regular file")
    return source


def _open_without_links(directory: Path, parts: Sequence[str]) -> int:
    """Any part may have become a link since it was checked, and opening a pipe must not block."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with ExitStack() as folders:
        descriptor = os.open(directory, flags)
        for part in parts:
            folders.callback(os.close, descriptor)
            descriptor = os.open(part, flags, dir_fd=descriptor)
        return descriptor
