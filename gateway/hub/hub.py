"""Puts the hub's parts together, and starts and stops them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from gateway.hub.commands.steering import Control
from gateway.hub.context import Console, HubContext
from gateway.hub.dispatch.turns import Dispatcher
from gateway.hub.intake.buttons import Buttons
from gateway.hub.intake.messages import Inbox
from gateway.hub.output.outbox import Outbox
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Slots
from gateway.hub.runs.approvals import Approvals
from gateway.hub.runs.follower import Services
from gateway.hub.turns.closing import TurnCloser
from gateway.masking import Masker
from gateway.model.chat import ChatPlatform
from gateway.model.runner import Runner
from gateway.settings import Settings
from gateway.store import cursors, retention, runs, turns
from gateway.store.database import Database

DAY = 24 * 3600 * 10**6


class Hub:
    def __init__(self, core: HubContext) -> None:
        self.core = core
        rights = Rights(core)
        self._outbox = outbox = Outbox(core)
        self._slots = Slots(lambda: core.runner.slots)
        self._board = board = StatusMessages(core, outbox, self._slots)
        replies, approvals = TurnCloser(core, outbox, board), Approvals(core, outbox, rights)
        services = Services(core, rights, outbox, board, replies, approvals)
        self._dispatcher = dispatcher = Dispatcher(services, self._slots)
        control = Control(services, dispatcher)
        dispatcher.obey = control.obey
        pressed = Buttons(services, dispatcher, control).pressed
        self._inboxes = {
            name: Inbox(core, platform, rights, dispatcher, pressed)
            for name, platform in core.platforms.items()
        }
        dispatcher.gates = {name: inbox.catch_up.settled for name, inbox in self._inboxes.items()}

    async def start(self) -> None:
        core = self.core
        await core.db.write(retention.abandon_dead_terminals)
        await self._outbox.start()
        for name in core.platforms:
            await core.db.write(cursors.begin, name)
        await self._dispatcher.start()
        for name, platform in core.platforms.items():
            core.tasks.create_task(platform.listen(self._inboxes[name]))
            if not core.console:
                core.tasks.create_task(self._board.run(platform))
        core.tasks.create_task(self._slots.follow_capacity(core.clock))
        core.tasks.create_task(self._prune())

    async def drain(self, seconds: float) -> None:
        """Start nothing more, and give what is under way some time. The rest is stored."""
        self._slots.closed = True
        detached = self.core.runner.survives_restart
        with suppress(TimeoutError):
            async with self.core.clock.timeout(seconds):
                while self._outbox.busy or (self._slots.working and not detached):
                    await self.core.clock.sleep(0.02)

    async def _prune(self) -> None:
        while True:
            before = self.core.clock.now() - int(self.core.settings.retention_days * DAY)
            while await self.core.db.write(retention.prune_some, before):
                await self.core.clock.sleep(0.2)
            await self.core.clock.sleep(3600)
            await self.core.db.write(retention.forget_idle_threads, before)


class _Stop(Exception):
    """Ends the task group."""


@asynccontextmanager
async def open_hub(
    settings: Settings,
    db: Database,
    runner: Runner,
    platforms: Sequence[ChatPlatform],
    console: Console | None = None,
) -> AsyncIterator[Hub]:
    """Serves while the block runs. A fatal error in any part ends the block with that error."""
    try:
        async with asyncio.TaskGroup() as tasks:
            core = HubContext(
                settings=settings,
                db=db,
                runner=runner,
                platforms={platform.name: platform for platform in platforms},
                masker=Masker(settings.secrets()),
                tasks=tasks,
                console=console,
            )
            hub = Hub(core)
            await hub.start()
            yield hub
            raise _Stop
    except ExceptionGroup as group:
        error = _first(group)
        if not isinstance(error, _Stop):
            raise error from error.__cause__
    finally:
        if console:
            for turn in await db.read(turns.unfinished, console.owner):
                await runner.cancel(turn.run_id)
            await db.write(turns.abandon, console.owner)
    if not console and not runner.survives_restart:
        await db.write(runs.excuse_running, "")


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
