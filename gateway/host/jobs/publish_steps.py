"""The three steps of publishing: commit, push, and open a pull request."""

from __future__ import annotations

import os
import re
import shutil

from gateway.host.errors import HostError
from gateway.host.jobs.publish_filter import Holdback
from gateway.host.subprocesses import failure
from gateway.host.workspace.git import Repo
from gateway.host.workspace.worktrees import Worktree

_FALLBACK_IDENTITY = {"user.name": "threadhand", "user.email": "threadhand@localhost"}
_ONLY_THIS_REF = ("--no-follow-tags", "--recurse-submodules=no")
_PULL_REQUEST_LINK = re.compile(rb"https?://\S+/pull/\d+")


async def commit_all(repo: Repo, message: str, holdback: Holdback) -> str:
    """Commit whatever is not held back, if there is any such thing, and return HEAD's id."""
    if holdback.squash_onto:
        await repo.git("reset", "--soft", holdback.squash_onto, "--", writable=repo.history_paths)
    await repo.git("add", "--all", writable=repo.history_paths)
    if holdback.paths:
        await repo.git(
            "reset",
            "--quiet",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
            writable=repo.history_paths,
            stdin=b"\0".join(map(os.fsencode, holdback.paths)),
        )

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


async def _identity_variables(repo: Repo) -> dict[str, str]:
    """Give git a name and an address for the commit, where none is configured."""
    missing = []
    for key, value in _FALLBACK_IDENTITY.items():
        if not await repo.query("config", key):
            missing.append(f"'{key}={value}'")
    return {"GIT_CONFIG_PARAMETERS": " ".join(missing)} if missing else {}


async def push(worktree: Worktree, remote: str, commit: str) -> None:
    """An agent may have written the pre-push hook, so it runs apart, without the credentials."""
    ref = f"refs/heads/{worktree.branch}"
    await _run_pre_push_hook(worktree, remote, ref, commit)
    online = worktree.main.unconfined()
    await online.git("push", "--quiet", *_ONLY_THIS_REF, "--", remote, f"{commit}:{ref}")


async def _run_pre_push_hook(worktree: Worktree, remote: str, ref: str, commit: str) -> None:
    """Run the hook, if there is one, with the arguments and the input that git would give it."""
    repo = worktree.repo
    located = await repo.run("rev-parse", "--git-path", "hooks/pre-push", hooks=True)
    hook = repo.root / os.fsdecode(located.stdout).strip()
    if not (hook.is_file() and os.access(hook, os.X_OK)):
        return

    url = await worktree.main.query("remote", "get-url", "--push", remote)
    remote_commit = await repo.commit_of(f"refs/remotes/{remote}/{worktree.branch}")
    if not remote_commit:
        remote_commit = "0" * len(commit)  # git's way to say that the branch is new
    completed = await repo.commands.run(
        ["/bin/sh", "-c", '"$0" "$@"', str(hook), remote, url],  # a hook may have no #! line
        repo.root,
        stdin=f"{ref} {commit} {ref} {remote_commit}\n".encode(),
    )
    if problem := failure(completed):
        raise HostError(f"The pre-push hook refused the push:\n{repo.commands.quote(problem)}")


async def open_pull_request(worktree: Worktree, base: str, title: str, body: str) -> str:
    """Return a sentence for the reply: the link, or why there is none."""
    commands = worktree.main.unconfined().commands
    program = shutil.which("gh", path=commands.env.get("PATH"))
    if not program:
        return "Open a pull request from that branch: `gh` is not installed here."

    argv = [program, "pr", "create", "--draft"]
    options = {"head": worktree.branch, "base": base, "title": title, "body-file": "-"}
    argv += [f"--{name}={value}" for name, value in options.items() if value]
    completed = await commands.run(
        argv, worktree.main.root, env={"GH_PROMPT_DISABLED": "1"}, stdin=body.encode()
    )
    # When the branch has a pull request already, gh fails and names it.
    if link := _PULL_REQUEST_LINK.search(completed.stdout + completed.stderr):
        opening = "Updated" if completed.returncode else "Opened a draft:"
        return f"{opening} {link[0].decode(errors='replace')}"
    problem = commands.quote(failure(completed) or "it gave no link")
    return f"Open a pull request from that branch: `gh` could not.\n{problem}"
