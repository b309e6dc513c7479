"""Carries a move out so that the next run can finish it after a kill, and tells the thread."""

from __future__ import annotations

import asyncio
from dataclasses import replace

import structlog

from gateway.host.errors import HostError
from gateway.host.workspace.catching_up.comparison import is_clean
from gateway.host.workspace.catching_up.look import Look, try_to_write_look, write_look
from gateway.host.workspace.catching_up.move import Move, open_move
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.changes.staging import end_staging
from gateway.host.workspace.git.branches import contains, current_branch
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.push_record import PushRecord, read_push_record, write_push_record
from gateway.host.workspace.reporter import Reporter
from gateway.model.runner import RunSpec

log = structlog.get_logger()

_HINDERED = (
    "This conversation's checkout stays behind its base branch, since catching up would overwrite "
    "or displace {paths}."
)
_KEPT = (
    "Catching up with the base branch was cut short, and is finished now. These were edited "
    "meanwhile and stay as they are, so they may lack the base's changes: {paths}."
)
_UNFETCHED = (
    "This conversation's checkout has caught up with its base branch, but the new contents of "
    "submodules and Git LFS files were not fetched: {paths}. A new conversation gets them."
)


class Mover:
    """Whoever uses this holds the checkout's lock."""

    def __init__(self, own: OwnCheckout, spec: RunSpec, reporter: Reporter) -> None:
        self._own = own
        self._spec = spec
        self._reporter = reporter

    async def begin(self, look: Look, target: str, *, told_of: list[str]) -> None:
        """Move to `target`, unless files are in the way. The thread already knows of `told_of`."""
        head = await self._own.view.head()
        try:
            async with open_move(self._own, head, target) as move:
                if in_the_way := await move.files_in_the_way():
                    if in_the_way != told_of:
                        self._tell(_HINDERED, in_the_way)
                    try_to_write_look(self._own, replace(look, in_the_way=in_the_way))
                    return
                look = replace(look, moving_from=head, moving_to=target)
                write_look(self._own, look)
                await self._complete(move, look, keep=[])
        except HostError as error:
            if look.moving_to and not await is_clean(self._own):
                raise  # the files are of two commits, until the next job finishes the move
            log.warning("a checkout was not moved to its base", error=str(error))
            try_to_write_look(self._own, replace(look, moving_from="", moving_to=""))

    async def resume(self, look: Look) -> None:
        """Finish a move that was cut short, or forget it if the checkout is no longer in mid-move.

        A person may have worked there since, as with `threadhand enter`. Their edits are kept.
        """
        own = self._own
        is_half_done = (
            current_branch(own.repo) == own.branch
            and await own.view.head() == look.moving_from
            and await own.view.commit_of(f"{look.moving_to}^{{commit}}")
            and not await is_clean(self._own)
        )
        if not is_half_done:
            await asyncio.to_thread(end_staging, own.repo.root)
            write_look(self._own, Look(at_ns=0))  # so the next request looks again
            return
        async with open_move(own, look.moving_from, look.moving_to) as move:
            edited = await move.files_in_the_way()
            await self._complete(move, look, keep=edited)
        self._tell(_KEPT, edited)

    async def _complete(self, move: Move, look: Look, *, keep: list[str]) -> None:
        await move.write_files(keep=keep)
        if not await contains(self._own.view, look.moving_to, look.moving_from):
            self._leave_pushed_branch()
        await move.move_branch()
        try_to_write_look(self._own, replace(look, is_behind=False, moving_from="", moving_to=""))
        self._tell(_UNFETCHED, await move.unfetched())

    def _tell(self, notice: str, paths: list[str]) -> None:
        if paths:
            self._reporter.notice(notice.format(paths=list_paths(paths)))

    def _leave_pushed_branch(self) -> None:
        """Mark the pushed branch as ended, so that the next push goes to a new one."""
        own = self._own
        pushes = read_push_record(own.host_files)
        # The first release pushed under the local name, and kept no record of that.
        names = {*pushes.ended_branches, pushes.branch, self._spec.publishing.branch, own.branch}
        left = PushRecord(
            ended_branches=tuple(sorted(names - {""})), stale_submodules=pushes.stale_submodules
        )
        write_push_record(own.host_files, left)
