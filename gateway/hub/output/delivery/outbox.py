"""Delivers what is stored for chat: in order, and once."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gateway.hub.context import HubContext
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output.delivery.courier import Courier, KeepsFailing
from gateway.hub.output.delivery.detours import take_detour
from gateway.hub.output.delivery.headings import Headings
from gateway.hub.output.delivery.lost_copies import give_up_if_copy
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.hub.output.delivery.stuck_places import StuckPlaces
from gateway.hub.output.delivery.substitutes import store_substitute
from gateway.model.chat_errors import NotAllowedHere, Refused
from gateway.store import headings, outbox
from gateway.store.outbox import Delivery, Operation

_EDIT_SECONDS = 2.0  # how long an edit may hold up the posts behind it


class Outbox:
    """Nothing calls it to post: the database wakes it after each commit that stored a delivery."""

    def __init__(
        self, context: HubContext, limits: RateLimits, on_card_denied: Callable[[str], None]
    ) -> None:
        self._context = context
        self._db = context.db
        self._limits = limits
        self._on_card_denied = on_card_denied
        self._stuck_places = StuckPlaces(context)
        self._headings = Headings(context, limits, self._stuck_places)
        self._queues = KeyedTasks(context.db.outbox_wake_ups, self._deliver_next)
        self._left_by_earlier_process: set[str] = set()
        # For each queue until it is empty, the id of the first delivery that kept failing. Those
        # behind it hurry, or an answer whose every part fails would silence its place for long.
        self._first_to_fail: dict[str, int] = {}

    @property
    def busy(self) -> bool:
        return self._queues.busy

    async def wake_unsent_queues(self) -> None:
        """The first post of each such queue may be in chat already, so it is looked for first.

        Assuming that after each start saves a commit before every send.
        """
        for platform in self._context.platforms:
            for key in await self._db.read(outbox.unsent_queues, self._context.owner, platform):
                self._left_by_earlier_process.add(key)
                self._db.outbox_wake_ups.put_nowait(key)

    async def serve(self) -> None:
        await self._queues.serve(self._context.tasks)

    async def _deliver_next(self, queue_key: str) -> bool:
        delivery = await self._db.read(outbox.next_in, self._context.owner, queue_key)
        if not delivery:
            self._first_to_fail.pop(queue_key, None)
            return False
        if file := delivery.post.file:
            post = replace(delivery.post, file=self._context.spool.located(file))
            delivery = replace(delivery, post=post)
        may_be_posted = queue_key in self._left_by_earlier_process
        self._left_by_earlier_process.discard(queue_key)
        if headings.waits_for_heading(delivery):
            await self._headings.open_thread_for(delivery, may_be_posted=may_be_posted)
            return True

        courier = Courier(self._context, self._limits, delivery, may_be_posted=may_be_posted)
        if delivery.operation is Operation.EDIT and delivery.holds_up_place:
            await self._edit_or_set_aside(delivery, courier)
            return True
        async with self._stuck_places.watch(delivery, courier.why_it_waits):
            took_detour = await self._deliver(delivery, courier)
        if file and not took_detour:  # only now: until its row is gone a restart would send it
            await asyncio.to_thread(self._context.spool.discard, file)
        return True

    async def _edit_or_set_aside(self, delivery: Delivery, courier: Courier) -> None:
        """Move a slow edit to a queue of its own. It is safe to repeat, and may come late."""
        try:
            async with self._context.clock.timeout(_EDIT_SECONDS):
                await self._deliver(delivery, courier)
        except TimeoutError:
            await self._db.write(outbox.set_aside, delivery)

    async def _deliver(self, delivery: Delivery, courier: Courier) -> bool:
        """True if it took a detour, and so waits in another queue."""
        in_a_hurry = self._first_to_fail.get(delivery.queue_key, delivery.id) != delivery.id
        try:
            message_id = await courier.deliver(in_a_hurry=in_a_hurry)
        except Refused as refusal:
            if await give_up_if_copy(self._context, delivery, refusal):
                return False
            if isinstance(refusal, NotAllowedHere) and delivery.operation is Operation.POST:
                if await take_detour(self._context, delivery, refusal):
                    return True
                if not delivery.is_worth_keeping:
                    await self._db.write(outbox.settle, delivery, None)
                    return False
            if isinstance(refusal, KeepsFailing):
                self._first_to_fail.setdefault(delivery.queue_key, delivery.id)
            if approval_id := await store_substitute(self._context, delivery, refusal):
                self._on_card_denied(approval_id)
            return False
        if message_id:
            self._context.counters.posts.inc()
        await self._db.write(outbox.settle, delivery, message_id)
        return False
