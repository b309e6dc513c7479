"""Makes the requests of one delivery, until it works or plainly never will."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import structlog

from gateway.clock import MINUTE
from gateway.hub.context import HubContext
from gateway.hub.output.delivery.evidence import Others, Probes, Traffic, is_probe
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.hub.retry import backoff
from gateway.model.chat import Form
from gateway.model.chat_errors import ChatError, NotAllowedHere, PlatformDown, Refused
from gateway.store import outbox
from gateway.store.errors import StoreError
from gateway.store.outbox import Delivery, Operation

_CLOCK_SKEW = 5 * MINUTE  # between us and a platform

_METHODS = {Operation.POST: "send", Operation.EDIT: "edit", Operation.DELETE: "delete"}

T = TypeVar("T")
log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class _Pace:
    """How long a request may fail while others work, before it is given up."""

    patience_seconds: float = 15  # most faults pass sooner, so until then we gather no evidence
    rounds: int = 3  # in each, others work and this request then fails again
    round_seconds: float


_QUICK = _Pace(round_seconds=5)
_SLOW = _Pace(round_seconds=20)  # where giving up loses a file, or risks posting twice
# Fewer rounds too, since each costs two posts of the place's rate limit.
_HURRIED = _Pace(patience_seconds=0, rounds=2, round_seconds=1)
_HURRIED_FILE = _Pace(patience_seconds=0, round_seconds=4)


class KeepsFailing(Refused):
    """It fails while others work. Unlike a true refusal, it may have taken effect."""


class Courier:
    """Retries one delivery. It waits out any outage, and gives up only if other requests work."""

    def __init__(
        self, context: HubContext, limits: RateLimits, delivery: Delivery, *, may_be_posted: bool
    ) -> None:
        self._context = context
        self._limits = limits
        self._delivery = delivery
        self._platform = context.platform_of(delivery.place)
        self._method = "upload" if delivery.post.file else _METHODS[delivery.operation]
        self._may_be_posted = may_be_posted
        self._last_failure = ""
        self._probes = Probes(context, limits, delivery)
        self._traffic = Traffic(limits, self._method, delivery.place)

    def why_it_waits(self) -> str:
        if self._last_failure:
            return self._last_failure
        if self._limits.is_limited(self._method, self._delivery.place):
            return "the platform's rate limit holds it back"
        return "the platform has not answered"

    async def deliver(self, *, in_a_hurry: bool) -> str | None:
        """Returns the id of a new post. `Refused` means that this form is not in chat."""
        try:
            if self._delivery.operation is Operation.POST:
                return await self._post(in_a_hurry)
            await self._change()
            return None
        finally:
            self._probes.release()

    async def _post(self, in_a_hurry: bool) -> str | None:
        if self._delivery.post.file:
            pace = _HURRIED_FILE if in_a_hurry else _SLOW
        else:
            pace = _HURRIED if in_a_hurry else _QUICK
        try:
            return await self._keep_trying(self._look_and_send, pace)
        except KeepsFailing:
            if message_id := await self._look():
                return message_id
            raise

    async def _look_and_send(self) -> str | None:
        if self._may_be_posted and (message_id := await self._look()):
            return message_id
        self._may_be_posted = False
        try:
            return await self._call(self._method, self._send)
        except Exception as error:
            self._may_be_posted = not isinstance(error, PlatformDown)
            raise

    async def _send(self) -> str | None:
        """None for a status message whose turn has ended meanwhile."""
        delivery = self._delivery
        db, owner = self._context.db, self._context.owner
        if not delivery.holds_up_place and await db.read(outbox.awaits_deletion, owner, delivery):
            return None
        return await self._platform.send(delivery.place, delivery.post, delivery.key)

    async def _look(self) -> str | None:
        """The id of this post in chat, if an earlier attempt got through."""
        try:
            return await self._find()
        except Refused as error:
            key = self._delivery.key
            log.warning("cannot read history, so may post twice", key=key, error=str(error))
            return None

    async def _find(self) -> str | None:
        delivery = self._delivery
        after = delivery.created_at - _CLOCK_SKEW

        async def find() -> str | None:
            return await self._platform.find(delivery.place, delivery.post, delivery.key, after)

        return await self._keep_trying(lambda: self._call("find", find), _SLOW)

    async def _change(self) -> None:
        """Edit or delete an earlier post, if that was ever delivered."""
        message_id = await self._context.db.read(outbox.message_id_of, self._delivery.key)
        if message_id:
            await self._change_message(message_id)
        if is_probe(self._delivery):
            # A probe is sent again without a look, so each lost response may have left a copy.
            deleted = {message_id}
            while (copy := await self._find()) and copy not in deleted:
                await self._change_message(copy)
                deleted.add(copy)

    async def _change_message(self, message_id: str) -> None:
        delivery = self._delivery

        async def change() -> None:
            if delivery.operation is Operation.EDIT:
                await self._platform.edit(delivery.place, message_id, delivery.post)
            else:
                await self._platform.delete(delivery.place, message_id)

        await self._keep_trying(lambda: self._call(self._method, change), _QUICK)

    async def _call(self, method: str, request: Callable[[], Awaitable[T]]) -> T:
        return await self._limits.call(method, self._delivery.place, request, self._delivery.id)

    async def _keep_trying(self, request: Callable[[], Awaitable[T]], pace: _Pace) -> T:
        """Repeat the request until it works, or raise `KeepsFailing`.

        Any exception counts as a failure, since the odd responses of an outage can raise anything.
        """
        clock = self._context.clock
        # A plainer form gets no patience, since we have waited for the rich form already.
        patience = pace.patience_seconds if self._delivery.post.form is Form.RICH else 0
        patient_until = clock.monotonic() + patience
        failures = rounds = 0
        while True:
            round_ends = clock.monotonic() + pace.round_seconds  # however slowly it fails
            try:
                return await request()
            except (Refused, StoreError):
                raise
            except Exception as error:
                failures += 1
                self._note(error, is_first=failures == 1)
                is_down = isinstance(error, PlatformDown)

            if is_down:
                others = Others.FAIL
            elif rounds == pace.rounds:
                raise KeepsFailing(self._last_failure)
            elif clock.monotonic() < patient_until:
                others = Others.UNKNOWN
            else:
                others = await self._how_others_fare()

            if others is Others.WORK:
                rounds += 1
                await clock.sleep(max(0, round_ends - clock.monotonic()))
            else:
                if others is Others.FAIL:
                    rounds = 0
                await clock.sleep(backoff(failures))

    async def _how_others_fare(self) -> Others:
        if self._delivery.post.private_to:  # everyone would see a probe, so it goes to a DM instead
            raise NotAllowedHere(self._last_failure)
        evidence = self._probes if self._delivery.holds_up_place else self._traffic
        return await evidence.how_others_fare()

    def _note(self, error: Exception, *, is_first: bool) -> None:
        is_bug = not isinstance(error, ChatError)
        self._last_failure = str(error)
        if is_bug:
            self._last_failure = f"a bug in threadhand ({type(error).__name__}); see its log"
        log.info(
            f"{self._delivery.operation} will be retried",
            place=self._delivery.place.key,
            error=str(error),
            exc_info=is_bug and is_first,
        )
