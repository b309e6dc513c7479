"""A repository's default branch, and where a conversation's new branch starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.host.workspace.git import Repo
from gateway.host.workspace.reporter import Reporter

_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
FETCH_SECONDS = 20
_FETCH_ATTEMPTS = 2  # a fetch can trip over another conversation's fetch or half-made worktree


@dataclass(frozen=True)
class DefaultBranch:
    name: str  # empty when there is no such branch, and HEAD's commit stands in for it
    remote: str  # empty when the repository has none
    refs: tuple[str, ...]  # the local branch and the remote one, or their commits, if they exist


async def default_branch(main: Repo, base: str = "") -> DefaultBranch:
    """`base`, else the branch that the remote declares, `main`, `master` or the current one."""
    remote = await _main_remote(main)
    tracking = f"refs/remotes/{remote or 'origin'}/"
    declared = await main.query("symbolic-ref", "--quiet", f"{tracking}HEAD")
    current = await main.query("symbolic-ref", "--quiet", "--short", "HEAD")
    for name in filter(None, (base, declared.removeprefix(tracking), "main", "master", current)):
        candidates = (f"refs/heads/{name}", f"{tracking}{name}")
        refs = [ref for ref in candidates if await main.commit_of(ref)]
        if refs:
            return DefaultBranch(name, remote, tuple(refs))
    head = await main.commit_of("HEAD")
    return DefaultBranch(name="", remote=remote, refs=(head,) if head else ())


async def starting_point(
    main: Repo, default: DefaultBranch, branch: str, reporter: Reporter
) -> str:
    """The conversation's pushed branch if there is one, else the newer default branch."""
    if remote := default.remote:
        if not await _fetch(main, remote, (default.name, branch)):
            reporter.notice(f"`git fetch {remote}` failed, so this worktree may start out of date.")
        pushed = f"refs/remotes/{remote}/{branch}"
        if await main.commit_of(pushed):
            return pushed
    return await newer_of(main, default)


async def newer_of(repo: Repo, default: DefaultBranch) -> str:
    """The remote's default branch, unless the local one has commits that it lacks."""
    # If the default branch exists on one side only, these two are the same.
    local_ref = default.refs[0]
    remote_ref = default.refs[-1]
    comparison = await repo.run("merge-base", "--is-ancestor", local_ref, remote_ref)
    local_is_behind = comparison.returncode == 0
    return remote_ref if local_is_behind else local_ref


async def _main_remote(main: Repo) -> str:
    remotes = (await main.query("remote")).split()
    if "origin" in remotes:
        return "origin"
    return remotes[0] if remotes else ""


async def _fetch(main: Repo, remote: str, branches: Iterable[str]) -> bool:
    """Fetch those of the branches that the remote has. Return whether that worked."""
    # Use patterns, since a fetch fails on a plain name that the remote lacks.
    refspecs = [f"+refs/heads/{name}*:refs/remotes/{remote}/{name}*" for name in branches if name]
    online = main.unconfined(FETCH_SECONDS)
    for _ in range(_FETCH_ATTEMPTS):
        completed = await online.run("fetch", *_FETCH_OPTIONS, "--", remote, *refspecs)
        if completed.returncode == 0 or completed.timed_out:
            break
    return completed.returncode == 0
