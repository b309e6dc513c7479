"""The state of the operator's repository and its remote, by which a stale spare is recognised."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass

from backends.process.tasks import cancel_and_wait
from gateway.host.workspace.git.branches import USUAL_DEFAULTS, current_branch
from gateway.host.workspace.git.config import Setting, read_settings
from gateway.host.workspace.git.remote_watch import NO_PROMPTS
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.own_checkout import BRANCH_PREFIX

REMOTE_SECONDS = 5  # a new conversation waits this long at most, and then goes without the spare
_BRANCHES = "refs/heads/"

Refs = dict[str, str]  # the commit of each ref, or the name of the ref that it stands for


@dataclass(frozen=True, kw_only=True)
class RepositoryState:
    settings: list[Setting]  # git's
    copied_files: dict[str, int]  # what a clone gets a copy of, with each one's time of change
    current_branch: str
    local_refs: Refs
    remote_refs: Refs

    def gives_same_checkout(self, other: RepositoryState, base: str, *, is_clone: bool) -> bool:
        """Whether a checkout of `base` would be the same in both states.

        A worktree has no copies of hooks. Its set-up command may well rewrite the shared ones.
        """
        has_same_copies = not is_clone or self.copied_files == other.copied_files
        return has_same_copies and self._for_base(base) == other._for_base(base)

    def _for_base(self, base: str) -> tuple[object, ...]:
        base_ref = f"{_BRANCHES}{base}"
        # Where no base is configured, the first of these that exists decides.
        pointers = {ref: value for ref, value in self.local_refs.items() if ref.endswith("/HEAD")}
        usual = [name for name in USUAL_DEFAULTS if f"{_BRANCHES}{name}" in self.local_refs]
        choice = self.remote_refs.get("HEAD") or pointers or usual or self.current_branch
        commits = (self.local_refs.get(base_ref), self.remote_refs.get(base_ref))
        return self.settings, choice, commits


async def read_repository_state(
    main: Repo, remote: str, *, remote_chooses_base: bool
) -> RepositoryState:
    """Raises `HostError` if git fails, as when the remote cannot be reached."""
    # A new conversation waits for these, so they run side by side.
    remote_refs = asyncio.create_task(_remote_refs(main, remote, with_head=remote_chooses_base))
    settings = asyncio.create_task(settings_of(main))
    try:
        return RepositoryState(
            local_refs=await _local_refs(main, remote),
            copied_files=_copied_files(main),
            current_branch=current_branch(main),
            settings=await settings,
            remote_refs=await remote_refs,
        )
    finally:
        await cancel_and_wait(remote_refs, settings)


async def settings_of(main: Repo) -> list[Setting]:
    """Git's settings, without those for single branches, which change with everyday work."""
    return [each for each in await read_settings(main) if not each[0].startswith("branch.")]


async def _local_refs(main: Repo, remote: str) -> Refs:
    fields = "--format=%(refname) %(symref) %(objectname)"
    listing = await main.git("for-each-ref", fields, _BRANCHES, f"refs/remotes/{remote}/HEAD")
    lines = [line.split(" ") for line in os.fsdecode(listing).splitlines()]
    return {ref: target or commit for ref, target, commit in lines if not _is_ours(ref)}


async def _remote_refs(main: Repo, remote: str, *, with_head: bool) -> Refs:
    if not remote:
        return {}
    if with_head:  # then the server sends all its refs, such as one for each pull request
        selection = ["--symref", "--", remote, "HEAD", f"{_BRANCHES}*", "refs/tags/*"]
    else:
        selection = ["--heads", "--tags", "--", remote]
    listing = await main.unconfined(REMOTE_SECONDS).git("ls-remote", *selection, env=NO_PROMPTS)
    refs: Refs = {}
    for line in os.fsdecode(listing).splitlines():
        value, _, ref = line.partition("\t")
        if not _is_ours(ref):
            refs.setdefault(ref, value)  # what HEAD stands for comes before its commit
    return refs


def _is_ours(ref: str) -> bool:
    return ref.startswith(f"{_BRANCHES}{BRANCH_PREFIX}")


def _copied_files(main: Repo) -> dict[str, int]:
    times = {}
    for path in (main.common_dir / "info/exclude", *main.common_dir.glob("hooks/*")):
        with suppress(OSError):
            times[path.name] = path.stat().st_ctime_ns
    return times
