"""Takes out of a turn's changes what a merge, a rebase or a pull has brought in.

For each such file we work out how it would be, had the agent done nothing else. The agent's
change is from there, so that is also where a revert goes back to.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import structlog

from gateway.host.errors import HostError
from gateway.host.workspace.changes.change import (
    NESTED_REPOSITORY,
    Change,
    Entry,
    is_plain_file,
    is_submodule,
)
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.changes.object_store import ObjectStore, Side
from gateway.host.workspace.changes.trusted_commits import TrustedCommits

log = structlog.get_logger()

_SIDES: tuple[Side, Side] = ("ours", "theirs")
_MARKER = re.compile(rb"(<{7}|\|{7}|={7}|>{7})(?: |\r?\n)")


def may_have_taken_in(start: Checkpoint, now: Checkpoint, changes: Sequence[Change]) -> bool:
    has_moved = (now.head, now.merging) != (start.head, start.merging)
    return has_moved or bool(now.merging and changes)


async def without_upstream(
    changes: Sequence[Change],
    start: Checkpoint,
    now: Checkpoint,
    objects: ObjectStore,
    trusted: TrustedCommits,
) -> list[Change]:
    """The agent's part of `changes`, which are all between the two checkpoints.

    If git fails, they all count as the agent's.
    """
    replay = _Replay(changes, start, now, objects, trusted)
    try:
        if start.merging:
            await replay.merge_under_way_at_start()
        for commit in await trusted.newest_among([now.head, *now.merging], start.head):
            await replay.take_in(commit)
    except HostError as error:
        log.warning("cannot tell what came from the base branch", error=str(error))
        return list(changes)
    return replay.remaining_changes()


class _Replay:
    """Applies each commit that came in to the `before` side of the turn's changes."""

    def __init__(
        self,
        changes: Sequence[Change],
        start: Checkpoint,
        now: Checkpoint,
        objects: ObjectStore,
        trusted: TrustedCommits,
    ) -> None:
        self._changes = {change.path: change for change in changes}
        self._start = start
        self._now = now
        self._objects = objects
        self._trusted = trusted
        self._had_at_start = [start.head] if start.head else []

    def remaining_changes(self) -> list[Change]:
        return sorted(change for change in self._changes.values() if change.before != change.after)

    async def merge_under_way_at_start(self) -> None:
        """Allow for a merge that an earlier turn left unfinished.

        Aborting it is no change of the agent's, and nor is settling a conflict in the base's
        favour.
        """
        start = self._start
        for commit in await self._trusted.newest_among(start.merging, start.head):
            is_kept = await self._is_part_of_now(commit)
            for incoming in await self._objects.changes_between(await self._fork(commit), commit):
                change = self._changes.get(incoming.path)
                if not change:
                    continue
                in_head = start.committed.get(change.path, change.before)
                if not is_kept:
                    self._changes[change.path] = change._replace(before=in_head)
                elif await self._conflicts(incoming, in_head):
                    settled = await self._settled(incoming, in_head)
                    if change.after == settled or await self._sides_of(change.before):
                        self._changes[change.path] = change._replace(before=settled)
            if is_kept:
                self._had_at_start.append(commit)

    async def take_in(self, commit: str) -> None:
        fork = await self._fork(commit)
        since_fork = await self._objects.changes_between(fork, self._start.head)
        at_start = {change.path: change.after for change in since_fork} | self._start.files
        for incoming in await self._objects.changes_between(fork, commit):
            path = incoming.path
            unchanged = at_start.get(path, incoming.before)
            _, before, after = self._changes.get(path, Change(path, unchanged, unchanged))
            # A merge leaves a submodule's own files as they were.
            lags_behind = after == NESTED_REPOSITORY and is_submodule(incoming.after)
            if lags_behind or await self._is_left_in_conflict(incoming, before, after):
                self._changes[path] = Change(path, after, after)
            else:
                self._changes[path] = Change(path, await self._settled(incoming, before), after)

    async def _fork(self, commit: str) -> str:
        """The commit's merge base with what the turn began with. Empty if there is none."""
        return await self._trusted.repo.query("merge-base", commit, *self._had_at_start)

    async def _is_part_of_now(self, commit: str) -> bool:
        heads = (self._now.head, *self._now.merging)
        return await self._trusted.repo.query("merge-base", commit, *heads) == commit

    async def _conflicts(self, incoming: Change, ours: Entry) -> bool:
        return await self._objects.merge(incoming.before, ours, incoming.after) is None

    async def _settled(self, incoming: Change, ours: Entry) -> Entry:
        """The file with the incoming change, which wins wherever the two conflict."""
        merged = await self._objects.merge(incoming.before, ours, incoming.after, favour="theirs")
        return incoming.after if merged is None else merged

    async def _is_left_in_conflict(self, incoming: Change, ours: Entry, after: Entry) -> bool:
        """Whether the file is just as git leaves it for someone to settle."""
        if not self._now.merging or not await self._conflicts(incoming, ours):
            return False
        expected = []
        for side in _SIDES:
            merged = await self._objects.merge(incoming.before, ours, incoming.after, favour=side)
            if merged is None:  # git puts no markers into a binary file, or a deleted one
                return after == ours
            expected.append(await self._objects.contents(merged))
        return await self._sides_of(after) == expected

    async def _sides_of(self, entry: Entry) -> list[bytes]:
        """The file with our side of each conflict, and with theirs. Empty if it has no markers."""
        return _split(await self._objects.contents(entry)) if is_plain_file(entry) else []


def _split(text: bytes) -> list[bytes]:
    ours = []
    theirs = []
    last_marker = b""
    for line in text.splitlines(keepends=True):
        is_in_conflict = last_marker not in (b"", b">")
        if _MARKER.match(line) and (is_in_conflict or line.startswith(b"<")):
            last_marker = line[:1]
            continue
        if not is_in_conflict or last_marker == b"<":
            ours.append(line)
        if not is_in_conflict or last_marker == b"=":
            theirs.append(line)
    return [b"".join(ours), b"".join(theirs)] if last_marker else []
