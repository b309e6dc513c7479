"""Reads a checkout's refs from its files, for when starting git would slow every turn down."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backends.beneath import open_beneath
from gateway.host.workspace.clones.view import View
from gateway.host.workspace.git.repo import OBJECT_ID, Repo, read_short_file

_MAX_LIST_BYTES = 2**20
_REFLOG = "logs/HEAD"


class ReflogEntry(NamedTuple):
    commit: str  # where HEAD went
    reason: str  # in git's words


def head_commit(repo: Repo) -> str:
    """HEAD's commit. Empty before the first commit, and if only starting git could tell."""
    repo = _as_the_agent_has_it(repo)
    head = read_short_file(_top(repo, repo.git_dir), repo.git_dir / "HEAD")
    if head.startswith("ref: refs/"):
        ref = head.removeprefix("ref: ")
        loose = read_short_file(_top(repo, repo.common_dir), repo.common_dir / ref)
        head = loose or _packed_commit(repo, ref)
    return head if OBJECT_ID.fullmatch(head) else ""


def commits_being_merged(repo: Repo) -> tuple[str, ...]:
    """The commits in MERGE_HEAD. Empty unless a merge is under way."""
    repo = _as_the_agent_has_it(repo)
    text = read_short_file(_top(repo, repo.git_dir), repo.git_dir / "MERGE_HEAD")
    return tuple(OBJECT_ID.findall(text))


def reflog_size(repo: Repo) -> int:
    """The size of HEAD's reflog in bytes, which marks a point in time for `reflog_since`."""
    try:
        return (_as_the_agent_has_it(repo).git_dir / _REFLOG).lstat().st_size
    except OSError:
        return 0


def reflog_since(repo: Repo, size: int) -> list[ReflogEntry]:
    """The entries since the reflog had this size, oldest first. All, if git has shortened it."""
    skip = size if size <= reflog_size(repo) else 0
    repo = _as_the_agent_has_it(repo)
    entries = []
    for line in _last_lines(repo, repo.git_dir, _REFLOG, skip):
        # OLD_COMMIT NEW_COMMIT PERSON TIME, a tab, and the reason
        description, _, reason = line.partition("\t")
        commits = OBJECT_ID.findall(description)
        if len(commits) > 1:
            entries.append(ReflogEntry(commits[1], reason))
    return entries


def _packed_commit(repo: Repo, ref: str) -> str:
    for line in _last_lines(repo, repo.common_dir, "packed-refs"):
        commit, _, name = line.partition(" ")
        if name == ref:
            return commit
    return ""


def _last_lines(repo: Repo, folder: Path, name: str, skip: int = 0) -> list[str]:
    with suppress(OSError), open_beneath(_top(repo, folder), folder / name) as file:
        file.seek(max(skip, os.fstat(file.fileno()).st_size - _MAX_LIST_BYTES))
        return os.fsdecode(file.read(_MAX_LIST_BYTES)).split("\n")
    return []


def _as_the_agent_has_it(repo: Repo) -> Repo:
    return repo.clone if isinstance(repo, View) else repo


def _top(repo: Repo, git_folder: Path) -> Path:
    """The folder below which to follow no link. A `.git` in the checkout could itself be one."""
    return repo.root if git_folder.is_relative_to(repo.root) else git_folder
