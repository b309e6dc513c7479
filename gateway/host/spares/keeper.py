"""Keeps one spare ready for one recipe, for as long as people use that."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

import structlog

from backends.process.tasks import uninterrupted
from backends.repository.source_folders import CLOCK_STEP_SECONDS
from gateway.host.errors import HostError
from gateway.host.progress import RunProgress
from gateway.host.spares.recipe import Recipe
from gateway.host.spares.spare import Spare, Stale
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.head_start import HeadStart
from gateway.model.runner import RunSpec

log = structlog.get_logger()

START_SECONDS = 1.0  # the turn that has just begun reaches its model first
# By then the times of the new files tell git, and our search for instructions, that none changed.
SETTLE_SECONDS = CLOCK_STEP_SECONDS + 0.1
LOOK_SECONDS = 30.0
RETRY_SECONDS = 900.0  # after a spare could not be made
# A base branch may move all the time. Between two makings, we rest this many times as long.
_REST_FACTOR = 4


class Keeper:
    def __init__(
        self, workshop: Workshop, recipe: Recipe, example: RunSpec, idle_seconds: float
    ) -> None:
        self.recipe = recipe
        self.example = example  # the run whose agent the next spare gets
        self.last_used = time.monotonic()
        self._workshop = workshop
        self._idle_seconds = idle_seconds
        self._spare: Spare | None = None  # set from the start of its making
        self._handling = asyncio.Lock()  # held by whoever calls a method of the spare
        self._is_claimed = False
        self._is_gone = asyncio.Event()  # a conversation has taken the spare, or found it stale

    async def run(self) -> None:
        """Returns once the recipe has gone unused for long enough."""
        try:
            while self._seconds_left > 0:
                await asyncio.sleep(START_SECONDS)
                await self._keep_one_spare()
                await self._throw_away()
                await self._workshop.delete_retired_files()
        finally:
            await uninterrupted(self._throw_away())

    async def give_to(self, spec: RunSpec, progress: RunProgress) -> HeadStart | None:
        """One conversation may wait for a spare that is being made, since that is well on."""
        spare = self._spare
        if not spare or self._is_claimed or self._is_gone.is_set():
            return None
        self._is_claimed = True
        if must_wait := self._handling.locked():
            progress.step("Preparing a checkout")
        try:
            async with self._handling:
                return await self._give(spare, spec) if self._spare is spare else None
        finally:
            self._is_claimed = False
            if must_wait:
                progress.step("")

    @property
    def _seconds_left(self) -> float:
        return self.last_used + self._idle_seconds - time.monotonic()

    async def _give(self, spare: Spare, spec: RunSpec) -> HeadStart | None:
        try:
            head_start = await spare.give_to(spec)
        except (Stale, HostError, OSError) as error:
            log.info("spare not used", spare=spare.name, why=str(error))
            if not isinstance(error, HostError):  # a remote that is out of reach may come back
                self._is_gone.set()
            return None
        log.info("spare used", spare=spare.name)
        self._spare = None
        self._is_gone.set()
        return head_start

    async def _keep_one_spare(self) -> None:
        """Returns when that one is taken, is stale or has expired."""
        began = time.monotonic()
        self._is_gone.clear()
        spare = await self._make()
        if not spare:
            await self._workshop.delete_retired_files()
            await asyncio.sleep(min(RETRY_SECONDS, self._seconds_left))
            return

        making_seconds = time.monotonic() - began
        remake_at = time.monotonic() + making_seconds * _REST_FACTOR
        if await self._is_ready_after(SETTLE_SECONDS, spare):
            log.info("spare ready", spare=spare.name, seconds=round(making_seconds, 1))
            while await self._is_ready_after(LOOK_SECONDS, spare):
                pass
        await self._wait_while_kept(remake_at - time.monotonic())

    async def _make(self) -> Spare | None:
        async with self._handling:
            spare = self._spare = Spare(self._workshop, self.example)
            try:
                await spare.make()
            except (HostError, OSError) as error:
                log.warning("spare not made", spare=spare.name, why=str(error))
                await uninterrupted(spare.throw_away())
                self._spare = None
            return self._spare

    async def _is_ready_after(self, seconds: float, spare: Spare) -> bool:
        await self._wait_while_kept(seconds)
        async with self._handling:
            if self._is_gone.is_set() or self._seconds_left <= 0:
                return False
            try:
                await spare.keep_ready()
            except Stale as error:
                log.info("spare is stale", spare=spare.name, why=str(error))
                return False
            except HostError as error:  # it is looked at again before it is given to anyone
                log.info("spare not checked", spare=spare.name, why=str(error))
            return True

    async def _wait_while_kept(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, self._seconds_left)):
                await self._is_gone.wait()

    async def _throw_away(self) -> None:
        async with self._handling:
            spare, self._spare = self._spare, None
            if spare:
                await uninterrupted(spare.throw_away())
