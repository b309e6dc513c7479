"""Files on their way to an agent, and back from it."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from backends.text import image_type
from backends.types import Attachment
from gateway.host.errors import HostError
from gateway.masking import Masker
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB
from gateway.model.runner import File
from gateway.spool import CHUNK_BYTES, open_file
from gateway.text import printable_path

MAX_FILES = 10
PLAIN_FILE = "application/octet-stream"  # the media type of whatever is not shown as an image
_MAX_NAME_BYTES = 120
_ATTACH_LINE = re.compile(r"`?ATTACH: +`?([^`]+)`?")


@dataclass(frozen=True)
class AnswerWithFiles:
    text: str
    files: tuple[File, ...] = ()


def save_uploads(files: Sequence[File], folder: Path) -> tuple[Attachment, ...]:
    """The same files get the same paths, so a resumed turn finds them where it left them."""
    folder.mkdir(parents=True, exist_ok=True)
    saved = []
    for number, file in enumerate(files, 1):
        path = folder / f"{number}-{_safe_name(file.name)}"
        # Always make a new file, so that we never write through a link that was left there.
        path.unlink(missing_ok=True)
        with open_file(file) as content, path.open("xb") as target:
            head = content.read(CHUNK_BYTES)
            target.write(head)
            shutil.copyfileobj(content, target)
        # Judged by content: one false image can make a model refuse the whole session.
        saved.append(Attachment(path, image_type(head) or PLAIN_FILE))
    return tuple(saved)


def _safe_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", name)
    ending = plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")  # it has the extension
    return ending.strip(".") or "file"


def attach_files(
    answer: str, directory: Path, is_private: Callable[[Path], bool], masker: Masker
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
        try:
            if len(files) == MAX_FILES:
                raise HostError(f"an answer can carry {MAX_FILES} files")
            data = _masked(_read(directory / name, directory, is_private), masker)
            shown_name = masker.mask(printable_path(Path(name).name))
            files[name] = File(shown_name, data, image_type(data) or "")
        except (HostError, OSError, ValueError, RuntimeError) as error:
            # `Path.resolve` raises the last two, for a null byte and for a loop of links.
            reason = error.strerror if isinstance(error, OSError) else error
            lines.append(f"`{printable_path(name)}` was not attached: {reason}.")

    text = "\n".join(lines).strip()
    if not text:
        text = ", ".join(f"`{file.name}`" for file in files.values())
    return AnswerWithFiles(text, tuple(files.values()))


def _read(path: Path, directory: Path, is_private: Callable[[Path], bool]) -> bytes:
    path = path.resolve()
    if not path.is_relative_to(directory):
        raise HostError("it is outside the working directory")
    if ".git" in path.relative_to(directory).parts or is_private(path):
        raise HostError("it is private")
    # It may have become a link since those checks, and opening a pipe must not block.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    with open(descriptor, "rb") as source:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise HostError("it is not a regular file")
        data = source.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise HostError(f"it is larger than {MAX_FILE_MIB} MB")
    return data


def _masked(data: bytes, masker: Masker) -> bytes:
    masked = masker.mask_bytes(data)
    is_binary = b"\0" in data
    if is_binary and masked != data:
        raise HostError("it holds a secret, and masking would corrupt it")
    return masked
