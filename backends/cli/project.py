"""What in a workspace an agent would run unasked, or read against the repository's wishes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from backends.cli.records import Json, json_record
from backends.cli.spec import LaunchContext, home
from backends.errors import CallError
from backends.types import Access, ErrorKind

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def refuse_project_code(
    context: LaunchContext, agent: str, *, code: Sequence[str], settings: Sequence[str], key: str
) -> None:
    """Below `full`, raise `CallError` for a `code` file, or a `settings` file that has `key`."""
    access = context.request.access
    if access is Access.FULL:
        return
    for folder in folders(context):
        found = [path for pattern in code for path in folder.glob(pattern)]
        files = [path for pattern in settings for path in folder.glob(pattern)]
        # An escape could spell the key.
        found += [path for path in files if says(path, rf'"{key}"|\\u00[67]')]
        if found:
            raise CallError(
                f"{agent} would run code from {found[0]} without asking, so AGENT_ACCESS={access} "
                "would not hold. Remove it, set AGENT_ACCESS=full, or choose another backend.",
                ErrorKind.FAILED,
            )


def says(path: Path, pattern: str) -> bool:
    return path.is_file() and bool(re.search(pattern, path.read_text(errors="replace")))


def read_settings(path: Path) -> Json | None:
    """JSON with comments. Empty if there is no such file, and None if it cannot be read."""
    if not path.is_file():
        return {}
    try:
        text = path.read_text(errors="replace")
    except OSError:
        return None
    return json_record(_STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text))


def denied_reads(context: LaunchContext) -> list[str]:
    """The globs that the repository's rules keep from being read. `*` is every file.

    One that starts with a slash is absolute. Any other holds in every folder.
    """
    globs = []
    for rule in context.setup.denials.rules:
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if tool != "Read":
            continue
        if pattern.startswith("./"):
            pattern = f"{context.request.directory.resolve()}{pattern[1:]}"
        elif pattern.startswith("~/"):
            pattern = f"{home(context.env)}{pattern[1:]}"
        elif pattern.startswith("//"):
            pattern = pattern[1:]
        globs.append(pattern.rstrip("/") or "*")
    return globs


def denied_names(context: LaunchContext) -> list[list[str]]:
    """For an agent that matches paths as the model wrote them: each glob's parts, in order.

    They leave out the way to the repository, since a path may be written from inside it.
    Whatever could mean something in an agent's own settings becomes `*`.
    """
    roots = [f"{folder}/" for folder in folders(context)]
    denied = []
    for glob in denied_reads(context):
        root = next((root for root in roots if glob.startswith(root)), "")
        plain = re.sub(r"(?:\[.*?\]|[^\w ./@+-])+", "*", glob.removeprefix(root))
        denied.append([part for part in plain.split("/") if part.strip("*")] or ["*"])
    return denied


def folders(context: LaunchContext) -> list[Path]:
    """Up to the top of the repository. What is in the home folder is the operator's own."""
    directory = context.request.directory.resolve()
    above = [directory, *directory.parents]
    top = next((n for n, each in enumerate(above) if (each / ".git").exists()), len(above))
    return [each for each in above[: top + 1] if each != home(context.env).resolve()]
