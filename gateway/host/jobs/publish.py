"""Commits a conversation's work, pushes its branch and opens a draft pull request."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from dataclasses import replace

from backends.types import ToolKind, ToolState, ToolStatus
from gateway.host.agent.prompt_text import plain_name
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.diff import pending_changes
from gateway.host.jobs.prompt import can_write
from gateway.host.jobs.publish_filter import Holdback, hold_back
from gateway.host.subprocesses import failure
from gateway.host.workspace.diffstat import diffstat
from gateway.host.workspace.git import Repo
from gateway.host.workspace.worktrees import DefaultBranch, Worktree, default_branch
from gateway.model.runner import Outcome, ToolRecord
from gateway.text import printable_path

_IDENTITY = {"user.name": "threadhand", "user.email": "threadhand@localhost"}


async def publish(run: JobContext) -> Outcome:
    worktree, default = await _publishable(run)
    pending = await pending_changes(run)
    holdback = await hold_back(run, worktree, default, pending)
    if not (changes := [change for change in pending if change.path not in holdback.paths]):
        return Outcome(text=f"There are no changes to publish. {holdback.remarks}".strip())
    stat, title = await diffstat(run.checkpoints, changes), _title(run)
    told = f"{holdback.remarks}\n\n{stat}".strip()
    remote, branch = default.remote, worktree.branch
    call = ToolState(
        id="publish",
        name="Publish",
        kind=ToolKind.OTHER,
        detail=f'Commit "{title}", push {branch} to {remote} and open a draft pull request.\n'
        + told.replace("```", "").strip("\n"),
    )
    # The same card may outlive a restart, but only for the very same contents.
    mark = hashlib.sha256(repr((branch, remote, title, changes, holdback)).encode()).hexdigest()
    run.board.record(ToolRecord(call, "waiting"))
    record = ToolRecord(call, "denied", "withdrawn")
    status = ToolStatus.FAILED
    try:
        async with run.board.stop.scope():
            decision = await run.board.ask(call, str(run.directory), mark)
            record = ToolRecord(call, "allowed" if decision.allowed else "denied", decision.by)
            if not decision.allowed:
                return Outcome(text="Nothing was published: the request was denied.")
            run.board.record(record)
            if await pending_changes(run) != pending:
                raise HostError("The files changed while the request waited. Send `!pr` again.")
            await run.board.flush()
            run.board.step("Committing and pushing")
            credit = f"Requested-by: {plain_name(run.spec.author)}"
            commit = await _commit(worktree.repo, f"{title}\n\n{credit}\n", holdback)
            await _push(worktree, remote, commit)
            body = run.masker.mask(f"{credit}\n\n{stat}")
            link = await _pull_request(worktree, default, title, body)
            status = ToolStatus.DONE
    finally:
        run.board.record(replace(record, call=replace(call, status=status)))
    return Outcome(
        text=f"Pushed `{branch}` to `{remote}` at `{commit[:10]}`. {link}\n\n{told}",
        changed=tuple(printable_path(change.path) for change in changes),
        commit=commit,
    )


async def _publishable(run: JobContext) -> tuple[Worktree, DefaultBranch]:
    repo, worktree = run.checkpoints.repo, run.worktree
    if not worktree:
        raise HostError("`!pr` needs a worktree, and this conversation has none. Use `!task`.")
    if not can_write(run.spec):
        raise HostError(f"Access here is {run.spec.access}, and `!pr` needs `ask` or `full`.")
    default = await default_branch(worktree.main)
    if not default.remote:
        raise HostError(
            f"There is no remote to push `{worktree.branch}` to. "
            f"Run `git remote add origin URL` in `{worktree.main.root}`."
        )
    if worktree.branch == default.name:
        raise HostError(f"`{default.name}` is the default branch, which is never pushed.")
    if await repo.query("symbolic-ref", "--quiet", "HEAD") != f"refs/heads/{worktree.branch}":
        raise HostError(
            f"The worktree has left its branch. Ask the agent to bring the work back to "
            f"`{worktree.branch}`, and send `!pr` again."
        )
    return worktree, default


def _title(run: JobContext) -> str:
    texts = [run.spec.text, *(exchange.request for exchange in run.spec.history)]
    text = next((text.strip() for text in texts if text.strip()), "Changes made from chat")
    line = printable_path(run.masker.mask(text).splitlines()[0].replace("`", "'"))
    return line if len(line) <= 72 else f"{line[:71]}…"


async def _commit(repo: Repo, message: str, holdback: Holdback) -> str:
    if holdback.squash_onto:
        await repo.git("reset", "--soft", holdback.squash_onto, "--", writable=repo.history)
    await repo.git("add", "--all", writable=repo.history)
    if paths := b"\0".join(map(os.fsencode, holdback.paths)):
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        await repo.git("reset", "--quiet", *listed, writable=repo.history, stdin=paths)
    if (await repo.run("diff-index", "--cached", "--quiet", "HEAD", "--")).returncode:
        unset = [f"'{k}={v}'" for k, v in _IDENTITY.items() if not await repo.query("config", k)]
        await repo.git(
            *("commit", "--quiet", "--file=-"),
            hooks=True,
            writable=repo.history,
            env={"GIT_CONFIG_PARAMETERS": " ".join(unset)} if unset else None,
            stdin=message.encode(),
        )
    return await repo.query("rev-parse", "HEAD")


async def _push(worktree: Worktree, remote: str, commit: str) -> None:
    """The pre-push hook runs apart from the push, which alone gets the credentials."""
    repo, ref = worktree.repo, f"refs/heads/{worktree.branch}"
    where = await repo.run("rev-parse", "--git-path", "hooks/pre-push", hooks=True)
    hook = repo.root / os.fsdecode(where.stdout).strip()
    if hook.is_file() and os.access(hook, os.X_OK):
        url = await worktree.main.query("remote", "get-url", "--push", remote)
        tracking = f"refs/remotes/{remote}/{worktree.branch}"
        old = await repo.query("rev-parse", "--quiet", "--verify", tracking) or "0" * len(commit)
        done = await repo.commands.run(
            ["/bin/sh", "-c", '"$0" "$@"', str(hook), remote, url],  # a hook may have no #! line
            repo.root,
            stdin=f"{ref} {commit} {ref} {old}\n".encode(),
        )
        if problem := failure(done):
            raise HostError(f"The pre-push hook refused the push:\n{repo.commands.quote(problem)}")
    online = worktree.main.unconfined()
    only = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
    await online.git("push", *only, "--", remote, f"{commit}:{ref}")


async def _pull_request(worktree: Worktree, default: DefaultBranch, title: str, body: str) -> str:
    commands = worktree.main.unconfined().commands
    if not (gh := shutil.which("gh", path=commands.env.get("PATH"))):
        return "Open a pull request from that branch: `gh` is not installed here."
    options = {"head": worktree.branch, "base": default.name, "title": title, "body-file": "-"}
    done = await commands.run(
        [gh, "pr", "create", "--draft", *(f"--{k}={v}" for k, v in options.items() if v)],
        worktree.main.root,
        env={"GH_PROMPT_DISABLED": "1"},
        stdin=body.encode(),
    )
    # When the branch has a pull request already, gh fails and names it.
    if link := re.search(rb"https?://\S+/pull/\d+", done.stdout + done.stderr):
        state = "Updated" if done.returncode else "Opened a draft:"
        return f"{state} {link[0].decode(errors='replace')}"
    problem = commands.quote(failure(done) or "it gave no link")
    return f"Open a pull request from that branch: `gh` could not.\n{problem}"
