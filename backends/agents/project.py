"""Code in a workspace that an agent would run unasked, and that no flag of its own turns off."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from backends.agents.spec import Context, home
from backends.failures import TurnError
from backends.types import Access, ErrorKind


def refuse_project_code(
    context: Context, agent: str, *, code: Sequence[str], settings: Sequence[str], key: str
) -> None:
    """Below `full`, raise `TurnError` for a `code` file, or a `settings` file that has `key`."""
    access = context.request.access
    if access is Access.FULL:
        return
    for folder in _folders(context):
        found = [path for pattern in code for path in folder.glob(pattern)]
        files = [path for pattern in settings for path in folder.glob(pattern)]
        # An escape could spell the key.
        found += [path for path in files if says(path, rf'"{key}"|\\u00[67]')]
        if found:
            raise TurnError(
                f"{agent} would run code from {found[0]} without asking, so AGENT_ACCESS={access} "
                "would not hold. Remove it, set AGENT_ACCESS=full, or choose another backend.",
                ErrorKind.FAILED,
            )


def says(path: Path, pattern: str) -> bool:
    return path.is_file() and bool(re.search(pattern, path.read_text(errors="replace")))


def _folders(context: Context) -> list[Path]:
    """Up to the top of the repository. What is in the home folder is the operator's own."""
    directory = context.request.directory.resolve()
    folders = [directory, *directory.parents]
    top = next((n for n, each in enumerate(folders) if (each / ".git").exists()), len(folders))
    return [each for each in folders[: top + 1] if each != home(context.env).resolve()]
