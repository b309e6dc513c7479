"""The one loop that starts the runs of all schedules."""

from __future__ import annotations

from contextlib import suppress

import structlog

from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.schedule_rights import why_not_run
from gateway.hub.schedules.from_file import schedules_in_file
from gateway.hub.schedules.pausing import count_ended_runs, pause_and_tell, update_trouble
from gateway.hub.schedules.room import Room, room_for_runs
from gateway.hub.schedules.runs import begin_run
from gateway.hub.turns.submit import TurnQueue
from gateway.model.chat_errors import ChatError, PlatformDown, RetryLater
from gateway.model.runner import Outcome
from gateway.model.schedule import Schedule
from gateway.model.trouble import TroubleKind
from gateway.model.turn import OriginKind, Turn, TurnResult
from gateway.store import schedule_runs, schedules
from gateway.store.errors import StoreError
from gateway.store.schedule_runs import Due
from gateway.store.sql import Sql

_LOOK_AT_CLOCK_SECONDS = 30  # a machine that sleeps stops timers, and its clock can be set
_HELD_BACK_SECONDS = 1  # between looks, while something is due and cannot start
_BETWEEN_STARTS_SECONDS = 0.05  # leaves the loop and the database to people's messages
_LOOK_UP_SECONDS = 10
_AFTER_FAULT_SECONDS = 30

log = structlog.get_logger()


def wake_timer(context: HubContext, turn: Turn, result: TurnResult, end: Outcome | None) -> None:
    """Have the timer count a scheduled run that has ended."""
    if turn.origin.kind is OriginKind.SCHEDULE:
        context.schedules_changed.set()


class Timer:
    def __init__(self, context: HubContext, rights: Rights, queue: TurnQueue) -> None:
        self._context = context
        self._db = context.db
        self._clock = context.clock
        self._rights = rights
        self._queue = queue
        self._last_reading = 0  # of the clock
        # After a fault, when to try again, by a platform's name or a schedule's id.
        self._set_aside: dict[str, float] = {}

    async def start(self) -> None:
        self._last_reading = self._clock.now()
        await self._db.write(schedules.follow_file, schedules_in_file(self._context))
        await self._db.write(schedules.plan_again)
        self._context.tasks.create_task(self._serve())

    async def _serve(self) -> None:
        context = self._context
        while True:
            context.schedules_changed.clear()
            if self._was_clock_set_back():
                await self._db.write(schedules.plan_again)
            await self._db.write(_review_runs, context)
            await self._start_what_is_due()
            await update_trouble(context)
            await self._sleep_until(await self._db.read(schedule_runs.earliest, context.platforms))

    async def _sleep_until(self, due: int | None) -> None:
        """Sleep until `due`, a change of the schedules, or the clock being set back."""
        changed = self._context.schedules_changed
        if due is None:
            await changed.wait()
            return
        while not changed.is_set() and self._clock.now() >= self._last_reading:
            now = self._last_reading = self._clock.now()
            seconds = (due - now) / SECOND if due > now else _HELD_BACK_SECONDS
            with suppress(TimeoutError):
                async with self._clock.timeout(min(seconds, _LOOK_AT_CLOCK_SECONDS)):
                    await changed.wait()
            if self._clock.now() >= due:
                return

    def _was_clock_set_back(self) -> bool:
        before, self._last_reading = self._last_reading, self._clock.now()
        return self._last_reading < before

    async def _start_what_is_due(self) -> None:
        waiting = await self._db.read(schedule_runs.due, self._context.platforms)
        await self._forget_faults_of_all_but(waiting)
        room: Room | None = None  # read again after each start
        for due in waiting:
            if self._is_set_aside(due.id) or self._is_set_aside(due.channel.platform):
                continue
            if room is None:
                room = await self._db.read(room_for_runs, self._context)
            if room.takes(due):
                await self._start(due)
                await self._clock.sleep(_BETWEEN_STARTS_SECONDS)
                room = None

    async def _start(self, due: Due) -> None:
        """Whatever goes wrong with one schedule, it stays due and the others go on."""
        try:
            if schedule := await self._db.read(schedules.get, due.id):
                await self._run_or_pause(schedule)
        except StoreError:
            raise
        except Exception as error:
            await self._put_off(due, error)

    async def _run_or_pause(self, schedule: Schedule) -> None:
        async with self._clock.timeout(_LOOK_UP_SECONDS):
            refusal = await why_not_run(self._context, self._rights, schedule)
        if refusal:
            log.warning("schedule may not run", schedule=schedule.name or schedule.id, why=refusal)
            owner = await self._name_of_owner(schedule)
            await self._db.write(pause_and_tell, self._context, schedule, owner, refusal)
        else:
            await self._queue.submit(lambda db: begin_run(db, schedule))

    async def _name_of_owner(self, schedule: Schedule) -> str:
        """From their profile, which outlasts their leaving. Empty if the platform does not say."""
        look_up = self._context.platform_of(schedule.place).person(schedule.owner, schedule.place)
        owner = await if_it_answers(self._context, look_up)
        return owner.name if owner else ""

    async def _put_off(self, due: Due, error: Exception) -> None:
        if not isinstance(error, ChatError | TimeoutError):
            log.exception("schedule could not be started", schedule=due.id)
        seconds = error.seconds if isinstance(error, RetryLater) else _AFTER_FAULT_SECONDS
        until = self._set_aside[due.id] = self._clock.monotonic() + seconds
        if isinstance(error, PlatformDown | RetryLater | TimeoutError):
            self._set_aside[due.channel.platform] = until
            self._set_aside[due.id] = until + seconds  # another goes first, in case it is this one
        detail = f"A schedule is due, and could not be started yet: {error!r}"
        await self._context.troubles.report(TroubleKind.SOURCE, "schedules", detail)

    def _is_set_aside(self, key: str) -> bool:
        return self._set_aside.get(key, 0) > self._clock.monotonic()

    async def _forget_faults_of_all_but(self, waiting: list[Due]) -> None:
        if not self._set_aside:
            return
        kept = {key for due in waiting for key in (due.id, due.channel.platform)}
        self._set_aside = {key: until for key, until in self._set_aside.items() if key in kept}
        if self._set_aside.keys() <= self._context.platforms.keys():
            await self._context.troubles.clear(TroubleKind.SOURCE, "schedules")


def _review_runs(db: Sql, context: HubContext) -> None:
    count_ended_runs(db, context)
    for schedule in schedule_runs.overlapping(db):
        schedules.advance(db, schedule)
