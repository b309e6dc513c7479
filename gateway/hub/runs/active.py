"""The runs that this hub is following, so that a command or a button can stop one."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from gateway.hub.context import HubContext
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Slot
from gateway.hub.runs.asking.approvals import Approvals
from gateway.hub.runs.follower import RunFollower
from gateway.hub.turns.closing import TurnCloser
from gateway.model.runner import Job
from gateway.model.turn import StopRequest, Turn, TurnState
from gateway.store import turns


@dataclass(frozen=True)
class _ActiveRun:
    follower: RunFollower
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class ActiveRuns:
    def __init__(
        self,
        context: HubContext,
        status: StatusMessages,
        closer: TurnCloser,
        approvals: Approvals,
        rights: Rights,
    ) -> None:
        self._context = context
        self._status = status
        self._closer = closer
        self._approvals = approvals
        self._rights = rights
        self._runs: dict[int, _ActiveRun] = {}  # by the turn's id

    @asynccontextmanager
    async def following(self, turn: Turn, job: Job, slot: Slot) -> AsyncIterator[RunFollower]:
        """A follower for a claimed turn. An error in the block becomes the turn's answer."""
        follower = RunFollower(
            context=self._context,
            status=self._status,
            closer=self._closer,
            approvals=self._approvals,
            rights=self._rights,
            turn=turn,
            job=job,
            slot=slot,
        )
        self._runs[turn.id] = _ActiveRun(follower)
        try:
            async with self._closer.answering_errors(turn):
                yield follower
        finally:
            self._runs.pop(turn.id).ended.set()

    async def stop(self, turn: Turn, request: StopRequest) -> None:
        """Ask a turn's run to end, or close the turn if it has none. Does not wait for the run."""
        while latest := await self._context.db.write(turns.request_stop, turn, request):
            if run := self._runs.get(turn.id):
                run.follower.stop(request)
                return
            if latest.state is TurnState.RUNNING:
                return  # it is about to be reattached, and will find the request in the database
            if await self._closer.close_stopped(latest, request):
                return
            # It was claimed just now, so look at it again.

    async def stop_and_wait(self, turn: Turn, request: StopRequest) -> None:
        """Returns when the run's processes have ended, and its reply is stored."""
        await self.stop(turn, request)
        if run := self._runs.get(turn.id):
            await run.ended.wait()
