"""Files on their way to an agent, and back from it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from backends.text import image_type
from backends.types import Attachment
from gateway.host.errors import HostError
from gateway.masking import Masker
from gateway.model.chat import MAX_FILE_BYTES
from gateway.model.runner import File
from gateway.text import printable_path

MAX_FILES = 10
HOW_TO_ATTACH = (
    "Your answer is posted to a team chat as Markdown. To send a file or an image from your "
    "working directory with it, write `ATTACH: relative/path` on a line of its own, outside any "
    f"code block. You can send {MAX_FILES} files of up to {MAX_FILE_BYTES >> 20} MB each."
)
_ATTACH = re.compile(r"`?ATTACH: +`?([^`]+)`?")


def save_uploads(files: Sequence[File], folder: Path) -> tuple[Attachment, ...]:
    """The same files get the same paths, so a resumed turn finds them where it left them."""
    folder.mkdir(parents=True, exist_ok=True)
    saved = []
    for number, file in enumerate(files, 1):
        name = re.sub(r"[^\w.-]+", "_", file.name).encode()[-120:].decode(errors="ignore")
        path = folder / f"{number}-{name.strip('.') or 'file'}"
        path.unlink(missing_ok=True)
        with path.open("xb") as target:
            target.write(file.data)
        # Judged by content: one false image can make a model refuse the whole session.
        saved.append(Attachment(path, image_type(file.data) or "application/octet-stream"))
    return tuple(saved)


def hand_back(
    answer: str, directory: Path, is_private: Callable[[Path], bool], masker: Masker
) -> tuple[str, tuple[File, ...]]:
    """Replace the answer's ATTACH lines by the files, or by the reason why not."""
    lines: list[str] = []
    files: dict[str, File] = {}
    in_code = False
    for line in answer.split("\n"):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if in_code or not (wanted := _ATTACH.fullmatch(line.strip())):
            lines.append(line)
            continue
        name = wanted[1].strip()
        try:
            if len(files) == MAX_FILES:
                raise HostError(f"an answer can carry {MAX_FILES} files")
            data = _masked(_read(directory / name, directory, is_private), masker)
            files[name] = File(
                masker.mask(printable_path(Path(name).name)), data, image_type(data) or ""
            )
        except (HostError, OSError, ValueError, RuntimeError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            lines.append(f"`{printable_path(name)}` was not attached: {reason}.")
    text = "\n".join(lines).strip() or ", ".join(f"`{file.name}`" for file in files.values())
    return text, tuple(files.values())


def _read(path: Path, directory: Path, is_private: Callable[[Path], bool]) -> bytes:
    path = path.resolve()
    if not path.is_relative_to(directory):
        raise HostError("it is outside the working directory")
    if ".git" in path.relative_to(directory).parts or is_private(path):
        raise HostError("it is private")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source:
        if not stat.S_ISREG(os.fstat(source.fileno()).st_mode):
            raise HostError("it is not a regular file")
        data = source.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise HostError(f"it is larger than {MAX_FILE_BYTES >> 20} MB")
    return data


def _masked(data: bytes, masker: Masker) -> bytes:
    masked = masker.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if masked != data and b"\0" in data:
        raise HostError("it holds a secret, and masking would corrupt it")
    return masked
