"""Whether deleting a worktree would lose work."""

from __future__ import annotations

import os
from collections.abc import Sequence

from gateway.host.workspace.git.branches import find_default_branch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.worktrees.worktree import Worktree

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames")
_PATCH = ("--patch", "--unified=0", "--full-index", "--no-renames", "--no-ext-diff", "--no-color")
_MAX_COMMITS = "--max-count=2000"  # of the base, counted among those that touch the same files
_MAX_PATHS = 1_000

_Version = tuple[bytes, bytes]  # a path, with the mode and the contents that a commit gave it


async def holds_work(worktree: Worktree) -> bool:
    """Whether it has uncommitted files, or commits that are neither pushed nor merged."""
    repo = worktree.repo
    if await repo.git("status", "--porcelain", "--untracked-files=normal"):
        return True
    default = await find_default_branch(worktree.main, worktree.base)
    pushed = await worktree.pushed_commit(default.remote)
    elsewhere = ["--remotes", *default.refs, *filter(None, [pushed])]
    for tip in ("HEAD", f"refs/heads/{worktree.branch}"):
        if not await repo.git("rev-list", "--max-count=1", tip, "--not", *elsewhere, "--"):
            continue
        if not any([await has_its_changes(repo, base, tip) for base in default.refs]):
            return True
    return False


async def has_its_changes(repo: Repo, base: str, tip: str) -> bool:
    """Whether `base` has taken in all of the branch by a squash or a rebase, at any time since."""
    fork = await repo.query("merge-base", base, tip)
    if not fork:
        return False
    final = set(_versions(await repo.git("diff-tree", "-r", *_RAW, fork, tip)))
    ever = final.union(await _versions_in_log(repo, f"{fork}..{tip}", "--"))
    paths = {os.fsdecode(path) for path, _ in ever}
    if not final or len(paths) > _MAX_PATHS:
        return False
    since = (_MAX_COMMITS, f"{fork}..{base}", "--", *paths)
    in_base = await _versions_in_log(repo, *since)
    if _takes_something_back(final, ever, in_base):
        return False
    if final.issubset(in_base):
        return True
    # Others had changed the same files first, so only the changed lines are alike.
    ours = await _patch_ids(repo, await repo.git("diff-tree", "-r", *_PATCH, fork, tip))
    theirs = await repo.git("log", "--format=commit %H", "--no-textconv", *_PATCH, *since)
    return bool(ours & await _patch_ids(repo, theirs))


def _takes_something_back(
    final: set[_Version], ever: set[_Version], in_base: Sequence[_Version]
) -> bool:
    """Whether the branch has changed a file again, after the base may have taken that in.

    `final` is what the branch changes in all, and `ever` what any of its commits has written.
    """
    restored = {path for path, _ in ever} - {path for path, _ in final}
    if any(path in restored for path, _ in in_base):
        return True
    last_taken = dict(version for version in in_base if version in ever)
    return not final.issuperset(last_taken.items())


async def _versions_in_log(repo: Repo, *selection: str) -> list[_Version]:
    """Each version of a file that the selected commits wrote, the oldest first."""
    options = ("--format=", "--topo-order", "--reverse", *_RAW)
    return _versions(await repo.git("log", *options, *selection))


def _versions(raw_diff: bytes) -> list[_Version]:
    fields = raw_diff.split(b"\0")
    versions = []
    for description, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, object_id, _ = description.split()
        versions.append((path, mode + object_id))
    return versions


async def _patch_ids(repo: Repo, patches: bytes) -> set[bytes]:
    """An id for each patch's changed lines, white space included. Empty with git before 2.39."""
    listed = await repo.run("patch-id", "--verbatim", stdin=patches)
    return set() if listed.returncode else {line.split()[0] for line in listed.stdout.splitlines()}
