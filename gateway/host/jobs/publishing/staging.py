"""Changes the index and makes commits, without running any of the repository's hooks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from gateway.host.workspace.changes.change import ABSENT, Entry
from gateway.host.workspace.git.config import config_parameters
from gateway.host.workspace.git.repo import FALLBACK_IDENTITY, Repo, nul_terminated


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
            missing.append((key, value))
    return config_parameters(missing) if missing else {}
