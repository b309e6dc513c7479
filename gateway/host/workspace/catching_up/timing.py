"""When a checkout is compared with its base. Between two looks, a turn starts no program here."""

from __future__ import annotations

import time

import structlog

from backends.process.tasks import uninterrupted
from gateway.forge.forges import Forges
from gateway.forge.interface import ForgeError
from gateway.host.errors import HostError
from gateway.host.workspace.catching_up.comparison import Comparison, Standing
from gateway.host.workspace.catching_up.look import Look, read_look, try_to_write_look, write_look
from gateway.host.workspace.catching_up.mover import Mover
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.mirror import pause_after
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.reporter import Reporter
from gateway.model.runner import Job, RunSpec

log = structlog.get_logger()

_LOOK_EVERY_SECONDS = 300
_REMIND_EVERY_NS = 24 * 3_600 * 10**9


class CatchingUp:
    def __init__(
        self, own: OwnCheckout, spec: RunSpec, undo_log: UndoLog, forges: Forges, reporter: Reporter
    ) -> None:
        self._own = own
        self._spec = spec
        self._comparison = Comparison(own, spec, undo_log, forges, reporter)
        self._mover = Mover(own, spec, reporter)

    async def run(self, *, is_new: bool) -> None:
        """Every job finishes a move that was cut short. Only a person's request begins one."""
        last = read_look(self._own)
        if is_new:
            now = time.time_ns()
            write_look(self._own, Look(at_ns=now, quiet_since_ns=now, facts=self._facts()))
        elif last and last.moving_to:
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                await lock.acquire()
                await uninterrupted(self._mover.resume(last))
        elif self._spec.job is Job.PROMPT and self._is_due(last):
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                if lock.try_acquire():
                    await self._look(last)

    def _facts(self) -> str:
        """What we know of the base and the pull request without starting git, as one string."""
        own = self._own
        tips = own.snapshot.default.refs if isinstance(own, Clone) else ()
        return " ".join([*tips, "ended" if self._spec.publishing.has_ended else ""])

    def _is_due(self, last: Look | None) -> bool:
        if not last or last.facts != self._facts():
            return True
        pause = _LOOK_EVERY_SECONDS if self._spec.sessions else last.pause_seconds
        return not 0 <= (time.time_ns() - last.at_ns) / 10**9 < pause

    async def _look(self, last: Look | None) -> None:
        started_ns = time.time_ns()
        standing = Standing()
        try:
            standing = await self._comparison.standing()
        except (HostError, ForgeError) as error:  # the turn goes on with the files as they are
            log.warning("a checkout was not compared with its base", error=str(error))
        # Work under way is usually behind, which is worth saying once a session, and once a day.
        quiet_since_ns = last.quiet_since_ns if last and standing.is_behind else started_ns
        is_worth_saying = (
            bool(standing.target)
            or self._spec.publishing.has_ended
            or not self._spec.sessions
            or started_ns - quiet_since_ns >= _REMIND_EVERY_NS
        )
        look = Look(
            at_ns=started_ns,
            facts=self._facts(),
            pause_seconds=pause_after((time.time_ns() - started_ns) / 10**9),
            is_behind=standing.is_behind and is_worth_saying,
            quiet_since_ns=started_ns if is_worth_saying else quiet_since_ns,
        )
        if standing.target:
            told_of = last.in_the_way if last else []
            await uninterrupted(self._mover.begin(look, standing.target, told_of=told_of))
        else:
            try_to_write_look(self._own, look)
