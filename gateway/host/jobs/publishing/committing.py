"""Makes the commit for a push, runs the repository's hooks, and checks what they have left."""

from __future__ import annotations

import os
from collections.abc import Sequence

from backends.text import paragraphs
from gateway.host.errors import HostError
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.planning.plan import Plan
from gateway.host.jobs.publishing.proposal.text import CREDIT
from gateway.host.jobs.publishing.remote import push_url
from gateway.host.jobs.publishing.staging import (
    commit_index,
    identity_variables,
    stage_entries,
    write,
)
from gateway.host.subprocesses import failure
from gateway.host.workspace.changes.change import ABSENT
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo, nul_terminated
from gateway.model.quotation import plain_name

# Through a shell, since a hook may have no #! line.
_RUN_IF_EXECUTABLE = 'if [ -f "$0" ] && [ -x "$0" ]; then "$0" "$@"; fi'


async def commit_all(branch: ForgeBranch, plan: Plan) -> str:
    """Commit whatever is not held back, if there is any such thing, and return HEAD's id."""
    repo = branch.checkout.repo
    if plan.holdback.squash_onto:
        await _take_back_our_commits(branch, plan)
    staged = await _stage(repo, plan)
    problem = await _commit_staged(branch, plan)
    # A formatter's hook mends the files and then fails, so that people add them and try again.
    if problem and await _stage(repo, plan) != staged:
        problem = await _commit_staged(branch, plan)
    if problem:
        raise _refusal(repo, "git, or one of the repository's hooks, refused the commit", problem)
    return await repo.query("rev-parse", "HEAD")


async def _stage(repo: Repo, plan: Plan) -> str:
    """Return the tree that the index holds afterwards."""
    await write(repo, "add", "--all")
    new_files = [change.path for change in plan.changes if change.before == ABSENT and change.saved]
    if new_files:  # they were approved, even if the agent has told its git to ignore them
        await _for_paths(repo, new_files, "add", "--force")
    if plan.holdback.paths:
        await _for_paths(repo, plan.holdback.paths, "reset", "--quiet")
    return await write(repo, "write-tree")


async def _commit_staged(branch: ForgeBranch, plan: Plan) -> str | None:
    """Return how it failed, if it did."""
    repo = branch.checkout.repo
    comparison = await repo.run("diff-index", "--cached", "--quiet", "HEAD", "--")
    has_staged_changes = bool(comparison.returncode)
    if not has_staged_changes:
        return None
    completed = await repo.run(
        "commit",
        "--quiet",
        "--cleanup=whitespace",
        "--file=-",
        hooks=True,
        writable=repo.history_paths,
        env=await identity_variables(repo),
        stdin=_message(branch, plan).encode(),
    )
    return failure(completed)


def _refusal(repo: Repo, what_happened: str, problem: str) -> HostError:
    return HostError(
        f"Nothing was pushed: {what_happened}. Ask the agent to mend that, and send `!pr` again.\n"
        f"{repo.commands.quote(problem)}"
    )


def _message(branch: ForgeBranch, plan: Plan) -> str:
    body = plan.proposal.description if plan.is_update else ""
    credit = f"{CREDIT} {plain_name(branch.context.spec.author)}"
    return f"{paragraphs(plan.proposal.title, body, credit)}\n"


async def _take_back_our_commits(branch: ForgeBranch, plan: Plan) -> None:
    """Undo our unpushed commits and keep the files, so that one commit can replace them.

    If we had merged the base branch, a merge without our work is left.
    """
    repo = branch.checkout.repo
    parents = plan.holdback.squash_onto
    start = parents[0]
    if len(parents) > 1:
        work = plan.work
        committed, _ = await work.baseline.committed(branch.checkout.view, work.head)
        await write(repo, "read-tree", "--reset", work.head)
        await stage_entries(repo, {change.path: change.before for change in committed})
        start = await commit_index(repo, parents, f"Merge branch '{plan.base}' into {plan.name}")
    await write(repo, "reset", "--soft", start, "--")


async def _for_paths(repo: Repo, paths: Sequence[str], *args: str) -> None:
    from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
    await write(repo, *args, *from_input, stdin=nul_terminated(paths))


async def insist_on_approved(repo: Repo, commit: str, plan: Plan, *, hooks_may_edit: bool) -> None:
    """Raise `HostError` unless the commit, and each one on the way, has only what was approved.

    With `hooks_may_edit`, a formatter may have changed the approved files, but no others.
    """
    changes, touched = await plan.work.baseline.committed(repo, commit)
    approved = {change.path: change for change in plan.changes}
    may_be_touched = set(approved)
    if not plan.holdback.squash_onto:
        may_be_touched |= plan.work.touched
    surprises = touched - may_be_touched
    for change in changes:
        expected = approved.get(change.path)
        is_edited = expected and expected.saved and expected.after != change.after
        if not expected or (is_edited and not hooks_may_edit):
            surprises.add(change.path)
    if surprises:
        raise HostError(
            f"Nothing was pushed: {list_paths(sorted(surprises))} in the commit differ from what "
            "was approved. A hook may have changed them. Send `!pr` again to see them as they are."
        )


async def run_pre_push_hook(branch: ForgeBranch, name: str, commit: str) -> None:
    """Run the hook, if there is one, with the arguments and the input that git would give it.

    An agent may have written it, so it runs apart from the push, without the credentials.
    """
    checkout = branch.checkout
    repo = checkout.repo
    remote = branch.remote.name
    located = await repo.run("rev-parse", "--git-path", "hooks/pre-push", hooks=True)
    hook = repo.root / os.fsdecode(located.stdout).strip()
    url = await push_url(checkout, remote)
    local_ref = await repo.query("symbolic-ref", "--quiet", "HEAD") or "HEAD"
    remote_commit = branch.tip or "0" * len(commit)  # git's way to say that the branch is new
    completed = await repo.commands.run(
        ["/bin/sh", "-c", _RUN_IF_EXECUTABLE, str(hook), remote, without_credentials(url)],
        repo.root,
        env={"GIT_LFS_SKIP_PUSH": "1"},  # the host uploads large files itself
        stdin=f"{local_ref} {commit} refs/heads/{name} {remote_commit}\n".encode(),
    )
    if problem := failure(completed):
        raise _refusal(repo, "the pre-push hook refused", problem)
