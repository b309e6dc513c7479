"""Whether deleting a worktree would lose work."""

from __future__ import annotations

from gateway.host.workspace.git.branches import find_default_branch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.worktrees.worktree import Worktree

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames")
_PATCH = ("--patch", "--unified=0", "--full-index", "--no-renames", "--no-ext-diff", "--no-color")
_MAX_COMMITS = "--max-count=2000"  # of the base, counted among those that touch the same files
_MAX_PATHS = 1_000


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
    versions = _versions(await repo.git("diff-tree", "-r", *_RAW, fork, tip))
    if not versions or len(versions) > _MAX_PATHS:
        return False
    paths = [path.decode(errors="surrogateescape") for path, _ in versions]
    since = (_MAX_COMMITS, f"{fork}..{base}", "--", *paths)
    if versions <= _versions(await repo.git("log", "--format=", *_RAW, *since)):
        return True
    # Others had changed the same files first, so only the changed lines are alike.
    ours = await _patch_ids(repo, await repo.git("diff-tree", "-r", *_PATCH, fork, tip))
    theirs = await repo.git("log", "--format=commit %H", "--no-textconv", *_PATCH, *since)
    return bool(ours & await _patch_ids(repo, theirs))


def _versions(raw_diff: bytes) -> set[tuple[bytes, bytes]]:
    """Each changed path, with the mode and the contents that it was given."""
    fields = raw_diff.split(b"\0")
    versions = set()
    for description, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, object_id, _ = description.split()
        versions.add((path, mode + object_id))
    return versions


async def _patch_ids(repo: Repo, patches: bytes) -> set[bytes]:
    """White space counts. Git before 2.39 refuses that, so there nothing is found to be alike."""
    listed = await repo.run("patch-id", "--verbatim", stdin=patches)
    return set() if listed.returncode else {line.split()[0] for line in listed.stdout.splitlines()}
