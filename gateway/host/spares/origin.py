"""All outside a spare that it was made from, to tell whether a new checkout would be the same."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass

from backends.process.tasks import cancel_and_wait
from gateway.host.workspace.clones.plumbing import Setting, read_settings
from gateway.host.workspace.git.branches import current_branch
from gateway.host.workspace.git.remote_watch import NO_PROMPTS
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.own_checkout import BRANCH_PREFIX

REMOTE_SECONDS = 5  # a new conversation waits this long at most, and then goes without the spare
_BRANCHES = "refs/heads/"
_USUAL_BASES = ("main", "master")

Refs = dict[str, str]  # the commit of each ref, or the name of the ref that it stands for


@dataclass(frozen=True, kw_only=True)
class Origin:
    settings: list[Setting]  # git's
    copied_files: dict[str, int]  # hooks and the list of ignored files, with their times of change
    current_branch: str
    local_refs: Refs
    remote_refs: Refs

    def gives_same_checkout(self, other: Origin, base: str) -> bool:
        """Whether they differ at most in branches and tags that a checkout does not start from."""
        return self._for_base(base) == other._for_base(base)

    def _for_base(self, base: str) -> tuple[object, ...]:
        base_ref = f"{_BRANCHES}{base}"
        # These decide which branch is the base, where none is configured.
        pointers = {ref: value for ref, value in self.local_refs.items() if ref.endswith("/HEAD")}
        usual = [name for name in _USUAL_BASES if f"{_BRANCHES}{name}" in self.local_refs]
        choice = (pointers, usual, self.current_branch, self.remote_refs.get("HEAD"))
        commits = (self.local_refs.get(base_ref), self.remote_refs.get(base_ref))
        return self.settings, self.copied_files, choice, commits


async def read_origin(main: Repo, remote: str, *, remote_chooses_base: bool) -> Origin:
    """Raises `HostError` if git fails, as when the remote cannot be reached."""
    # A new conversation waits for these, so they run side by side.
    remote_refs = asyncio.create_task(_remote_refs(main, remote, with_head=remote_chooses_base))
    settings = asyncio.create_task(read_settings(main))
    try:
        return Origin(
            local_refs=await _local_refs(main, remote),
            copied_files=_copied_files(main),
            current_branch=current_branch(main),
            # Those of single branches come and go with the operator's own work.
            settings=[each for each in await settings if not each[0].startswith("branch.")],
            remote_refs=await remote_refs,
        )
    finally:
        await cancel_and_wait(remote_refs, settings)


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
