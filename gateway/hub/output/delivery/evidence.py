"""Tells a request that fails by its own fault from one that fails in an outage.

The only evidence is that others of its kind work in the same channel, between its failures. That
reads work, or that another channel takes posts, says nothing.
"""

from __future__ import annotations

from enum import Enum, auto

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.model.chat import Form, Place, Post
from gateway.store import outbox
from gateway.store.outbox import Delivery, Operation
from gateway.store.sql import new_id

_PROBE = Post("Checking that posts get through here. This message will go away.", form=Form.PLAIN)
_PROBE_QUEUE_PREFIX = "probe:"

log = structlog.get_logger()


class Others(Enum):
    WORK = auto()
    FAIL = auto()
    UNKNOWN = auto()


class Probes:
    """Finds out whether a place takes posts, by sending a short one and deleting it again.

    This is for a post that holds up its place's queue, so that no other post would tell. In an
    outage the probe fails too, and nobody sees it. Its deletion is stored before it is sent, and is
    carried out after `release` or a restart.
    """

    def __init__(self, context: HubContext, limits: RateLimits, stuck: Delivery) -> None:
        self._context = context
        self._limits = limits
        self._stuck = stuck
        self._probe: Delivery | None = None  # sent again until it gets through

    async def how_others_fare(self) -> Others:
        db, owner = self._context.db, self._context.owner
        place = self._stuck.place
        if not self._probe:
            self._probe = _new_probe(place)
            await db.write(outbox.hold_deletion, owner, self._probe)
        probe = self._probe
        platform = self._context.platform_of(place)
        try:
            message_id = await self._limits.call(
                "send", place, lambda: platform.send(place, probe.post, probe.key), self._stuck.id
            )
        except Exception as error:
            log.debug("probe failed", place=place.key, error=str(error))
            return Others.FAIL
        await db.write(outbox.add_as_posted, owner, probe, message_id)
        self.release()
        return Others.WORK

    def release(self) -> None:
        """Have the last probe deleted. One that failed may be in chat all the same."""
        if self._probe:
            self._context.db.outbox_wake_ups.put_nowait(self._probe.queue_key)
            self._probe = None


class Traffic:
    """Watches whether other requests work, for a request that holds up nothing and so can wait."""

    def __init__(self, limits: RateLimits, method: str, place: Place) -> None:
        self._limits = limits
        self._method = method
        self._channel = place.parent
        self._successes: int | None = None  # at the failure before

    async def how_others_fare(self) -> Others:
        before = self._successes
        self._successes = self._limits.successes(self._method, self._channel)
        if before is not None and self._successes > before:
            return Others.WORK
        return Others.UNKNOWN


def is_probe(delivery: Delivery) -> bool:
    return delivery.queue_key.startswith(_PROBE_QUEUE_PREFIX)


def _new_probe(place: Place) -> Delivery:
    key = new_id()
    return Delivery(_PROBE_QUEUE_PREFIX + key, place, _PROBE, key, operation=Operation.DELETE)
