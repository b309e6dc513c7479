"""Where a path leads, and whether it stays within some folders."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_GLOB_MATCHES = 1000
MAX_WALKED_ENTRIES = 200_000  # of a larger folder, we assume the worst
_MAX_LINKS = 40
# What is in these differs from process to process: `/proc/self/cwd` leads us to one place, and
# an agent to another.
_PER_PROCESS_FOLDERS = ("/proc", "/dev")
_NO_LINK_THERE = (errno.EINVAL, errno.ENOENT, errno.ENOTDIR)
_HOME_VARIABLE = re.compile(r"^\$(?:HOME\b|\{HOME\})")
# Whoever writes these decides what git or an agent runs later, without asking.
_CONFIGURATION = re.compile(
    r"(?:^|/)(?:\.git|\.githooks|\.husky|\.claude|\.claude\.json|\.codex|\.gemini|\.cursor|\.copilot"
    r"|\.agents|\.opencode|opencode\.jsonc?|\.mcp\.json|\.vscode|\.env|\.envrc"
    r"|\.github/(?:hooks|copilot|mcp\.json))(?:/|$)",
    re.IGNORECASE,
)


def real_path(path: Path | str) -> Path:
    """The path with its links followed. Unlike `Path.resolve`, a loop of links raises nothing."""
    return Path(os.path.realpath(path))


def both_forms(paths: Iterable[Path]) -> set[Path]:
    """Each path as it was written, and with its links followed. A rule may name either."""
    forms = set()
    for path in paths:
        forms.add(Path(os.path.abspath(path)))
        forms.add(real_path(path))
    return forms


def expand_home(word: str) -> str:
    """The word with the home folder in place of a leading `~`, `$HOME` or `${HOME}`."""
    return os.path.expanduser(_HOME_VARIABLE.sub("~", word))


def glob_matches(pattern: str, cwd: Path) -> list[str]:
    """The names that match, sorted. The search stops at `MAX_GLOB_MATCHES`."""
    return sorted(islice(glob.iglob(pattern, root_dir=cwd), MAX_GLOB_MATCHES))


def entries_below(tree: Path, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """All that is in the folder, at any depth. Links and the `skipped` names are not entered."""
    pending = [str(tree)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False) and entry.name not in skipped:
                    pending.append(entry.path)


def wildcard_levels(pattern: str) -> int:
    """How many of the pattern's parts, between slashes, hold a wildcard."""
    return len([part for part in pattern.split("/") if glob.has_magic(part)])


def is_configuration(path: Path, root: Path) -> bool:
    """Whether the path is, or leads to, configuration of git, an agent or an editor."""
    forms = (path, real_path(path))
    return any(_CONFIGURATION.search(os.path.relpath(form, root)) for form in forms)


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    """Goes by the names alone, and follows no link."""
    return any(path.is_relative_to(folder) for folder in folders)


def stays_within(path: Path, roots: Sequence[Path]) -> bool:
    """Whether the path surely leads into one of the roots, whichever program opens it.

    The kernel follows a link before it applies a `..`, while some programs first take each `..`
    out of the text. Both readings must stay inside.
    """
    for reading in {str(path), os.path.normpath(path)}:
        destination = _follow_links(reading)
        if destination is None or not is_inside(destination, roots):
            return False
    return True


def _follow_links(path: str) -> Path | None:
    """As `os.path.realpath`, but None where that would guess."""
    reached = "/"
    links_followed = 0
    remaining = path.split("/")[::-1]  # a stack, with the next part on top
    while remaining:
        step = os.path.normpath(os.path.join(reached, remaining.pop()))
        if reached in _PER_PROCESS_FOLDERS and step != "/dev/shm":
            return None
        try:
            target = os.readlink(step)
        except OSError as error:
            if error.errno not in _NO_LINK_THERE:
                return None
            reached = step
            continue
        links_followed += 1
        if links_followed > _MAX_LINKS:
            return None
        if target.startswith("/"):
            reached = "/"
        remaining.extend(reversed(target.split("/")))
    return Path(reached)
