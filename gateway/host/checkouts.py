"""Takes the lock on a checkout for the jobs that need it, so that runs there take turns."""

from __future__ import annotations

from gateway.host.jobs.context import JobContext
from gateway.host.jobs.table import InWorkspace, Locking
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.open_cards import OpenCards
from gateway.model.runner import Outcome

_WAITING = "Waiting for another turn in this directory."


async def run_locked(job: InWorkspace, context: JobContext) -> Outcome:
    """Run the job once it has the lock on its checkout, if it needs one."""
    if job.locking is Locking.NONE:
        return await job.run(context)
    exclusive = job.locking.is_exclusive(context.spec)
    workspace = context.workspace
    queue = workspace.repo.git_dir if workspace.repo else None
    with DirectoryLock(workspace.root, exclusive=exclusive, queue=queue) as lock:
        claim = _Claim(lock, context)
        try:
            if not job.beside_card:
                await claim.wait()
            elif not await claim.wait_unless_card_is_open():
                return await job.beside_card(context, claim.wait)
            return await job.run(context)
        finally:
            claim.give_up()


class _Claim:
    """One run's claim to the lock. While it holds it, other runs can see if it has a card open."""

    def __init__(self, lock: DirectoryLock, context: JobContext) -> None:
        self._lock = lock
        self._progress = context.progress
        self._cards = OpenCards(context.layout.runs_in(context.workspace.root))

    async def wait(self) -> None:
        if not self._lock.try_acquire():
            self._progress.blocked(_WAITING)
            async with self._progress.stop.scope():
                await self._lock.acquire(will_take_long=self._cards.is_any_open)
                await self._progress.regain_slot()
        self._progress.on_waiting = self._show_card

    async def wait_unless_card_is_open(self) -> bool:
        """Wait for the lock, but not while its holder waits for a person.

        Return whether we got it.
        """
        has_lock = self._lock.try_acquire()
        if not has_lock:
            self._progress.blocked(_WAITING)
            async with self._progress.stop.scope():
                has_lock = await self._lock.acquire_unless(self._cards.is_any_open)
                await self._progress.regain_slot()
        if has_lock:
            self._progress.on_waiting = self._show_card
        return has_lock

    def give_up(self) -> None:
        self._progress.on_waiting = lambda: None
        self._cards.show_own(is_open=False)

    def _show_card(self) -> None:
        self._cards.show_own(is_open=self._progress.waits_for_person)
