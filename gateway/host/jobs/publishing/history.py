"""Questions about commits, and the few steps that make or move one without hooks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from gateway.host.workspace.changes.change import ABSENT, Change, Entry, read_raw_diff
from gateway.host.workspace.clones.plumbing import as_lines
from gateway.host.workspace.git.repo import FALLBACK_IDENTITY, Repo, nul_terminated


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
    """Oldest first."""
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
    """For a merge, the files that differ from each of its parents."""
    if not commits:
        return []
    options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    listing = await repo.git("diff-tree", *options, stdin=as_lines(commits))
    return [path for path in os.fsdecode(listing).split("\0") if path]


async def changes_between(repo: Repo, old: str, new: str) -> list[Change]:
    if old == new:
        return []
    return read_raw_diff(await repo.git("diff-tree", "-r", "-z", old, new))


async def write(repo: Repo, *args: str, stdin: bytes = b"") -> str:
    """Run a command that changes the index, the objects or a ref, and return its output."""
    # The contents of large files are on a server, which is out of reach from a sandbox.
    output = await repo.git(
        *args, writable=repo.history_paths, env={"GIT_LFS_SKIP_SMUDGE": "1"}, stdin=stdin
    )
    return os.fsdecode(output).strip()


async def stage_paths(repo: Repo, paths: Iterable[str]) -> None:
    """Give the index what these files hold, even if they are ignored or missing."""
    options = ("--add", "--remove", "--replace", "-z", "--stdin")
    await write(repo, "update-index", *options, stdin=nul_terminated(paths))


async def stage_entries(repo: Repo, entries: Mapping[str, Entry]) -> None:
    """Set these paths in the index, whatever the files hold."""
    removed = [path for path, entry in entries.items() if entry == ABSENT]
    lines = [f"{entry}\t{path}" for path, entry in entries.items() if entry != ABSENT]
    if removed:
        options = ("--force-remove", "-z", "--stdin")
        await write(repo, "update-index", *options, stdin=nul_terminated(removed))
    if lines:
        await write(repo, "update-index", "-z", "--index-info", stdin=nul_terminated(lines))


async def commit_index(
    repo: Repo, parents: Sequence[str], message: str, author: Sequence[str] = ()
) -> str:
    """Return a new commit of what the index holds. `author` is a name, an address and a date."""
    env = await identity_variables(repo)
    if author:
        env["GIT_AUTHOR_NAME"], env["GIT_AUTHOR_EMAIL"], env["GIT_AUTHOR_DATE"] = author
    arguments = ["commit-tree", await write(repo, "write-tree")]
    for parent in parents:
        arguments += ["-p", parent]
    commit = await repo.git(
        *arguments, writable=repo.history_paths, env=env, stdin=os.fsencode(f"{message}\n")
    )
    return commit.decode().strip()


async def identity_variables(repo: Repo) -> dict[str, str]:
    """Give git a name and an address for a commit, where none is configured."""
    missing = []
    for key, value in FALLBACK_IDENTITY.items():
        if not await repo.query("config", key):
            missing.append(f"'{key}={value}'")
    return {"GIT_CONFIG_PARAMETERS": " ".join(missing)} if missing else {}
