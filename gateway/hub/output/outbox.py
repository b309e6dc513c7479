"""Delivers what is stored for chat: in order, and once."""

from __future__ import annotations

from dataclasses import replace

import structlog

from backends.text import well_formed
from gateway.hub.context import HubContext
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output.render import ANSWER_FILE
from gateway.hub.retry import pause, with_retries
from gateway.model.chat import ChatError, Fatal, Place, Refused, Reply, RetryLater
from gateway.store import outbox
from gateway.store.database import StoreError
from gateway.store.outbox import Delivery
from gateway.text import code

LOOK_ATTEMPTS = 8  # about a minute and a half
FILE_ATTEMPTS = 8  # a file that will not go must not hold up the answers behind it
INLINE_BYTES = 200_000
CLOCK_SKEW = 300 * 10**6

log = structlog.get_logger()


class Outbox:
    def __init__(self, core: HubContext) -> None:
        self._core = core
        self._lanes = KeyedTasks(core.tasks, self._deliver)
        # Lanes whose first post may be in chat already. Assuming so of all that an earlier
        # process left saves a commit before every send.
        self._unsure: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self._lanes)

    async def start(self) -> None:
        for platform, lane in await self._core.db.read(outbox.lanes, self._core.owner):
            if platform in self._core.platforms:
                self._unsure.add(lane)
                self.wake(lane)

    def prepare(self, place: Place, reply: Reply, lane: str = "") -> list[Delivery]:
        """For the caller to store with whatever else it changes, and then `wake` the lane."""
        mask = self._core.masker.mask
        reply = replace(reply, text=mask(well_formed(reply.text)), title=mask(reply.title))
        posts = self._core.platforms[place.platform].split(reply)
        return [Delivery(lane or place.key, place, post) for post in posts]

    async def post(self, place: Place, reply: Reply) -> None:
        await self._core.db.write(outbox.add, self._core.owner, self.prepare(place, reply))
        self.wake(place.key)

    def wake(self, lane: str) -> None:
        self._lanes.wake(lane)

    async def _deliver(self, lane: str) -> bool:
        db, owner = self._core.db, self._core.owner
        if not (item := await db.read(outbox.head, owner, lane)):
            return False
        unsure = lane in self._unsure
        self._unsure.discard(lane)
        message_id = None
        try:
            if item.action == "post":
                message_id = await self._send(item, unsure)
                self._core.counts["posts"] += 1
            else:
                await self._amend(item)
        except (Fatal, StoreError):
            raise
        except Exception as error:  # a refusal, or a bug that every start would meet again
            trace = not isinstance(error, Refused)
            log.warning("delivery ended", place=item.place.key, reason=str(error), exc_info=trace)
            self._core.counts["deliveries_refused"] += 1
            if item.post.file:
                await db.write(outbox.substitute, owner, item, self._without_file(item, error))
                return True
        await db.write(outbox.settle, item, message_id)
        return True

    async def _send(self, item: Delivery, unsure: bool) -> str:
        failures = 0
        while True:
            if unsure and (found := await self._look(item)):
                return found
            try:
                platform = self._core.platforms[item.place.platform]
                return await platform.send(item.place, item.post, item.key)
            except (Refused, Fatal):
                raise
            except ChatError as error:
                unsure = not isinstance(error, RetryLater)
                failures += unsure
                if item.post.file and failures > FILE_ATTEMPTS:
                    raise Refused(str(error)) from error
                log.info("post will be retried", place=item.place.key, error=str(error))
                await self._core.clock.sleep(pause(error, failures))

    async def _look(self, item: Delivery) -> str | None:
        find, after = self._core.platforms[item.place.platform].find, item.created_at - CLOCK_SKEW
        try:
            return await with_retries(
                self._core.clock,
                lambda: find(item.place, item.post, item.key, after),
                LOOK_ATTEMPTS,
            )
        except Fatal:
            raise
        except ChatError as error:
            log.warning("cannot read history, so may post twice", key=item.key, error=str(error))
            return None

    async def _amend(self, item: Delivery) -> None:
        platform, place = self._core.platforms[item.place.platform], item.place
        if not (target := await self._core.db.read(outbox.posted_as, item.key)):
            return
        try:  # bounded, since answers wait behind it
            if item.action == "edit":
                await with_retries(
                    self._core.clock, lambda: platform.edit(place, target, item.post), attempts=5
                )
            else:
                await with_retries(
                    self._core.clock, lambda: platform.delete(place, target), attempts=5
                )
        except Fatal:
            raise
        except ChatError as error:
            log.info("message left as it was", place=place.key, error=str(error))

    def _without_file(self, item: Delivery, error: Exception) -> list[Delivery]:
        """A long answer still has to arrive when files may not be uploaded."""
        assert item.post.file
        file = item.post.file
        text = f"Could not attach {code(file.name)}: {error}"
        if file.name == ANSWER_FILE and len(file.data) <= INLINE_BYTES:
            text += "\n\n" + file.data.decode(errors="replace")
        return self.prepare(item.place, Reply(text))
