"""Has the runs that share a checkout take turns, where their jobs need that."""

from __future__ import annotations

from pathlib import Path

from gateway.host.jobs.context import JobContext
from gateway.host.jobs.table import InWorkspace, Locking
from gateway.host.progress import RunProgress
from gateway.host.workspace.lock import DirectoryLock
from gateway.model.runner import Outcome


class Checkouts:
    def __init__(self) -> None:
        self._holders: dict[RunProgress, Path] = {}  # the runs that have a lock, and on what

    async def run_locked(self, job: InWorkspace, context: JobContext) -> Outcome:
        """Run the job once it has the lock on its checkout, if it needs one."""
        if job.locking is Locking.NONE:
            return await job.run(context)
        progress = context.progress
        exclusive = job.locking.is_exclusive(context.spec)
        workspace = context.workspace
        queue = workspace.repo.git_dir if workspace.repo else None
        with DirectoryLock(workspace.root, exclusive=exclusive, queue=queue) as lock:
            if not lock.try_acquire():
                progress.blocked("Waiting for another turn in this directory.")
                async with progress.stop.scope():
                    await lock.acquire(will_take_long=lambda: self._has_open_card(workspace.root))
                    await progress.regain_slot()
            self._holders[progress] = workspace.root
            try:
                return await job.run(context)
            finally:
                del self._holders[progress]

    def _has_open_card(self, checkout: Path) -> bool:
        return any(run.waits_for_person for run, held in self._holders.items() if held == checkout)
