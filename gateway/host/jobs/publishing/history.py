"""Questions about commits and how they are related. Nothing here changes a repository."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from gateway.host.workspace.changes.change import Change, read_raw_diff
from gateway.host.workspace.git.repo import Repo, as_lines


async def has_commit(repo: Repo, commit: str) -> bool:
    return bool(commit and await repo.commit_of(f"{commit}^{{commit}}"))


async def merge_bases(repo: Repo, tip: str, *others: str) -> list[str]:
    """The newest commits that `tip` has in common with the others, taken together."""
    return (await repo.query("merge-base", "--all", tip, *filter(None, others))).split()


async def independent(repo: Repo, *commits: str) -> tuple[str, ...]:
    """Those that are in the history of none of the others, in the order given."""
    given = list(dict.fromkeys(filter(None, commits)))
    if len(given) == 1:
        return tuple(given)
    kept = (await repo.git("merge-base", "--independent", *given)).decode().split()
    return tuple(commit for commit in given if commit in kept)


async def commits_of(repo: Repo, tip: str, *options: str, without: Iterable[str]) -> list[str]:
    """The commits that `tip` has and none of `without` does, oldest first."""
    order = ("--topo-order", "--reverse")
    listing = await repo.git("rev-list", *order, *options, tip, "--not", *filter(None, without))
    return listing.decode().split()


async def messages_of(repo: Repo, commits: Sequence[str]) -> list[str]:
    if not commits:
        return []
    options = ("--no-walk=unsorted", "--stdin", "--no-show-signature", "-z", "--format=%B")
    listing = await repo.git("log", *options, stdin=as_lines(commits))
    return listing.decode(errors="replace").split("\0")[:-1]


async def paths_changed_by(repo: Repo, commits: Sequence[str]) -> list[str]:
    """The files that the commits change. For a merge, those that differ from every parent."""
    if not commits:
        return []
    options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    listing = await repo.git("diff-tree", *options, stdin=as_lines(commits))
    return [path for path in os.fsdecode(listing).split("\0") if path]


async def changes_between(repo: Repo, old: str, new: str) -> list[Change]:
    if old == new:
        return []
    return read_raw_diff(await repo.git("diff-tree", "-r", "-z", old, new))
