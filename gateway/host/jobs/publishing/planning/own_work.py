"""Tells our unpublished work from what the remote's branch and the base branch have already."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import (
    changes_between,
    commits_of,
    merge_bases,
    paths_changed_by,
)
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.git.branches import contains
from gateway.host.workspace.git.repo import Repo


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """The commits against which our own work is measured: what they hold is not the agent's."""

    published: str  # the newest commit that our branch has, or had, on the remote; or empty
    fork_point: str  # the newest commit of the base branch that the checkout has
    ancestor: str  # the newest commit that those two have in common
    base_refs: tuple[str, ...]

    @classmethod
    async def of(cls, branch: ForgeBranch, head: str, published: str) -> Self:
        fork_point = await branch.fork_point_of(head)
        common = await merge_bases(branch.checkout.view, fork_point, published) if published else []
        ancestor = common[0] if common else fork_point
        return cls(
            published=published,
            fork_point=fork_point,
            ancestor=ancestor,
            base_refs=branch.default.refs,
        )

    async def paths_touched(self, repo: Repo, tip: str) -> set[str]:
        """The files that our commits up to `tip` change, even if a later one changes them back."""
        commits = await self._own_commits(repo, tip, "--no-merges")
        touched = set(await paths_changed_by(repo, commits))
        for merge in await self._own_commits(repo, tip, "--merges"):
            for path in await paths_changed_by(repo, [merge]):
                # Git shows no hunk if the file is just both sides' changes put together.
                patch = await repo.git("diff-tree", "--cc", "--text", "-U0", merge, "--", path)
                if b"\n@@@" in patch:
                    touched.add(path)
        return touched

    async def paths_merged(self, repo: Repo, tip: str) -> set[str]:
        """The files that a merge of ours has made from both sides, with a conflict or without."""
        return set(await paths_changed_by(repo, await self._own_commits(repo, tip, "--merges")))

    async def own_changes(
        self, repo: Repo, since_ancestor: Sequence[Change], touched: Collection[str]
    ) -> list[Change]:
        """Our changes, each from what the file would be without our work to what it is.

        `since_ancestor` are all changes since `ancestor`, whoever made them. A file that merely
        combines the branch's and the base's changes is left out, unless it is among `touched`.
        """
        present = _by_path(since_ancestor)
        on_branch = _by_path(
            await changes_between(repo, self.ancestor, self.published or self.ancestor)
        )
        on_base = _by_path(await changes_between(repo, self.ancestor, self.fork_point))
        changes = []
        for path, any_change in sorted((present | on_base | on_branch).items()):
            at_ancestor = any_change.before
            actual = present[path].after if path in present else at_ancestor
            sides = [side[path].after for side in (on_branch, on_base) if path in side]
            is_both_merged = len(set(sides)) > 1 and actual not in (at_ancestor, *sides)
            if is_both_merged and path not in touched:
                continue
            expected = sides[0] if sides else at_ancestor
            if actual != expected:
                changes.append(Change(path, expected, actual))
        return changes

    async def committed(self, repo: Repo, tip: str) -> tuple[list[Change], set[str]]:
        """Our changes up to `tip`, and every path that they or the commits on the way touch."""
        touched = await self.paths_touched(repo, tip)
        since_ancestor = await changes_between(repo, self.ancestor, tip)
        changes = await self.own_changes(repo, since_ancestor, touched)
        return changes, touched | {change.path for change in changes}

    async def _own_commits(self, repo: Repo, tip: str, kind: str) -> list[str]:
        if tip in (self.published, self.fork_point):
            return []
        if not self.published:
            return await commits_of(repo, tip, kind, without=self.base_refs)
        no_copies = ("--cherry-pick", "--left-only")
        both = f"{tip}...{self.published}"
        return await commits_of(repo, both, kind, *no_copies, without=self.base_refs)


@dataclass(frozen=True, kw_only=True)
class OwnWork:
    head: str
    baseline: Baseline
    changes: list[Change]  # committed or not
    uncommitted: list[Change]
    touched: set[str]  # by our unpushed commits


async def own_work(branch: ForgeBranch, published: str) -> OwnWork:
    """`published` is the remote's commit to compare with, if there is one."""
    view = branch.checkout.view
    checkpoints = branch.context.workspace.checkpoints
    head = await view.head()
    baseline = await Baseline.of(branch, head, published)
    _, touched = await baseline.committed(view, head)
    uncommitted = await checkpoints.since(Checkpoint(head))
    since_ancestor = uncommitted
    if baseline.ancestor != head:
        since_ancestor = await checkpoints.since(Checkpoint(baseline.ancestor))
    edited = touched | {change.path for change in uncommitted}
    return OwnWork(
        head=head,
        baseline=baseline,
        changes=await baseline.own_changes(view, since_ancestor, edited),
        uncommitted=uncommitted,
        touched=touched,
    )


async def published_commit(branch: ForgeBranch) -> str:
    """The commit to use as `Baseline.published`.

    If the branch was deleted or its pull request closed, that is the last commit that we shared
    with it, since the branch may have had other people's commits.
    """
    if branch.tip:
        return branch.tip
    view = branch.checkout.view
    shared = await branch.shared()
    return shared if shared and await contains(view, await view.head(), shared) else ""


def _by_path(changes: Sequence[Change]) -> dict[str, Change]:
    return {change.path: change for change in changes}
