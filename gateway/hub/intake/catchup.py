"""Reads what was written while the daemon could not hear."""

from __future__ import annotations

import asyncio
from collections.abc import Set
from contextlib import suppress

import structlog

from gateway.hub.context import HubContext
from gateway.hub.intake.history import HistoryReader
from gateway.hub.intake.messages import MessageIntake
from gateway.hub.intake.sweeps import SweepRound
from gateway.hub.policy.rights import Rights
from gateway.model.chat import Place
from gateway.model.platform import ChatPlatform
from gateway.model.trouble import TroubleKind

_ROUTINE_SECONDS = 6 * 3600  # keeps the cursors recent on a connection that never drops
_RETRY_SECONDS = 60
_PATIENCE_SECONDS = 90  # then a turn stops waiting for history that will not come

log = structlog.get_logger()


class CatchUp:
    """Runs a round of sweeps over one platform after each connect, and again now and then."""

    def __init__(
        self, context: HubContext, platform: ChatPlatform, rights: Rights, messages: MessageIntake
    ) -> None:
        self._context = context
        self._platform = platform
        self._history = HistoryReader(context, platform, rights, messages)
        self._task: asyncio.Task[None] | None = None
        # The round that turns must wait for. There is one even before the first connect, and
        # none while nothing can be missing.
        self._round = self._new_round() if platform.keeps_history else None

    def start_over(self) -> None:
        """A connection has opened, so even a place that was just swept may have missed messages."""
        if not self._platform.keeps_history:
            return
        if self._task:
            self._task.cancel()
        # A round that has not begun is kept, since turns may be waiting for it to begin.
        if self._round is None or self._round.has_begun:
            self._round = self._new_round()
        self._task = self._context.tasks.create_task(self._keep_up(self._round))

    async def wait_until_read(self, place: Place, *, whole_channel: bool) -> None:
        """Returns when no older message can still turn up in this place.

        With `whole_channel`, that goes for its channel and all of the channel's threads.
        """
        if not self._round:
            return
        await self._round.wait_until_begun()
        with suppress(TimeoutError):
            async with self._context.clock.timeout(_PATIENCE_SECONDS):
                hurried = None
                # A connect meanwhile starts a new round, and only that one's sweeps count.
                while self._round and self._round is not hurried:
                    hurried = self._round
                    await hurried.hurry(place, whole_channel=whole_channel)

    async def _keep_up(self, sweeps: SweepRound) -> None:
        clock = self._context.clock
        routine_at = clock.monotonic() + _ROUTINE_SECONDS
        while True:
            await sweeps.run()
            self._round = None
            await self._clear_troubles_except(sweeps.to_retry)
            log.info("caught up", platform=self._platform.name, places=len(sweeps.places))
            await clock.sleep(_RETRY_SECONDS if sweeps.to_retry else _ROUTINE_SECONDS)
            if sweeps.to_retry and clock.monotonic() < routine_at:
                sweeps = self._new_round(only=sweeps.to_retry)
            else:
                routine_at = clock.monotonic() + _ROUTINE_SECONDS
                sweeps = self._new_round()
            self._round = sweeps

    async def _clear_troubles_except(self, failing: Set[Place]) -> None:
        """A place that has been forgotten gets no sweep that would clear its trouble."""
        troubles = self._context.troubles
        keys = {place.key for place in failing}
        for trouble in troubles.current():
            is_ours = trouble.subject.partition(":")[0] == self._platform.name
            if trouble.kind is TroubleKind.CATCH_UP and is_ours and trouble.subject not in keys:
                await troubles.clear(trouble.kind, trouble.subject)

    def _new_round(self, only: Set[Place] | None = None) -> SweepRound:
        return SweepRound(self._context, self._history, only)
