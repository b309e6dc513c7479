"""Which commits came from the base branch, or from the conversation's branch on the remote.

An agent can move the refs of its checkout, so none is taken at its word. We go by what the host
has fetched for a clone, by what the operator has committed, and by asking the remote.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gateway.host.errors import HostError
from gateway.host.workspace.changes.glance import ReflogEntry, reflog_since
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.plumbing import FETCH, copy_objects, existing_objects
from gateway.host.workspace.git.branches import FETCH_SECONDS, DefaultBranch, default_branch
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.worktrees.worktree import Worktree

_MAX_REFLOG_ENTRIES = 1_000
# How git's reflog words the making of a commit, as opposed to a move to one that exists.
_MAKES_A_COMMIT = re.compile(
    r"^(commit|cherry-pick|revert|am)\b|\((pick|reword|edit|squash|fixup|continue)\):|Merge made by"
)


@dataclass(frozen=True, kw_only=True)
class TrustedCommits:
    repo: Repo  # as in `Workspace`
    own_checkout: OwnCheckout | None
    reflog_size: int  # when the turn began
    # The rest is for the shared checkout.
    base: str
    may_go_online: bool  # no confined agent can have written the repository's config
    first_turn_ns: int  # since when the conversation's agent could move its branches

    async def newest_among(self, heads: Sequence[str], known: str) -> list[str]:
        """The newest trusted commits that the `heads` lead to, and the commit `known` does not."""
        reflog = reflog_since(self.repo, self.reflog_size)
        if _are_plain_commits(reflog) and list(heads) == [reflog[-1].commit]:
            return []  # the usual case, which must start no process
        # Pushing a commit that was made here does not make it someone else's.
        made_here = {entry.commit for entry in reflog if _MAKES_A_COMMIT.search(entry.reason)}
        await self._make_readable(heads)
        parents = await self._commits(heads, [known])
        foreign = _not_made_here(parents, made_here)
        if not foreign:
            return []
        default = await self._default_branch()
        tips = await self._tips_at_hand(default)
        trusted = foreign - set(await self._commits(heads, [known, *tips]))
        if trusted != foreign:
            tips += await self._tips_on_remote(default)
            trusted = foreign - set(await self._commits(heads, [known, *tips]))
        older = {parent for commit in trusted for parent in parents[commit]}
        return [commit for commit in parents if commit in trusted and commit not in older]

    async def _commits(self, heads: Sequence[str], without: Sequence[str]) -> dict[str, list[str]]:
        """The history of `heads` less that of `without`, oldest first, each with its parents."""
        revisions = [*filter(None, heads), *(f"^{commit}" for commit in without if commit)]
        options = ("--ignore-missing", "--parents", "--topo-order", "--reverse", "--stdin")
        listing = await self.repo.git("rev-list", *options, stdin=as_lines(revisions))
        lines = [line.split() for line in listing.decode().splitlines()]
        return {commit: parents for commit, *parents in lines}

    async def _make_readable(self, commits: Sequence[str]) -> None:
        """Copy into a clone's view the commits that are being merged.

        It has only HEAD's history.
        """
        if isinstance(clone := self.own_checkout, Clone):
            view = clone.view
            if others := [commit for commit in commits if commit != view.last_head]:
                with suppress(HostError):  # an agent may have made the id up
                    known = [view.last_head, *view.shared_commits]
                    await copy_objects(view, clone.repo.git_dir, others, known)

    async def _default_branch(self) -> DefaultBranch:
        if self.own_checkout:
            return await self.own_checkout.default_branch()
        return await default_branch(self.repo, self.base)

    async def _tips_at_hand(self, default: DefaultBranch) -> list[str]:
        """The trusted commits that are known without asking the remote."""
        own = self.own_checkout
        if isinstance(own, Clone):
            return [*default.refs, await own.pushed_commit(default.remote)]
        ref = f"refs/heads/{default.name}"
        if ref not in default.refs:
            return []
        if own:
            return await _as_the_operator_left(own.main, ref)
        return [await self.repo.commit_of(ref)] if self._is_older_than_conversation(ref) else []

    def _is_older_than_conversation(self, ref: str) -> bool:
        for name in (ref, "packed-refs"):
            with suppress(OSError):
                return (self.repo.common_dir / name).lstat().st_ctime_ns < self.first_turn_ns
        return False

    async def _tips_on_remote(self, default: DefaultBranch) -> list[str]:
        own = self.own_checkout
        if not default.remote or not (own or self.may_go_online):
            return []
        online = (own.main if own else self.repo).unconfined(FETCH_SECONDS)
        branches = [default.name]
        if isinstance(own, Worktree | Clone):
            branches.append(own.forge_branch or own.branch)
        tips = await _ask_remote(online, default.remote, branches)

        # The remote may have moved on since the agent fetched.
        present = await existing_objects(self.repo, tips.values())
        missing = [ref for ref, commit in tips.items() if commit not in present]
        if missing and isinstance(own, Clone):
            await own.mirror.refresh(own.main)
        elif missing:
            await online.run(*FETCH, "--no-tags", "--refmap=", "--", default.remote, *missing)
        return list(tips.values())


def _are_plain_commits(reflog: Sequence[ReflogEntry]) -> bool:
    return bool(reflog) and all(entry.reason.startswith("commit:") for entry in reflog)


def _not_made_here(parents: dict[str, list[str]], made_here: Collection[str]) -> set[str]:
    """The commits that neither are among `made_here` nor build on one that is."""
    own = set()
    for commit in parents:
        if commit in made_here or any(parent in own for parent in parents[commit]):
            own.add(commit)
    return set(parents) - own


async def _as_the_operator_left(main: Repo, ref: str) -> list[str]:
    """The branch's latest commit that the operator's checkout has been on, if there is one.

    A ref that is moved from a worktree leaves no trace in the reflog of that checkout's HEAD.
    """
    reflog = ("rev-list", "--walk-reflogs", f"--max-count={_MAX_REFLOG_ENTRIES}")
    checked_out = set((await main.query(*reflog, "HEAD", "--")).split())
    positions = (await main.query(*reflog, ref, "--")).split()
    return [commit for commit in positions if commit in checked_out][:1]


async def _ask_remote(online: Repo, remote: str, branches: Sequence[str]) -> dict[str, str]:
    """The commit of each branch, by its ref. Empty if the remote cannot be reached."""
    refs = [f"refs/heads/{name}" for name in branches if name]
    listing = await online.run("ls-remote", "--heads", "--", remote, *refs)
    lines = [line.partition("\t") for line in os.fsdecode(listing.stdout).splitlines()]
    return {ref: commit for commit, _, ref in lines if ref in refs}
