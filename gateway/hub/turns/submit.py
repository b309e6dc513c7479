"""The one way to add a turn, whatever its source."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gateway.clock import MINUTE, SECOND
from gateway.hub.context import HubContext
from gateway.hub.output import render
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy import limits
from gateway.hub.turns.admission import Admission
from gateway.hub.turns.labels import label_soon
from gateway.model.turn import Intent, NewTurn, OriginKind, Priority, Turn, TurnState
from gateway.store import conversations, queue, turns
from gateway.store.sql import Sql


class TurnQueue:
    """Stores turns, and tells the dispatchers which conversations to look at.

    The turns wait in the database. The queues here hold only the keys of conversations.
    """

    def __init__(self, context: HubContext, admission: Admission, status: StatusMessages) -> None:
        self._context = context
        self._admission = admission
        self._status = status
        self.instant_wake_ups: asyncio.Queue[str] = asyncio.Queue()
        self.interruption_wake_ups: asyncio.Queue[str] = asyncio.Queue()
        self.queued_wake_ups: asyncio.Queue[str] = asyncio.Queue()

    async def submit(self, describe: Callable[[Sql], NewTurn | None]) -> Turn | None:
        """Add a turn. From here on it has its order, rights, budgets, audit and one answer.

        `describe` runs in the transaction that adds the turn. So a source can read what it needs
        and note its own progress, and a crash keeps either all of that or none.

        Returns None if `describe` does, or if the origin has had its turn already. Raises
        `ValueError` for a place on a platform that this hub does not have.
        """

        def add(db: Sql) -> Turn | None:
            new = describe(db)
            if new is None:
                return None
            if new.place.platform not in self._context.platforms:
                raise ValueError(f"No turn could be answered on {new.place.platform!r}.")
            conversations.create_if_new(
                db, new.conversation, new.requested_at, new.opens_conversation
            )
            if new.repository is None:  # if it has none yet, admission finds one
                new = replace(new, repository=conversations.get(db, new.conversation).repository)
            turn = turns.add(db, new, self._context.owner)
            if turn and limits.starts_with_channels_limits(db, self._context.settings, turn):
                limits.inherit_from_channel(db, turn)
            return turn

        turn = await self._context.db.write(add)
        if turn:
            self._arrived(turn)
        return turn

    async def requeue_as_prompt(self, turn: Turn, priority: Priority) -> None:
        """An instant turn's text has turned out to be a request for the agent."""
        intent = Intent(text=turn.text, priority=priority)
        prompt = await self._context.db.write(turns.change_intent, turn, intent, turn.message)
        self._arrived(prompt)

    async def unpause(self, turn: Turn, not_before: int = 0) -> bool:
        """False if the turn is not paused."""
        waiting = await self._context.db.write(queue.unpause, turn, not_before)
        if not waiting:
            return False
        self._wake_for(waiting)
        return True

    def start_soon(self, turn: Turn) -> None:
        """The turn is waiting, and no longer for a usage limit to reset."""
        self._status.track(turn)
        self._status.show_waiting(turn)
        self.queued_wake_ups.put_nowait(turn.conversation)

    async def wake_open_turns(self) -> None:
        """Those that an earlier process left, whether waiting or running."""
        for turn in await self._context.db.read(queue.open_turns, self._context.owner):
            if turn.place.platform in self._context.platforms:
                self._wake_for(turn)

    def wake(self, conversation: str) -> None:
        """Something has changed that may let one of its turns start."""
        self._wake_instant(conversation)
        self.queued_wake_ups.put_nowait(conversation)

    def edited(self, turn: Turn) -> None:
        """Its message has changed while it waited."""
        self.wake(turn.conversation)
        self._context.tasks.create_task(label_soon(self._context, turn))

    def _arrived(self, turn: Turn) -> None:
        self._wake_for(turn)
        self._context.tasks.create_task(label_soon(self._context, turn))
        may_wait = turn.priority is not Priority.INSTANT
        if may_wait and turn.origin.kind is OriginKind.MESSAGE and turn.message:
            self._context.tasks.create_task(self._admission.greet(turn, turn.message))

    def _wake_for(self, turn: Turn) -> None:
        if turn.priority is Priority.INSTANT:
            self._wake_instant(turn.conversation)
        else:
            self._status.track(turn)
            if turn.not_before and turn.not_before > self._context.clock.now():
                self._status.show_waiting(turn, render.waiting_for_reset(turn))
                self._context.tasks.create_task(self._wake_when_due(turn))
            self.queued_wake_ups.put_nowait(turn.conversation)

    async def _wake_when_due(self, turn: Turn) -> None:
        """It looks at the time of day now and then, since a machine that sleeps stops timers."""
        db, clock = self._context.db, self._context.clock
        while (left := turn.not_before - clock.now()) > 0:
            await clock.sleep(min(left, MINUTE) / SECOND)
            latest = await db.read(turns.get, turn.id)
            is_waiting = latest and latest.state is TurnState.WAITING
            if not latest or not is_waiting or latest.not_before != turn.not_before:
                return
        self.start_soon(turn)

    def _wake_instant(self, conversation: str) -> None:
        self.interruption_wake_ups.put_nowait(conversation)
        self.instant_wake_ups.put_nowait(conversation)
