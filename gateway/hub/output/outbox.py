"""Delivers what is stored for chat: in order, and once."""

from __future__ import annotations

import asyncio
from dataclasses import replace

import structlog

from gateway.clock import MINUTE
from gateway.hub.context import HubContext
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output import posts
from gateway.hub.retry import retry_delay, with_retries
from gateway.model.chat import ChatError, Fatal, Refused, Reply, RetryLater
from gateway.model.runner import File
from gateway.store import outbox
from gateway.store.errors import StoreError
from gateway.store.outbox import Delivery, Operation
from gateway.text import code

# Only a post of text is retried without a bound. Nothing else may hold up the answers behind it.
_LOOK_ATTEMPTS = 8  # about a minute
_FILE_RETRIES = 8
_CHANGE_ATTEMPTS = 5

_LARGEST_FILE_AS_TEXT = 200_000  # in bytes
_CLOCK_SKEW = 5 * MINUTE  # between us and a platform

log = structlog.get_logger()


class Outbox:
    """Nothing calls it to post: the database wakes it after each commit that stored a delivery."""

    def __init__(self, context: HubContext) -> None:
        self._context = context
        self._db = context.db
        self._queues = KeyedTasks(context.db.outbox_wake_ups, self._deliver_next)
        self._left_by_earlier_process: set[str] = set()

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
            return False
        if file := delivery.post.file:
            post = replace(delivery.post, file=self._context.spool.located(file))
            delivery = replace(delivery, post=post)
        may_be_posted = queue_key in self._left_by_earlier_process
        self._left_by_earlier_process.discard(queue_key)

        message_id = None
        try:
            if delivery.operation is Operation.POST:
                message_id = await self._send(delivery, may_be_posted)
                self._context.counters.posts.inc()
            else:
                await self._change(delivery)
        except (Fatal, StoreError):
            raise
        except Exception as error:  # a refusal, or a bug that every start would meet again
            await self._give_up(delivery, error)
        else:
            await self._db.write(outbox.settle, delivery, message_id)
        if file:  # only now, since until its row is gone a restart would send it again
            await asyncio.to_thread(self._context.spool.discard, file)
        return True

    async def _send(self, delivery: Delivery, may_be_posted: bool) -> str:
        """Returns the id of the message in chat."""
        platform = self._context.platform_of(delivery.place)
        failures = 0
        while True:
            if may_be_posted:
                message_id = await self._look(delivery)
                if message_id:
                    return message_id
            try:
                return await platform.send(delivery.place, delivery.post, delivery.key)
            except Refused:
                raise
            except ChatError as error:
                may_be_posted = not isinstance(error, RetryLater)
                if may_be_posted:
                    failures += 1
                if delivery.post.file and failures > _FILE_RETRIES:
                    raise Refused(str(error)) from error
                log.info("post will be retried", place=delivery.place.key, error=str(error))
                await self._context.clock.sleep(retry_delay(error, failures))

    async def _look(self, delivery: Delivery) -> str | None:
        """The id of this post in chat, if an earlier attempt got through."""
        platform = self._context.platform_of(delivery.place)
        after = delivery.created_at - _CLOCK_SKEW
        try:
            return await with_retries(
                lambda: platform.find(delivery.place, delivery.post, delivery.key, after),
                attempts=_LOOK_ATTEMPTS,
                clock=self._context.clock,
            )
        except ChatError as error:
            log.warning(
                "cannot read history, so may post twice", key=delivery.key, error=str(error)
            )
            return None

    async def _change(self, delivery: Delivery) -> None:
        """Edit or delete an earlier post, if that was ever delivered."""
        message_id = await self._db.read(outbox.message_id_of, delivery.key)
        if not message_id:
            return
        platform = self._context.platform_of(delivery.place)

        async def change() -> None:
            if delivery.operation is Operation.EDIT:
                await platform.edit(delivery.place, message_id, delivery.post)
            else:
                await platform.delete(delivery.place, message_id)

        try:
            await with_retries(change, attempts=_CHANGE_ATTEMPTS, clock=self._context.clock)
        except ChatError as error:
            log.info("message left as it was", place=delivery.place.key, error=str(error))

    async def _give_up(self, delivery: Delivery, error: Exception) -> None:
        is_bug = not isinstance(error, Refused)
        log.warning("delivery ended", place=delivery.place.key, reason=str(error), exc_info=is_bug)
        self._context.counters.deliveries_refused.inc()
        if not delivery.post.file:
            await self._db.write(outbox.settle, delivery, None)
            return
        reply = _in_place_of(delivery.post.file, error)
        instead = posts.for_place(self._context, delivery.place, reply)
        await self._db.write(outbox.substitute, self._context.owner, delivery, instead)


def _in_place_of(file: File, error: Exception) -> Reply:
    """A long answer still has to arrive when files may not be uploaded."""
    text = f"Could not attach {code(file.name)}: {error}"
    if file.name == posts.ANSWER_FILE and 0 < len(file.data) <= _LARGEST_FILE_AS_TEXT:
        text += "\n\n" + file.data.decode(errors="replace")
    return Reply(text)
