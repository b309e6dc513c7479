"""The folder in DATA_DIR where files rest on their way between chat and an agent.

Each file is named after the run that it belongs to. Writing, syncing and deleting block, so
do them in a thread.
"""

from __future__ import annotations

import hashlib
import io
import os
import secrets
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from backends.files import sync_folder
from gateway.disk import problem_with_room
from gateway.model.runner import File

CHUNK_BYTES = 256 * 1024


class SpoolError(Exception):
    """A file cannot be kept or read. The text is for people, and is worded to follow a colon."""


class Spool:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "spool"

    def new_path(self, run_id: str) -> Path:
        return self.folder / f"{_prefix_of(run_id)}{secrets.token_hex(8)}"

    def located(self, file: File) -> File:
        """A stored file as it is found now, since DATA_DIR may have been moved or copied."""
        if not file.path:
            return file
        return replace(file, path=str(self.folder / Path(file.path).name))

    def discard(self, file: File) -> None:
        if file.path:
            _delete(Path(self.located(file).path))

    def older_than(self, seconds: float) -> list[Path]:
        cutoff = time.time() - seconds
        old = []
        with suppress(OSError):  # there may be no spool yet
            for path in self.folder.iterdir():
                with suppress(FileNotFoundError):
                    if path.lstat().st_mtime < cutoff:
                        old.append(path)
        return old


def delete_unused(
    paths: Iterable[Path], *, runs: Collection[str] = (), files: Collection[str] = ()
) -> None:
    """Delete those that belong to none of these runs, and are none of these `File.path`s."""
    prefixes = tuple(map(_prefix_of, runs))
    names = {Path(path).name for path in files}
    for path in paths:
        if path.name not in names and not path.name.startswith(prefixes):
            _delete(path)


class SpoolWriter:
    """Writes one new file, while the disk has room. If the block fails, no file is left."""

    def __init__(self, path: Path) -> None:
        self.size = 0
        self._path = path

    def __enter__(self) -> Self:
        with _explained():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._target = self._path.open("xb")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with suppress(OSError):  # only what `write` has failed to flush can fail here
            self._target.close()
        if error_type:
            _delete(self._path)

    def write(self, chunk: bytes) -> None:
        with _explained():
            if problem := problem_with_room(self._path.parent, len(chunk)):
                raise SpoolError(problem)
            self._target.write(chunk)
            self._target.flush()
        self.size += len(chunk)

    def make_durable(self) -> None:
        """Call this before the database refers to the file, so that a power cut cannot lose it."""
        with _explained():
            os.fsync(self._target.fileno())
            sync_folder(self._path.parent)
            sync_folder(self._path.parent.parent)  # the spool itself may be new

    def as_file(self, name: str, media_type: str) -> File:
        return File(name, media_type=media_type, path=str(self._path), size_on_disk=self.size)


def open_file(file: File) -> io.BufferedIOBase:
    """A file's content, wherever it is kept."""
    if not file.path:
        return io.BytesIO(file.data)
    try:
        if os.path.getsize(file.path) == file.size:
            return open(file.path, "rb")
    except FileNotFoundError:
        pass
    except OSError as error:
        raise SpoolError(f"its copy in DATA_DIR cannot be read ({error.strerror})") from error
    raise SpoolError("its copy in DATA_DIR is gone or damaged. Ask for it again")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpoolError(f"it could not be written in DATA_DIR ({error.strerror})") from error


def _prefix_of(run_id: str) -> str:
    """The id is hashed, since a worker gets it over the network and cannot trust it as a name."""
    return hashlib.sha256(run_id.encode(errors="replace")).hexdigest()[:16] + "-"


def _delete(path: Path) -> None:
    with suppress(OSError):  # a later sweep tries again
        path.unlink()
