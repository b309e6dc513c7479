"""A repository's default branch, and where a conversation's new branch starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.workspace.git.repo import Repo, read_short_file

_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
FETCH_SECONDS = 20
USUAL_DEFAULTS = ("main", "master")  # tried in this order, where the remote names no default
_HEAD_IS_IN_A_REFTABLE = ".invalid"
_FETCH_ATTEMPTS = 2  # a fetch can trip over another conversation's fetch or half-made worktree


@dataclass(frozen=True)
class DefaultBranch:
    name: str  # empty when there is no such branch, and HEAD's commit stands in for it
    remote: str  # empty when the repository has none
    refs: tuple[str, ...]  # the local branch and the remote one, or their commits, if they exist


async def default_branch(main: Repo, base: str = "") -> DefaultBranch:
    """The branch `base`, else the one that the remote declares, `main`, `master` or the current.

    Raises `HostError` if there is no branch `base`, since no other can take its place.
    """
    default = await find_default_branch(main, base)
    if base and not default.refs:
        raise missing_base(base, f"`{main.root}` or on its remote")
    return default


def missing_base(base: str, place: str) -> HostError:
    return HostError(
        f"The base branch `{base}` was not found in {place}. Push that branch, or correct the "
        "repository's `base` or the pull request's."
    )


async def find_default_branch(main: Repo, base: str = "") -> DefaultBranch:
    """As `default_branch`, but a `base` that has not been fetched yet has no `refs`."""
    remote = await main_remote(main)
    tracking = f"refs/remotes/{remote or 'origin'}/"
    if base:
        return DefaultBranch(base, remote, await _existing_refs(main, base, tracking))
    declared = await main.query("symbolic-ref", "--quiet", f"{tracking}HEAD")
    current = await main.query("symbolic-ref", "--quiet", "--short", "HEAD")
    for name in filter(None, (declared.removeprefix(tracking), *USUAL_DEFAULTS, current)):
        if refs := await _existing_refs(main, name, tracking):
            return DefaultBranch(name, remote, refs)
    head = await main.commit_of("HEAD")
    return DefaultBranch(name="", remote=remote, refs=(head,) if head else ())


async def _existing_refs(main: Repo, name: str, tracking: str) -> tuple[str, ...]:
    candidates = (f"refs/heads/{name}", f"{tracking}{name}")
    return tuple([ref for ref in candidates if await main.commit_of(ref)])


def current_branch(repo: Repo) -> str:
    """The branch that is checked out, found without starting git. Empty if there is none."""
    head = read_short_file(repo.git_dir, repo.git_dir / "HEAD")
    name = head.removeprefix("ref: refs/heads/")
    return "" if name in (head, _HEAD_IS_IN_A_REFTABLE) else name


async def contains(repo: Repo, tip: str, commit: str) -> bool:
    """Whether `commit` is `tip`, or is in its history."""
    if not tip or not commit:
        return False
    if tip == commit:
        return True
    comparison = await repo.run("merge-base", "--is-ancestor", commit, tip)
    return comparison.returncode == 0


async def newer_of(repo: Repo, default: DefaultBranch) -> str:
    """The remote's default branch, unless the local one has commits that it lacks."""
    # If the default branch exists on one side only, these two are the same.
    local_ref = default.refs[0]
    remote_ref = default.refs[-1]
    local_is_behind = await contains(repo, remote_ref, local_ref)
    return remote_ref if local_is_behind else local_ref


async def main_remote(main: Repo) -> str:
    remotes = (await main.query("remote")).split()
    if "origin" in remotes:
        return "origin"
    return remotes[0] if remotes else ""


async def fetch_branches(main: Repo, remote: str, branches: Iterable[str]) -> bool:
    """Fetch those of the branches that the remote has. Return whether that worked."""
    # Use patterns, since a fetch fails on a plain name that the remote lacks.
    refspecs = [f"+refs/heads/{name}*:refs/remotes/{remote}/{name}*" for name in branches if name]
    online = main.unconfined(FETCH_SECONDS)
    for _ in range(_FETCH_ATTEMPTS):
        completed = await online.run("fetch", *_FETCH_OPTIONS, "--", remote, *refspecs)
        if completed.returncode == 0 or completed.timed_out:
            break
    return completed.returncode == 0


async def delete_branch(main: Repo, name: str) -> None:
    """Try to delete a branch of the operator's repository, whether or not it was merged."""
    # If it were cut short, git would leave a lock there.
    await uninterrupted(main.unconfined().run("branch", "--delete", "--force", name))
