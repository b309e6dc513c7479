"""Reports a place as a trouble for as long as a delivery to it is stuck."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from gateway.hub.context import HubContext
from gateway.model.trouble import TroubleKind
from gateway.store.outbox import Delivery, Operation

_STUCK_SECONDS = 60.0
_SUBJECTS = {Operation.POST: "A post", Operation.EDIT: "An edit", Operation.DELETE: "A deletion"}


class StuckPlaces:
    def __init__(self, context: HubContext) -> None:
        self._context = context
        self._stuck: dict[str, list[int]] = {}  # the ids of deliveries, by the key of their place

    @asynccontextmanager
    async def watch(self, delivery: Delivery, why: Callable[[], str]) -> AsyncIterator[None]:
        """The delivery counts as stuck from a minute into the block, until the block ends."""
        reporting = self._context.tasks.create_task(self._keep_reporting(delivery, why))
        try:
            yield
        finally:
            reporting.cancel()
            if not _is_being_cancelled():  # as when the hub stops; its next start clears troubles
                await self._clear(delivery)

    async def _clear(self, delivery: Delivery) -> None:
        place = delivery.place.key
        if delivery.id in self._stuck.get(place, ()):
            self._stuck[place].remove(delivery.id)
            if not self._stuck[place]:
                del self._stuck[place]
                await self._context.troubles.clear(TroubleKind.DELIVERY, place)

    async def _keep_reporting(self, delivery: Delivery, why: Callable[[], str]) -> None:
        place = delivery.place.key
        await self._context.clock.sleep(_STUCK_SECONDS)
        stuck = self._stuck.setdefault(place, [])
        stuck.append(delivery.id)
        while True:
            if stuck[0] == delivery.id:  # only the first is reported, so that the text is steady
                detail = f"{_SUBJECTS[delivery.operation]} is stuck, and is being retried: {why()}"
                await self._context.troubles.report(TroubleKind.DELIVERY, place, detail)
            await self._context.clock.sleep(_STUCK_SECONDS)


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
