"""Reading a repository's files for an agent, and never a file outside it."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 1_000_000
MAX_FOLDERS = 5_000  # in one walk
_REMEMBERED_FILES = 256  # each turn reads the same ones, and decoding them is most of the cost
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_GENERATED = {"node_modules", "venv", "vendor", "target", "dist", "build", "__pycache__"}
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):(.*?)(?=^[\w-]+:|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """A Markdown file, with the fields of its front matter apart."""

    fields: Mapping[str, object]
    body: str
    is_plain: bool  # in UTF-8 with no byte order mark, which is all that some CLIs can read

    def text(self, field: str) -> str:
        """The field as one line. The items of a list are joined by commas."""
        value = self.fields.get(field)
        items = value if isinstance(value, list) else [value]
        words = ", ".join(str(item) for item in items if isinstance(item, str | int | float))
        return " ".join(words.split())


class Folder(NamedTuple):
    path: Path
    names: list[str]

    def may_have(self, relative_paths: Iterable[str]) -> list[str]:
        """Those whose first part is here, which saves looking for the others."""
        return [each for each in relative_paths if each.partition("/")[0] in self.names]


class _Decoded(NamedTuple):
    text: str
    is_plain: bool


class Repository:
    """The repository that a directory is in. Outside git, that is the directory itself."""

    def __init__(self, directory: Path, may_read: Callable[[Path], bool] | None = None) -> None:
        self.directory = directory.resolve()
        self.top = _top(self.directory)
        self._may_read = may_read

    @cached_property
    def folders(self) -> list[Folder]:
        """From the top down to the working directory."""
        depth = len(self.directory.parts) - len(self.top.parts)
        paths = [*reversed(self.directory.parents[:depth]), self.directory]
        return [Folder(path, [entry.name for entry in _entries(path)]) for path in paths]

    def name(self, path: Path) -> str:
        """The path as the agent would write it."""
        return os.path.relpath(path, self.directory)

    def read(self, path: Path) -> str | None:
        """None for a file that is missing, is not text, is private, or lies outside."""
        decoded = self._decoded(path)
        return decoded.text if decoded else None

    def document(self, path: Path) -> Document | None:
        decoded = self._decoded(path)
        if decoded is None:
            return None
        text, is_plain = decoded
        front = _FRONT_MATTER.match(text)
        if not front:
            return Document({}, text.strip(), is_plain)
        return Document(_fields(front[1]), text[front.end() :].strip(), is_plain)

    def main_checkout(self) -> Path | None:
        """For a worktree, the top of the checkout that it was made from."""
        with suppress(OSError, ValueError):
            git_dir = self.top / (self.top / ".git").read_text().removeprefix("gitdir:").strip()
            if git_dir.parent.name == "worktrees" and git_dir.parents[1].name == ".git":
                return git_dir.parents[2].resolve()
        return None

    @cached_property
    def folders_below(self) -> list[Folder]:
        """Those under the working directory. The nearest come first."""
        return list(self._walk(self.directory, _is_source_folder))[1:]

    def markdown_below(self, start: Path) -> list[Path]:
        if not self._holds(start):
            return []
        seen = {os.path.realpath(start)}

        def enters(entry: os.DirEntry[str]) -> bool:
            real = os.path.realpath(entry)
            is_new = real not in seen
            seen.add(real)
            return is_new and os.path.isdir(real) and self._holds(Path(real))

        found = self._walk(start, enters)
        return [folder / name for folder, names in found for name in names if name.endswith(".md")]

    def _decoded(self, path: Path) -> _Decoded | None:
        with suppress(OSError):
            if path.is_file() and self._allows(path):
                with path.open("rb") as file:
                    return _decode(file.read(MAX_FILE_BYTES))
        return None

    def _walk(self, start: Path, enters: Callable[[os.DirEntry[str]], bool]) -> Iterator[Folder]:
        waiting = deque([str(start)])
        for _ in range(MAX_FOLDERS):
            if not waiting:
                return
            folder = waiting.popleft()
            entries = _entries(folder)
            yield Folder(Path(folder), [entry.name for entry in entries])
            waiting.extend(entry.path for entry in entries if enters(entry))

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.top)

    def _allows(self, path: Path) -> bool:
        real = path.resolve()
        if not real.is_relative_to(self.top):
            return False
        if ".git" in real.relative_to(self.top).parts or real.name == ".env":
            return False
        return self._may_read is None or self._may_read(path)


def _top(directory: Path) -> Path:
    for folder in (directory, *directory.parents):
        if folder == Path.home():  # a repository there holds the operator's own files
            break
        if os.path.exists(folder / ".git"):
            # As git does, shun a repository that another user has put above the directory.
            owners = (os.geteuid(), directory.stat().st_uid)
            return folder if (folder / ".git").stat().st_uid in owners else directory
    return directory


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _is_source_folder(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _GENERATED:
        return False
    return entry.is_dir(follow_symlinks=False)


@lru_cache(_REMEMBERED_FILES)
def _decode(data: bytes) -> _Decoded | None:
    from charset_normalizer import from_bytes  # slow to import, like yaml below

    decoded = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if decoded is None or "\0" in str(decoded):
        return None
    is_plain = decoded.encoding in ("utf_8", "ascii") and not decoded.bom
    return _Decoded(str(decoded).replace("\r\n", "\n"), is_plain)


@lru_cache(_REMEMBERED_FILES)
def _fields(front_matter: str) -> Mapping[str, object]:
    """Field by field, since agents accept `description: Use when: ...` and YAML does not."""
    import yaml

    fields: dict[str, object] = {}
    for field in _FIELD.finditer(front_matter):
        name, written = field.groups()
        try:
            fields[name] = yaml.safe_load(field[0])[name]
        except (yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
            fields[name] = written.strip()
    return fields
