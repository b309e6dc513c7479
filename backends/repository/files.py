"""Reading a repository's files for an agent, and never a file outside it."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import yaml
from charset_normalizer import from_bytes

MAX_FILE_BYTES = 1_000_000
MAX_FOLDERS = 5_000  # in one walk
_REMEMBERED_FILES = 256  # each turn reads the same ones, and decoding them is most of the cost
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_GENERATED = {"node_modules", "venv", "vendor", "target", "dist", "build", "__pycache__"}
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """A Markdown file, with the fields of its front matter apart."""

    fields: Mapping[str, object]
    body: str

    def text(self, field: str) -> str:
        """The field as one line. The items of a list are joined by commas."""
        value = self.fields.get(field)
        items = value if isinstance(value, list) else [value]
        words = ", ".join(str(item) for item in items if isinstance(item, str | int | float))
        return " ".join(words.split())


class Repository:
    """The repository that a directory is in. Outside git, that is the directory itself."""

    def __init__(self, directory: Path, may_read: Callable[[Path], bool] | None = None) -> None:
        self.directory = directory.resolve()
        self.top = _top(self.directory)
        self._may_read = may_read

    def folders(self) -> list[Path]:
        """From the top down to the working directory."""
        above = [folder for folder in self.directory.parents if folder.is_relative_to(self.top)]
        return [*reversed(above), self.directory]

    def name(self, path: Path) -> str:
        """The path as the agent would write it."""
        return os.path.relpath(path, self.directory)

    def read(self, path: Path) -> str | None:
        """None for a file that is missing, is not text, is private, or lies outside."""
        try:
            if not path.is_file() or not self._allows(path):
                return None
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES)
        except OSError:
            return None
        return _text(data)

    def document(self, path: Path) -> Document | None:
        text = self.read(path)
        if text is None:
            return None
        front = _FRONT_MATTER.match(text)
        if not front:
            return Document({}, text.strip())
        return Document(_fields(front[1]), text[front.end() :].strip())

    def walk(self, start: Path) -> Iterator[tuple[Path, list[str]]]:
        """Each folder with the names in it, nearest first. Hidden and built ones are skipped."""
        if not Path(os.path.realpath(start)).is_relative_to(self.top):
            return
        waiting = deque([str(start)])
        for _ in range(MAX_FOLDERS):
            if not waiting:
                return
            folder = waiting.popleft()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError:
                continue
            yield Path(folder), [entry.name for entry in entries]
            waiting.extend(entry.path for entry in entries if _is_source_folder(entry))

    def markdown_below(self, start: Path) -> list[Path]:
        return [
            folder / name
            for folder, names in self.walk(start)
            for name in names
            if name.endswith(".md")
        ]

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
            return folder
    return directory


def _is_source_folder(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _GENERATED:
        return False
    return entry.is_dir(follow_symlinks=False)


@lru_cache(_REMEMBERED_FILES)
def _text(data: bytes) -> str | None:
    decoded = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if decoded is None or "\0" in str(decoded):
        return None
    return str(decoded).replace("\r\n", "\n")


@lru_cache(_REMEMBERED_FILES)
def _fields(front_matter: str) -> Mapping[str, object]:
    try:
        fields = yaml.safe_load(front_matter)
    except (yaml.YAMLError, ValueError, RecursionError):
        # People write `description: Use when: ...`, which the agents accept and YAML does not.
        return dict(_FIELD.findall(front_matter))
    return fields if isinstance(fields, dict) else {}
