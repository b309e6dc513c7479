"""What an agent must be told of its files, since it was not there when that happened.

While there is nothing to tell, this starts no process.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from backends.text import clip
from backends.types import Access
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.memo import Memo
from gateway.host.workspace.catching_up.look import news_of_lag
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.changes.undo_log import LastWork
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.push_record import read_push_record
from gateway.host.workspace.vetting import is_unvetted
from gateway.host.workspace.workspace import Workspace
from gateway.model.quotation import quotation
from gateway.text import one_line, printable_path, short_commit

_MAX_COMMITS = 10
_MAX_COMMIT_CHARS = 160
_COLD_PATIENCE_SECONDS = 2  # for the remote, in a turn that has to start a session anyway
_MAX_FAILURE_CHARS = 4_000


@dataclass(frozen=True)
class _FailedPush:
    at_ns: int
    reply: str


_TOLD_OF_LAG_NS = Memo("told-of-lag", int)
_FAILED_PUSH = Memo("failed-push", _FailedPush)


@contextmanager
def telling_agent_if_push_fails(context: JobContext) -> Iterator[None]:
    """Keep a failure for the agent's next turn, since people will ask it to mend what they saw."""
    _FAILED_PUSH.drop(context)
    try:
        yield
    except HostError as error:
        with suppress(HostError):  # the first error matters more
            failed = _FailedPush(time.time_ns(), clip(str(error), _MAX_FAILURE_CHARS))
            _FAILED_PUSH.put(context, key=None, value=failed)
        raise


async def news_for(context: JobContext) -> tuple[str, ...]:
    """A paragraph for each piece of news. It is repeated until the agent has answered a turn."""
    workspace = context.workspace
    if not workspace.repo or context.spec.access is Access.NONE:
        return ()
    last_work = None if context.spec.starts_afresh else workspace.undo_log.last_work()
    head = workspace.head_at_a_glance()
    has_moved = bool(last_work and last_work.head and head and last_work.head != head)

    news = [_undone_turns(workspace), _failed_push(context, last_work)]
    if workspace.own_checkout:
        if not last_work:
            news.append(_change_of_checkout(workspace))
        elif has_moved:
            news.append(await _commits_taken_in(workspace, last_work.head))
        news.append(news_of_lag(workspace.own_checkout, last_work))
    else:
        if last_work and has_moved:
            news.append(await _move_of_shared_checkout(workspace.repo, last_work.head, head))
        news.append(await _lag(context, workspace.repo, head, last_work))
    return tuple(context.masker.mask(paragraph) for paragraph in news if paragraph)


def _undone_turns(workspace: Workspace) -> str:
    turns = workspace.undo_log.undone_since_last_work()
    paths = {change.path for turn in turns for change in turn.changes or () if change.saved}
    if not paths:
        return ""
    which = "one of your turns" if len(turns) == 1 else f"{len(turns)} of your turns"
    return (
        f"Since your last turn, a person has undone {which} with `!undo`. These files were "
        f"reverted, and those that you had created are gone: {list_paths(sorted(paths))}. "
        "Read them again before you rely on them, and do not redo that work unless you are asked."
    )


def _failed_push(context: JobContext, last_work: LastWork | None) -> str:
    failed = _FAILED_PUSH.get(context, key=None)
    if not failed or not last_work or failed.at_ns < last_work.ended_ns:
        return ""
    return quotation("Since your last turn, publishing has failed, with this reply.", failed.reply)


def _change_of_checkout(workspace: Workspace) -> str:
    if not workspace.has_left_shared_checkout:
        return ""
    return (
        f"This conversation has left the shared checkout, and works in `{workspace.directory}` "
        "now, on a branch of its own. Use no path of the old one. Of your earlier changes, only "
        "what was published is sure to be here, so look before you build on them."
    )


async def _commits_taken_in(workspace: Workspace, old_head: str) -> str:
    """The commits added to the branch since `old_head`, but for ours of the agent's own work."""
    repo = workspace.require_repo()
    ours = read_push_record(workspace.layout.host_files_of(repo.root)).our_commits
    listing = await repo.query("rev-list", "--no-merges", f"{old_head}..{await repo.head()}", "--")
    commits = [commit for commit in listing.split() if commit not in ours]
    if not commits:
        return ""
    options = ("--stdin", "-r", "--no-commit-id", "--name-only", "-z")
    changed = await repo.run("diff-tree", *options, stdin=as_lines(commits))
    return (
        f"Since your last turn, commits have been added to your branch. Keep what they did."
        f"{_changed_files(changed.stdout)}\n{await _list_commits(repo, commits)}"
    )


async def _move_of_shared_checkout(repo: Repo, old_head: str, head: str) -> str:
    changed = await repo.run("diff-tree", "-r", "--name-only", "-z", old_head, head)
    move = (
        f"Since your last turn, this checkout has moved from commit {short_commit(old_head)} to "
        f"{short_commit(head)}, so what you remember of its files may be out of date."
        f"{_changed_files(changed.stdout)}"
    )
    newest = f"--max-count={_MAX_COMMITS + 1}"
    commits = (await repo.query("rev-list", newest, f"{old_head}..{head}", "--")).split()
    return f"{move}\n{await _list_commits(repo, commits)}" if commits else move


def _changed_files(listing: bytes) -> str:
    paths = sorted(set(filter(None, os.fsdecode(listing).split("\0"))))
    return f" Read these again before you rely on them: {list_paths(paths)}." if paths else ""


async def _list_commits(repo: Repo, commits: list[str]) -> str:
    options = ("--no-walk=unsorted", "--no-show-signature", "--format=%h %an: %s")
    log = await repo.run("log", *options, *commits[:_MAX_COMMITS], "--")
    text = repo.commands.masker.mask(log.stdout.decode(errors="replace"))
    lines = [one_line(line, _MAX_COMMIT_CHARS) for line in text.splitlines()]
    title = "The latest commits." if len(commits) > _MAX_COMMITS else "The commits."
    return quotation(title, "\n".join(lines))


async def _lag(context: JobContext, repo: Repo, head: str, last_work: LastWork | None) -> str:
    if not head or is_unvetted(context.layout, repo):
        return ""
    is_cold = not context.spec.sessions
    patience = _COLD_PATIENCE_SECONDS if is_cold else 0
    lag = await context.remote_watch.lag(repo, head, patience_seconds=patience)
    if not lag:
        return ""
    told_ns = _TOLD_OF_LAG_NS.get(context, lag.remote_commit)
    if not is_cold and told_ns and last_work and last_work.ended_ns > told_ns:
        return ""
    with suppress(HostError):  # at worst it is told twice
        _TOLD_OF_LAG_NS.put(context, lag.remote_commit, time.time_ns())
    return (
        f"This checkout is behind `{printable_path(lag.remote_branch)}`, whose commit "
        f"{short_commit(lag.remote_commit)} it lacks. Where newer code could change your answer, "
        "say so; a person can send `!task` to work from the newest. Others share this checkout, "
        "so do not pull unless you are asked."
    )
