"""Adds up what the turns of one conversation did to a checkout that others work in too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gateway.host.workspace.changes.change import Change, Entry
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.changes.object_store import ObjectStore
from gateway.host.workspace.changes.undo_log import TurnChanges


async def net_changes(
    checkpoints: Checkpoints, turns: Sequence[TurnChanges], published: str
) -> list[Change]:
    """One change for each file, less what the commit `published` has, if one is named.

    `turns` begins with the oldest. A file that someone has put back by hand is left out.
    """
    objects = checkpoints.objects
    made = [change for turn in turns if not turn.was_cut_short for change in turn.changes or ()]
    lost = await objects.lost_among(entry for _, *entries in made for entry in entries)
    steps: defaultdict[str, list[Change]] = defaultdict(list)
    for change in made:
        if change.before not in lost and change.after not in lost:
            steps[change.path].append(change)

    in_published = await objects.entries_in(published, steps) if published else {}
    now = await checkpoints.read(steps)
    changes = []
    for path in sorted(steps):
        total = await _add_up(objects, steps[path], in_published.get(path))
        if total and total.before not in (total.after, now[path]):
            changes.append(total)
    return changes


def with_committed(
    uncommitted: Sequence[Change], own: Sequence[Change], turns: Sequence[TurnChanges]
) -> list[Change]:
    """Add to the `uncommitted` changes those of the conversation's `own` that HEAD has by now."""
    in_head_at_first: dict[str, Entry] = {}
    for turn in turns:
        for path, before, _ in turn.changes or ():
            in_head_at_first.setdefault(path, turn.start.committed.get(path, before))

    by_path = {change.path: change for change in uncommitted}
    for change in own:
        on_top = by_path.get(change.path)
        if not on_top:
            by_path[change.path] = change
        elif on_top.before != in_head_at_first.get(change.path):
            by_path[change.path] = change._replace(after=on_top.after)
    return sorted(by_path.values())


async def _add_up(
    objects: ObjectStore, steps: Sequence[Change], published: Entry | None
) -> Change | None:
    total = None
    for step in steps:
        total = await _followed_by(objects, total, step) if total else step
        if published is not None and await _is_part_of(objects, total, published):
            total = None
    return total


async def _followed_by(objects: ObjectStore, first: Change, second: Change) -> Change:
    """Two changes of a file as one. What others did in between is left out if it can be."""
    without_first = await objects.merge(first.after, second.before, first.before)
    before = first.before if without_first is None else without_first
    return Change(first.path, before, second.after)


async def _is_part_of(objects: ObjectStore, change: Change, entry: Entry) -> bool:
    """Whether the file `entry` already has the change."""
    return await objects.merge(change.before, entry, change.after) == entry
