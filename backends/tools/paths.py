"""Where the paths that a model writes really lead, and which of them the tools may touch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from backends.tools.calls import ToolError
from backends.types import TurnRequest


class ToolPaths:
    """Keeps the file tools inside the working directory. Attachments may be read as well."""

    def __init__(self, request: TurnRequest) -> None:
        self._request = request

    @cached_property
    def root(self) -> Path:
        """The working directory, with its links followed."""
        # The request's path had no link in it. One that is there now is an agent's.
        if self._request.sandbox:
            return self._request.directory
        return self._request.directory.resolve()

    def resolve_for_reading(self, written: str) -> Path:
        places = [self.root]
        if self._request.uploads:
            places.append(self._request.uploads.resolve())
        places.extend(attachment.path.resolve() for attachment in self._request.attachments)
        return self._resolve_inside(written, places)

    def resolve_for_changing(self, written: str) -> Path:
        path = self._resolve_inside(written, [self.root])
        # These tools run outside the sandbox, which may hold that folder read-only.
        if self._request.sandbox and ".git" in path.relative_to(self.root).parts:
            raise ToolError(f"{written} belongs to git. Use bash for that.")
        return path

    def require_same_target(self, written: str, path: Path) -> None:
        """Raises `ToolError` if the written path no longer leads to `path`.

        An approval can take hours, and a folder can become a link in that time.
        """
        if self.resolve_for_reading(written) != path:
            raise ToolError(f"{written} now leads somewhere else. Call again.")

    def name(self, path: Path) -> str:
        """The path as the model and the permission rules see it: relative, if it is inside."""
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        name = str(path)
        if name.startswith(("~", "$")):  # it would be taken for the home folder
            return f"./{name}"
        return name

    def names_to_judge(self, written: str, path: Path) -> tuple[str, ...]:
        """The names that rules are matched against: the real file's, and any link's to it."""
        link = Path(os.path.normpath(self.root / written))
        if link != path and link.is_relative_to(self.root):
            return (self.name(path), self.name(link))
        return (self.name(path),)

    def _resolve_inside(self, written: str, places: Sequence[Path]) -> Path:
        """Follows every link, and raises `ToolError` unless that ends in one of the places."""
        path = Path(os.path.realpath(self.root / written))
        # At a symlink loop, realpath stops following links but still applies `..`.
        is_fully_resolved = path == Path(os.path.realpath(path))
        is_inside = any(path.is_relative_to(place) for place in places)
        if not (is_fully_resolved and is_inside):
            raise ToolError(f"{written} is outside the working directory, {self.root}.")
        return path
