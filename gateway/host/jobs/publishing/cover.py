"""Decides whether an earlier approval covers a fix, or the fix needs a card of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.ci_files import ci_files_among
from gateway.host.jobs.publishing.history import commits_of, messages_of
from gateway.host.jobs.publishing.planning.own_work import Baseline
from gateway.host.jobs.publishing.planning.plan import Plan
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.push_record import Fix

# Words in a commit's message that a forge or a CI service acts on.
_SKIPS_CI = re.compile(
    r"\[[^\]\n]{0,20}(skip|no[ _-]?ci)[^\]\n]{0,20}\]|\*\*\*no_ci\*\*\*|^skip-checks:",
    re.IGNORECASE | re.MULTILINE,
)
_CHANGES_AN_ISSUE = re.compile(
    r"\b(clos|fix|resolv|reopen)(e|s|es|ed|ing)?:?\s+([\w./-]*[#!]\d|GH-\d|https?://)",
    re.IGNORECASE,
)


async def reasons_to_ask(branch: ForgeBranch, plan: Plan, fix: Fix) -> list[str]:
    """Why the fix needs a card, in a sentence for each reason.

    A forced push is not among them, since the card says that anyway.
    """
    work = plan.work
    paths = {change.path for change in plan.changes}
    if plan.holdback.squash_onto:  # the agent's commits are not pushed
        paths |= await work.baseline.paths_merged(branch.checkout.view, work.head)
        reasons = _about_paths(paths)
    else:
        reasons = await reasons_in_commits(branch.checkout.view, work.baseline, work.head, paths)
    if fix.let_others_run or set(fix.earlier_work) - set(plan.holdback.paths):
        reasons.append("This also holds earlier work, which no card has covered.")
    if not await branch.is_on_remote(work.baseline.fork_point):
        reasons.append(f"This also holds commits of `{plan.base}` that the remote lacks.")
    return reasons


async def reasons_in_commits(
    repo: Repo, baseline: Baseline, tip: str, uncommitted: Iterable[str] = ()
) -> list[str]:
    """The reasons to ask that come from the files and messages of our unpushed commits."""
    _, touched = await baseline.committed(repo, tip)
    reasons = _about_paths({*touched, *await baseline.paths_merged(repo, tip), *uncommitted})
    commits = await commits_of(repo, tip, without=[baseline.published, *baseline.base_refs])
    messages = await messages_of(repo, commits)
    if any(map(_SKIPS_CI.search, messages)):
        reasons.append("**A commit's message tells CI not to run.**")
    if any(map(_CHANGES_AN_ISSUE.search, messages)):
        reasons.append("A commit's message closes or reopens an issue.")
    return reasons


def _about_paths(paths: Iterable[str]) -> list[str]:
    ci_files = ci_files_among(paths)
    return [f"**This fix touches CI's configuration:** {list_paths(ci_files)}."] if ci_files else []
