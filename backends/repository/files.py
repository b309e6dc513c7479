"""Reading a repository's files for an agent, and never a file outside it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from backends.beneath import open_beneath, read_beneath
from backends.files import git_top
from backends.repository.documents import Document, TextFile, decode_file, parse_document
from backends.repository.source_folders import MAX_FOLDERS, Folder, entries_of, folders_below

MAX_FILE_BYTES = 1_000_000


class Repository:
    """The repository that a directory is in. Outside git, that is the directory itself."""

    def __init__(self, directory: Path, may_read: Callable[[Path], bool] | None = None) -> None:
        self.directory = directory.resolve()
        self.top = _trusted_top(self.directory)
        self._may_read = may_read

    @cached_property
    def folders(self) -> list[Folder]:
        """The folders from the top down to the working directory."""
        depth = len(self.directory.parts) - len(self.top.parts)
        paths = [*reversed(self.directory.parents[:depth]), self.directory]
        return [_folder(path, entries_of(path)) for path in paths]

    @cached_property
    def folders_below(self) -> list[Folder]:
        """The source folders under the working directory that may hold something for an agent."""
        return folders_below(self.directory)

    def name(self, path: Path) -> str:
        """Returns the path as the agent would write it."""
        return os.path.relpath(path, self.directory)

    def read(self, path: Path) -> str | None:
        """Returns None for a file that is missing, is not text, is private, or lies outside."""
        file = self._text_file(path)
        return file.text if file else None

    def document(self, path: Path) -> Document | None:
        """Reads a Markdown file, under the same conditions as `read`."""
        file = self._text_file(path)
        return parse_document(file) if file else None

    def main_checkout(self) -> Path | None:
        """For a worktree, returns the top of the checkout that it was made from."""
        with suppress(OSError, ValueError):
            # A worktree's `.git` is a file that says "gitdir: MAIN/.git/worktrees/NAME".
            pointer = os.fsdecode(read_beneath(self.top, self.top / ".git", MAX_FILE_BYTES))
            git_dir = self.top / pointer.removeprefix("gitdir:").strip()
            worktrees = git_dir.parent
            main_git_dir = worktrees.parent
            if worktrees.name == "worktrees" and main_git_dir.name == ".git":
                return main_git_dir.parent.resolve()
        return None

    def markdown_below(self, start: Path) -> list[Path]:
        """Finds the Markdown files at any depth. It follows the links that stay inside."""
        if not self._holds(start):
            return []
        seen = {os.path.realpath(start)}

        def should_enter(entry: os.DirEntry[str]) -> bool:
            real_path = os.path.realpath(entry)
            if real_path in seen:  # links can run in a circle
                return False
            seen.add(real_path)
            return os.path.isdir(real_path) and self._holds(Path(real_path))

        paths: list[Path] = []
        for folder in _walk(start, should_enter):
            paths.extend(folder.path / name for name in folder.names if name.endswith(".md"))
        return paths

    def _text_file(self, path: Path) -> TextFile | None:
        with suppress(OSError):
            real_path = Path(os.path.realpath(path))
            if path.is_file() and self._allows(path, real_path):
                with open_beneath(self.top, real_path) as file:
                    return decode_file(file.read(MAX_FILE_BYTES))
        return None

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.top)

    def _allows(self, path: Path, real_path: Path) -> bool:
        if not real_path.is_relative_to(self.top):
            return False
        if ".git" in real_path.relative_to(self.top).parts or real_path.name == ".env":
            return False
        return self._may_read is None or self._may_read(path)


def _trusted_top(directory: Path) -> Path:
    """Returns the top of the git repository, or the directory itself if there is none to trust."""
    top = git_top(directory)
    if top is None:
        return directory
    # A repository that takes in the home folder holds the operator's own files.
    home = Path.home()
    if directory.is_relative_to(home) and home.is_relative_to(top):
        return directory
    # Like git, we ignore a repository that another user has put above the directory.
    trusted_owners = (os.geteuid(), directory.stat().st_uid)
    if (top / ".git").stat().st_uid not in trusted_owners:
        return directory
    return top


def _walk(start: Path, should_enter: Callable[[os.DirEntry[str]], bool]) -> list[Folder]:
    """Lists `start` and the folders under it, breadth first, up to `MAX_FOLDERS` of them."""
    folders: list[Folder] = []
    waiting = deque([str(start)])
    while waiting and len(folders) < MAX_FOLDERS:
        path = Path(waiting.popleft())
        entries = entries_of(path)
        folders.append(_folder(path, entries))
        waiting.extend(entry.path for entry in entries if should_enter(entry))
    return folders


def _folder(path: Path, entries: list[os.DirEntry[str]]) -> Folder:
    return Folder(path, [entry.name for entry in entries])
