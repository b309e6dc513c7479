"""Files on their way to an agent, and back from it."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import stat
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from backends.beneath import open_beneath
from backends.text import image_type
from backends.types import Attachment
from gateway.host.errors import HostError
from gateway.masking import MaskedStream, Masker
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB
from gateway.model.runner import File
from gateway.spool import CHUNK_BYTES, Spool, SpoolError, SpoolWriter
from gateway.text import code, printable_path, safe_name

MAX_FILES = 10
PLAIN_FILE = "application/octet-stream"  # the media type of whatever is not shown as an image
_MAX_NAME_BYTES = 200  # most file systems allow 255, and a character of many scripts takes three
_IMAGE_HEAD_BYTES = 12
_ATTACH_LINE = re.compile(r"`?ATTACH: +`?([^`]+)`?")
# Masking holds the interpreter's lock. Two threads would be no faster, and would starve the loop.
_MASKING = threading.Lock()


@dataclass(frozen=True)
class Uploads:
    saved: tuple[Attachment, ...]
    problems: tuple[str, ...]  # one for each file that was left out


@dataclass(frozen=True)
class AttachedFile:
    name: str  # as the agent wrote it
    path: Path  # where that led, from the working directory
    modified_at: float
    copy: File


@dataclass(frozen=True)
class AnswerWithFiles:
    lines: tuple[str | AttachedFile, ...]
    stopped: bool = False  # while a person was asked about its files

    @property
    def attached(self) -> list[AttachedFile]:
        return [line for line in self.lines if isinstance(line, AttachedFile)]

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(file.copy for file in self.attached)

    @property
    def text(self) -> str:
        text = "\n".join(line for line in self.lines if isinstance(line, str)).strip()
        return text or ", ".join(f"`{file.name}`" for file in self.files)

    def without(self, files: Collection[AttachedFile], reason: str) -> AnswerWithFiles:
        lines = list(self.lines)
        for file in files:
            lines[lines.index(file)] = _not_attached(file.name, reason)
        return replace(self, lines=tuple(lines))


def save_uploads(files: Sequence[File], folder: Path) -> Uploads:
    """Move the files out of the spool, to where the agent may read them. This blocks.

    The same files get the same paths, so a resumed turn finds them where it left them.
    """
    saved = []
    problems = []
    for number, file in enumerate(files, 1):
        try:
            saved.append(_save_upload(file, folder / f"{number}-{_saved_name(file.name)}"))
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


def _saved_name(name: str) -> str:
    plain = safe_name(name, also=".-")
    ending = plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")  # it has the extension
    return ending.strip(".") or "file"


@dataclass(frozen=True)
class OutgoingFiles:
    """Copies what one run sends to chat into the spool, with its secrets masked."""

    spool: Spool
    run_id: str
    masker: Masker

    async def add(self, name: str, source: BinaryIO, media_type: str) -> File:
        """Copy one file. Raise `HostError` or `SpoolError`, whose message can follow a colon.

        Each chunk goes to a thread separately, so that a large file does not keep one of the event
        loop's few threads for long.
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
    lines: list[str | AttachedFile] = []
    attached_names: set[str] = set()
    in_code_block = False
    for line in answer.split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            in_code_block = not in_code_block
        match = _ATTACH_LINE.fullmatch(line.strip())
        if in_code_block or not match:
            lines.append(line)
            continue

        name = match[1].strip()
        if name in attached_names:
            continue
        try:
            if len(attached_names) == MAX_FILES:
                raise HostError(f"an answer can carry {MAX_FILES} files")
            path = await asyncio.to_thread(_checked_path, directory / name, directory, is_private)
            lines.append(await _copy(name, path, directory, outgoing))
            attached_names.add(name)
        except (HostError, SpoolError, OSError, ValueError, RuntimeError) as error:
            # `Path.resolve` raises the last two, for a null byte and for a loop of links.
            reason = error.strerror if isinstance(error, OSError) else error
            lines.append(_not_attached(name, str(reason)))
    return AnswerWithFiles(tuple(lines))


def _not_attached(name: str, reason: str) -> str:
    return f"`{printable_path(name)}` was not attached: {reason}."


def _checked_path(path: Path, directory: Path, is_private: Callable[[Path], bool]) -> Path:
    path = path.resolve()
    if not path.is_relative_to(directory):
        raise HostError("it is outside the working directory")
    if ".git" in path.relative_to(directory).parts or is_private(path):
        raise HostError("it is private")
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise HostError("it is a directory")
    if not stat.S_ISREG(mode):
        raise HostError("it is not a regular file")
    return path


async def _copy(name: str, path: Path, directory: Path, outgoing: OutgoingFiles) -> AttachedFile:
    """Copy the file into the spool. No link is followed: one may have been made since the check."""
    with await asyncio.to_thread(open_beneath, directory, path) as source:
        modified_at = os.fstat(source.fileno()).st_mtime
        head = await asyncio.to_thread(os.pread, source.fileno(), _IMAGE_HEAD_BYTES, 0)
        copy = await outgoing.add(printable_path(Path(name).name), source, image_type(head) or "")
    return AttachedFile(name, path.relative_to(directory), modified_at, copy)
