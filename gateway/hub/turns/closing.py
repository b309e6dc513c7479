"""Ends turns. A turn's one reply is stored in the transaction that ends it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import structlog

from backends.text import paragraphs
from backends.types import ToolKind
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.output import buttons, posts, render
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy import limits
from gateway.interrupt import Interrupt, Interrupted
from gateway.model.chat import Button, Reply
from gateway.model.runner import Outcome, RunLost
from gateway.model.turn import CRASHED, StopRequest, Turn, TurnResult, TurnState
from gateway.settings import Settings
from gateway.store import conversations, queue, runs, turns
from gateway.store.errors import StoreError
from gateway.store.outbox import Delivery
from gateway.store.runs import Ending
from gateway.store.sql import Sql

_END_OF_RUN_SECONDS = 60

# Stores what follows from a turn's end, in the same transaction. It must not raise.
EndWriter = Callable[[Sql, HubContext, Turn, TurnResult, Outcome | None], None]
# Hears of a turn's end once that is stored. It must neither wait nor raise.
EndListener = Callable[[HubContext, Turn, TurnResult, Outcome | None], None]

log = structlog.get_logger()


def store_refusal(db: Sql, settings: Settings, turn: Turn, reply: Sequence[Delivery]) -> bool:
    """For `close_with`. A refused `!task` must not take a thread from its channel's session."""
    if not runs.close(db, turn, Ending(result=TurnResult.REFUSED, posts=reply)):
        return False
    took_thread = limits.opens_task(db, settings, turn) and not turn.starts_thread
    if took_thread and not queue.open_turns(db, turn.owner, turn.conversation):
        conversations.remove_if_unused(db, turn.conversation)
    return True


def _may_have_changed_files(db: Sql, turn: Turn) -> bool:
    """A run that was lost has left only its tool calls."""
    return turns.has_changed_files(db, turn) or any(
        record.call.kind in (ToolKind.EDIT, ToolKind.EXECUTE)
        and record.verdict in ("unasked", "allowed")
        and not record.harmless
        for record in runs.tool_calls(db, turn)
    )


class TurnCloser:
    def __init__(
        self,
        context: HubContext,
        status: StatusMessages,
        writers: Sequence[EndWriter],
        listeners: Sequence[EndListener],
    ) -> None:
        self._writers = writers
        self._listeners = listeners
        self._context = context
        self._status = status
        self._on_close: dict[int, Interrupt] = {}  # by the turn's id

    async def close(
        self, turn: Turn, result: TurnResult, reply: Reply | None, *, can_continue: bool = False
    ) -> bool:
        """False if the turn has moved on since it was read."""
        deliveries = posts.for_answer(self._context, turn, reply) if reply else []
        ending = Ending(result=result, posts=deliveries, can_continue=can_continue)
        return await self.close_with(lambda db: runs.close(db, turn, ending), turn, result)

    async def pause(self, turn: Turn, why: str) -> None:
        """The turn runs only if someone presses Continue."""
        offers = (buttons.continue_turn(turn), *await self.undo_if_needed(turn))
        reply = Reply(paragraphs(render.cause(turn), why), buttons=offers)
        await self.close(turn, TurnResult.PAUSED, reply, can_continue=True)

    async def close_stopped(self, turn: Turn, request: StopRequest) -> bool:
        """For a turn that was stopped while it had no run, or whose run was then lost."""
        reply = Reply("Stopped.", request.note, buttons=await self.undo_if_needed(turn))
        return await self.close(turn, TurnResult.STOPPED, reply)

    async def undo_if_needed(self, turn: Turn) -> tuple[Button, ...]:
        """An `Undo` button, for a turn that may have changed files but has no outcome to say so."""
        if await self._context.db.read(_may_have_changed_files, turn):
            return (buttons.undo(turn),)
        return ()

    async def close_with(
        self,
        transaction: Callable[[Sql], bool],
        turn: Turn,
        result: TurnResult,
        outcome: Outcome | None = None,
    ) -> bool:
        """For an ending that stores more. `transaction` calls `runs.close`, and returns that."""

        def end(db: Sql) -> bool:
            if not transaction(db):
                return False
            for write in self._writers:
                write(db, self._context, turn, result, outcome)
            return True

        if not await self._context.db.write(end):
            return False
        if interrupt := self._on_close.get(turn.id):
            interrupt.fire()
        self._context.observer.ended(turn, result, outcome)
        for listener in self._listeners:
            listener(self._context, turn, result, outcome)
        self._status.forget(turn)
        self._context.counters.turns.labels(result).inc()
        log.info("turn ended", conversation=turn.conversation, turn=turn.tag, result=result.value)
        return True

    @asynccontextmanager
    async def unless_closed(self, turn: Turn) -> AsyncIterator[None]:
        """Leaves the block early if the turn is closed, as by a stop."""
        interrupt = Interrupt()
        self._on_close[turn.id] = interrupt
        try:
            with suppress(Interrupted):
                async with interrupt.scope():
                    yield
        finally:
            del self._on_close[turn.id]

    @asynccontextmanager
    async def answering_errors(self, turn: Turn) -> AsyncIterator[None]:
        """Whatever goes wrong in the block, the turn gets a reply and the next one runs.

        Only a fault of the database gets through, and ends the hub.
        """
        with structlog.contextvars.bound_contextvars(conversation=turn.conversation, turn=turn.tag):
            try:
                yield
            except* StoreError:
                raise
            except* Rejected as rejected:
                await self._close_failed(turn, Reply(str(rejected.exceptions[0])))
            except* Exception:
                log.exception("turn crashed")
                if turn.state is TurnState.RUNNING:
                    await self._end_run(turn)
                await self._close_failed(turn, Reply(CRASHED, render.error_reference(turn)))

    async def _end_run(self, turn: Turn) -> None:
        """The conversation's next turn must not start beside this one's processes."""
        runner = self._context.runner
        try:
            async with self._context.clock.timeout(_END_OF_RUN_SECONDS):
                await runner.cancel(turn.run_id)
                async for _ in runner.watch(turn.run_id):
                    pass
        except RunLost:
            pass
        except Exception as error:
            log.warning("run may still be at work", run=turn.run_id, error=repr(error))

    async def _close_failed(self, turn: Turn, reply: Reply) -> None:
        """The turn's own text goes into its reply's title, and may be what caused the fault."""
        try:
            await self.close(turn, TurnResult.ERROR, reply)
        except StoreError:
            raise
        except Exception:
            log.exception("reply could not be made")
            await self.close(replace(turn, text=""), TurnResult.ERROR, Reply(CRASHED))
