"""The steps of publishing around the push: the commit, the hook, and the pull request."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence

from gateway.host.errors import HostError
from gateway.host.jobs.publishing.holdback import Holdback
from gateway.host.subprocesses import failure
from gateway.host.workspace.changes import ABSENT, Change
from gateway.host.workspace.git import FALLBACK_IDENTITY, Repo, nul_terminated
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.remote_urls import without_credentials

# Through a shell, since a hook may have no #! line.
_RUN_IF_EXECUTABLE = 'if [ -f "$0" ] && [ -x "$0" ]; then "$0" "$@"; fi'
_PULL_REQUEST_LINK = re.compile(rb"https?://\S+/pull/\d+")


async def commit_all(
    repo: Repo, message: str, changes: Sequence[Change], holdback: Holdback
) -> str:
    """Commit whatever is not held back, if there is any such thing, and return HEAD's id."""
    if holdback.squash_onto:
        await repo.git("reset", "--soft", holdback.squash_onto, "--", writable=repo.history_paths)
    await repo.git("add", "--all", writable=repo.history_paths)
    new_files = [change.path for change in changes if change.before == ABSENT and change.saved]
    if new_files:  # they were approved, even if the agent has told its git to ignore them
        await _for_paths(repo, new_files, "add", "--force")
    if holdback.paths:
        await _for_paths(repo, holdback.paths, "reset", "--quiet")

    comparison = await repo.run("diff-index", "--cached", "--quiet", "HEAD", "--")
    has_staged_changes = bool(comparison.returncode)
    if has_staged_changes:
        await repo.git(
            "commit",
            "--quiet",
            "--file=-",
            hooks=True,
            writable=repo.history_paths,
            env=await _identity_variables(repo),
            stdin=message.encode(),
        )
    return await repo.query("rev-parse", "HEAD")


async def _for_paths(repo: Repo, paths: Sequence[str], *args: str) -> None:
    from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
    await repo.git(*args, *from_input, writable=repo.history_paths, stdin=nul_terminated(paths))


async def _identity_variables(repo: Repo) -> dict[str, str]:
    """Give git a name and an address for the commit, where none is configured."""
    missing = []
    for key, value in FALLBACK_IDENTITY.items():
        if not await repo.query("config", key):
            missing.append(f"'{key}={value}'")
    return {"GIT_CONFIG_PARAMETERS": " ".join(missing)} if missing else {}


async def run_pre_push_hook(checkout: OwnCheckout, remote: str, commit: str) -> None:
    """Run the hook, if there is one, with the arguments and the input that git would give it.

    An agent may have written it, so it runs apart from the push, without the credentials.
    """
    repo = checkout.repo
    located = await repo.run("rev-parse", "--git-path", "hooks/pre-push", hooks=True)
    hook = repo.root / os.fsdecode(located.stdout).strip()
    url = await checkout.main.query("remote", "get-url", "--push", remote)
    ref = f"refs/heads/{checkout.branch}"
    remote_commit = await checkout.pushed_commit(remote)
    if not remote_commit:
        remote_commit = "0" * len(commit)  # git's way to say that the branch is new
    completed = await repo.commands.run(
        ["/bin/sh", "-c", _RUN_IF_EXECUTABLE, str(hook), remote, without_credentials(url)],
        repo.root,
        stdin=f"{ref} {commit} {ref} {remote_commit}\n".encode(),
    )
    if problem := failure(completed):
        raise HostError(f"The pre-push hook refused the push:\n{repo.commands.quote(problem)}")


async def open_pull_request(checkout: OwnCheckout, base: str, title: str, body: str) -> str:
    """Return a sentence for the reply: the link, or why there is none."""
    commands = checkout.main.commands
    program = shutil.which("gh", path=commands.env.get("PATH"))
    if not program:
        return "Open a pull request from that branch: `gh` is not installed here."

    argv = [program, "pr", "create", "--draft"]
    options = {"head": checkout.branch, "base": base, "title": title, "body-file": "-"}
    argv += [f"--{name}={value}" for name, value in options.items() if value]
    completed = await commands.run(
        argv, checkout.main.root, env={"GH_PROMPT_DISABLED": "1"}, stdin=body.encode()
    )
    # When the branch has a pull request already, gh fails and names it.
    if link := _PULL_REQUEST_LINK.search(completed.stdout + completed.stderr):
        opening = "Updated" if completed.returncode else "Opened a draft:"
        return f"{opening} {link[0].decode(errors='replace')}"
    problem = commands.quote(failure(completed) or "it gave no link")
    return f"Open a pull request from that branch: `gh` could not.\n{problem}"
