"""Posts a turn's heading, and lets the posts that waited for it go into the thread below."""

from __future__ import annotations

from dataclasses import replace

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.delivery.courier import Courier
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.hub.output.delivery.stuck_places import StuckPlaces
from gateway.model.chat import Place, Reply
from gateway.model.chat_errors import Refused
from gateway.model.turn import Turn
from gateway.store import headings, people
from gateway.store.outbox import Delivery
from gateway.store.sql import Sql

log = structlog.get_logger()


class Headings:
    def __init__(self, context: HubContext, limits: RateLimits, stuck_places: StuckPlaces) -> None:
        self._context = context
        self._limits = limits
        self._stuck_places = stuck_places

    async def open_thread_for(self, waiting: Delivery, *, may_be_posted: bool) -> None:
        context = self._context
        turn = await context.db.read(headings.turn_of, waiting)
        place = turn.place if turn else waiting.place
        if turn and turn.heading:
            place = await self._post_heading(turn, waiting, may_be_posted)

        def store(db: Sql) -> None:
            if turn and turn.heading:
                headings.record_posted(db, turn, place)
            headings.release_posts(db, context.owner, waiting.queue_key, place)

        await context.db.write(store)

    async def _post_heading(self, turn: Turn, waiting: Delivery, may_be_posted: bool) -> Place:
        """Returns the thread below it. Where there can be none, that is the channel or the DM."""
        context = self._context
        heading = replace(
            posts.for_place(context, turn.place, Reply(turn.heading))[0],
            key=f"heading-{turn.tag}",  # the same after a restart, so that it can be found
            id=waiting.id,
            created_at=waiting.created_at,
        )
        courier = Courier(context, self._limits, heading, may_be_posted=may_be_posted)
        try:
            async with self._stuck_places.watch(heading, courier.why_it_waits):
                message_id = await courier.deliver(in_a_hurry=False)
        except Refused as refusal:  # the turn's own posts will find out why, and take a detour
            log.warning("heading not posted", place=turn.place.key, reason=str(refusal))
            return turn.place
        context.counters.posts.inc()
        takes_threads = context.platform_of(turn.place).threads_in_dms
        if not takes_threads and await context.db.read(people.is_dm, turn.place):
            return turn.place
        return replace(turn.place, thread=message_id or "")
