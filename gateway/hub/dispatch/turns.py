"""Runs each conversation's turns in order, and conversations side by side."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import structlog

from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output.status_messages import HELD
from gateway.hub.policy import budgets
from gateway.hub.policy.slots import Slots
from gateway.hub.runs import spec as brief
from gateway.hub.runs.follower import RunFollower, Services
from gateway.hub.turns.closing import continue_button
from gateway.model.chat import Button, ChatError, Fatal, Person, Place, Reply, RetryLater
from gateway.model.runner import NEED_AGENT, RunSpec
from gateway.settings import Settings
from gateway.store import cursors, turns
from gateway.store.database import Sql, StoreError
from gateway.store.turns import Turn

STALE = 24 * 3600 * 10**6
REACT_SECONDS = 0.05  # lets the turn get under way first
BUSY_POLL_SECONDS = 0.2  # no event tells us when another process ends its turn

log = structlog.get_logger()

Gate = Callable[[Place, bool], Awaitable[None]]


@dataclass(frozen=True)
class _Claimed:
    turn: Turn
    spec: RunSpec
    unread_since: int | None


def _claim(
    db: Sql, settings: Settings, turn: Turn, person: Person
) -> _Claimed | budgets.DailyBudget | Literal["busy"] | None:
    limits = budgets.in_force(db, settings, turn.author, turn.place.channel)
    tightest = min(limits, key=lambda budget: budget.left, default=None)
    if tightest and tightest.left <= 0 and brief.job_of(turn) in NEED_AGENT:
        return tightest
    claimed = turns.claim(db, turn, person.name)
    if not isinstance(claimed, Turn):
        return claimed
    spec = brief.stored_spec(db, settings, claimed, tightest.left if tightest else None)
    return _Claimed(claimed, spec, cursors.unread_since(db, turn.place))


class Dispatcher:
    def __init__(self, hub: Services, slots: Slots) -> None:
        self._hub = hub
        self._core, self._db = hub.core, hub.core.db
        self._slots = slots
        self._turns = KeyedTasks(hub.core.tasks, self._next_turn)
        self._commands = KeyedTasks(hub.core.tasks, self._next_command)
        self._runs: dict[int, RunFollower] = {}
        self._likely_next: dict[str, Turn] = {}  # saves a read; the claim checks it anyway
        self._react_after = dict.fromkeys(hub.core.platforms, 0.0)
        self.gates: dict[str, Gate] = {}
        self.obey: Callable[[Turn, Person], Awaitable[None]]

    async def start(self) -> None:
        for turn in await self._db.read(turns.unfinished, self._core.owner):
            if turn.place.platform in self._core.platforms:
                self.queued(turn)

    def arrived(self, turn: Turn) -> None:
        if turn.lane != "instant":
            if turn.conversation not in self._turns:
                self._likely_next[turn.conversation] = turn
            self._core.tasks.create_task(self._greet(turn))
        self.queued(turn)

    def queued(self, turn: Turn) -> None:
        if turn.lane == "instant":
            self._commands.wake(turn.conversation)
        else:
            self._hub.board.track(turn)
            self._turns.wake(turn.conversation)

    def wake(self, conversation: str) -> None:
        self._commands.wake(conversation)
        self._turns.wake(conversation)

    async def discard(self, place: Place, message_id: str) -> None:
        if turn := await self._db.read(turns.waiting_as, place, message_id):
            await self._hub.replies.close(turn, "deleted", None)

    async def stop(self, turn: Turn, note: str) -> RunFollower | None:
        """The run, if the turn has one, which will end when its processes have."""
        while latest := await self._db.write(turns.ask_to_stop, turn, note):
            if run := self._runs.get(turn.id):
                run.stop(note)
                return run
            if latest.state == "running":  # not yet reattached; it will see the note
                break
            if await self._hub.replies.close(latest, "stopped", Reply("Stopped.", note)):
                break
        return None

    async def _greet(self, turn: Turn) -> None:
        """Refuse at once, or show at once that the message was seen."""
        platform = turn.place.platform
        person = await self._hub.rights.person(turn.author, turn.place)
        if not self._hub.rights.may_use(person, turn.place):
            await self._hub.replies.refuse(turn)
            return
        await self._core.clock.sleep(REACT_SECONDS)
        if self._core.clock.monotonic() >= self._react_after[platform]:
            try:
                await self._core.platforms[platform].react(turn.message)
            except RetryLater as error:
                self._react_after[platform] = self._core.clock.monotonic() + error.seconds
            except Fatal:
                raise
            except ChatError as error:
                log.debug("no reaction", error=str(error))

    async def _next_command(self, conversation: str) -> bool:
        if not (turn := await self._db.read(turns.next_command, self._core.owner, conversation)):
            return False
        async with self._answering(turn):
            if person := await self._admit(turn):
                await self.obey(replace(turn, author_name=person.name), person)
        self._turns.wake(conversation)
        return True

    async def _next_turn(self, conversation: str) -> bool:
        turn: Turn | str | None = self._likely_next.pop(conversation, None)
        turn = turn or await self._db.read(turns.next_turn, self._core.owner, conversation)
        self._hub.board.set_held(conversation, turn == "held")
        if turn == "held" and self._core.console:  # no status message would say why it waits
            for waiting in await self._db.read(turns.unfinished, self._core.owner, conversation):
                await self._hub.replies.close(waiting, "error", Reply(HELD))
        if not isinstance(turn, Turn):
            return False
        reattach = turn.state == "running"
        if not (reattach or turn.resumed or turn.place.thread == turn.message.id):
            whole_channel = turn.conversation == turn.place.parent.key
            await self.gates[turn.place.platform](turn.place, whole_channel)
        async with self._slots.hold(turn.author, turn.id, at_once=reattach) as slot:
            set_idle = partial(self._slots.set_idle, slot)
            if reattach:
                async with self._running(turn, set_idle) as run:
                    await run.follow()
            elif person := await self._admit(turn):
                async with self._answering(turn):
                    await self._start(turn, person, set_idle)
        return True

    async def _admit(self, turn: Turn) -> Person | None:
        """Rights may have changed, and days passed, since the message was stored."""
        person = await self._hub.rights.person(turn.author, turn.place)
        if not self._hub.rights.may_use(person, turn.place):
            await self._hub.replies.refuse(turn)
        elif self._core.clock.now() - max(turn.message.at, turn.confirmed_at) > STALE:
            why = "This was written more than a day ago, so it runs only if you still want it."
            await self._hub.replies.pause(turn, why)
        else:
            return person
        return None

    async def _start(self, turn: Turn, person: Person, set_idle: Callable[[bool], None]) -> None:
        match await self._db.write(_claim, self._core.settings, turn, person):
            case "busy":
                await self._core.clock.sleep(BUSY_POLL_SECONDS)
            case budgets.DailyBudget() as spent:
                lift = Button("Lift for today", f"lift:{turn.ref}:{spent.key}")
                text = f"**Not started.** {spent} An admin can lift it for today."
                reply = Reply(text, buttons=(lift, continue_button(turn)))
                await self._hub.replies.close(turn, "over budget", reply, paused=True)
            case _Claimed(claimed, spec, unread_since):
                async with self._running(claimed, set_idle) as run:
                    await run.start(spec, unread_since)

    @asynccontextmanager
    async def _running(
        self, turn: Turn, set_idle: Callable[[bool], None]
    ) -> AsyncIterator[RunFollower]:
        run = self._runs[turn.id] = RunFollower(self._hub, turn, set_idle)
        try:
            async with self._answering(turn):
                yield run
        finally:
            del self._runs[turn.id]
            run.ended.set()

    @asynccontextmanager
    async def _answering(self, turn: Turn) -> AsyncIterator[None]:
        """Whatever goes wrong with one turn, it gets a reply and the next one runs."""
        with structlog.contextvars.bound_contextvars(conversation=turn.conversation, turn=turn.tag):
            try:
                yield
            except* (StoreError, Fatal):
                raise
            except* brief.Rejected as rejected:
                await self._hub.replies.close(turn, "error", Reply(str(rejected.exceptions[0])))
            except* Exception:
                log.exception("turn crashed")
                await self._core.runner.cancel(turn.run_id)
                text = "threadhand failed on this message. Its operator can find why in the log."
                await self._hub.replies.close(turn, "error", Reply(text, f"Error {turn.tag}"))
