"""Keeps one spare ready for one recipe, for as long as people use that."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import structlog

from backends.process.tasks import uninterrupted
from backends.repository.source_folders import CLOCK_STEP_SECONDS
from gateway.host.errors import HostError
from gateway.host.progress import RunProgress
from gateway.host.spares.ready_checkout import Stale, Touched
from gateway.host.spares.recipe import Recipe
from gateway.host.spares.spare import Spare
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.head_start import HeadStart
from gateway.model.runner import RunSpec

log = structlog.get_logger()

START_SECONDS = 1.0  # the turn that has just begun reaches its model first
# By then the times of the new files tell git, and our search for instructions, that none changed.
SETTLE_SECONDS = CLOCK_STEP_SECONDS + 0.1
LOOK_SECONDS = 30.0
RETRY_SECONDS = 900.0  # after a spare could not be made, or was changed with its agent started
# A base branch may move all the time. Between two makings, we rest this many times as long.
_REST_FACTOR = 4


class Keeper:
    def __init__(
        self, workshop: Workshop, recipe: Recipe, example: RunSpec, idle_seconds: float
    ) -> None:
        self.recipe = recipe
        self.last_used = time.monotonic()
        self._workshop = workshop
        self._example = example  # the next spare gets its agent and its allowed hosts
        self._idle_seconds = idle_seconds
        self._without_agent_until = 0.0
        self._spare: Spare | None = None  # only ever one that is whole
        self._handling = asyncio.Lock()  # held while a spare is made, checked or given out
        self._is_claimed = False  # a conversation holds that lock, or waits for it
        self._needs_another = asyncio.Event()  # ends the wait after a spare was made, or failed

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

    def note_use(self, spec: RunSpec) -> None:
        self.last_used = time.monotonic()
        has_new_host = not set(spec.always_allowed).issubset(self._example.always_allowed)
        if spec.is_first_turn:
            self._example = spec
        elif has_new_host:  # the rest is not taken: a follow-up may have a model of its own
            self._example = replace(self._example, always_allowed=spec.always_allowed)
        if has_new_host and not self._spare:  # that may be what the set-up command lacked
            self._needs_another.set()

    async def give_to(self, spec: RunSpec, progress: RunProgress) -> HeadStart | None:
        """One conversation may wait for a spare that is being made, which is the quicker way."""
        if self._is_claimed:
            return None
        self._is_claimed = True
        if must_wait := self._handling.locked():
            progress.step("Preparing a checkout")
        try:
            async with self._handling:
                return await self._give(self._spare, spec) if self._spare else None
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
        except Stale as stale:
            self._note_stale(spare, stale)
            self._needs_another.set()
            return None
        except (HostError, OSError) as error:  # a remote that is out of reach may come back
            log.info("spare not checked", spare=spare.name, why=str(error))
            return None
        log.info("spare used", spare=spare.name)
        self._spare = None
        self._needs_another.set()
        return head_start

    async def _keep_one_spare(self) -> None:
        """Returns when that one is taken, is stale or has expired."""
        began = time.monotonic()
        self._needs_another.clear()
        spare = await self._make()
        if not spare:
            await self._workshop.delete_retired_files()
            await self._wait(RETRY_SECONDS)
            return

        making_seconds = time.monotonic() - began
        remake_at = time.monotonic() + making_seconds * _REST_FACTOR
        if await self._is_ready_after(SETTLE_SECONDS, spare):
            log.info("spare ready", spare=spare.name, seconds=round(making_seconds, 1))
            while await self._is_ready_after(LOOK_SECONDS, spare):
                pass
        await self._wait(remake_at - time.monotonic())

    async def _make(self) -> Spare | None:
        with_agent = time.monotonic() >= self._without_agent_until
        spare = Spare(self._workshop, self._example, with_agent=with_agent)
        async with self._handling:
            try:
                await spare.make()
                self._spare = spare
                self._needs_another.clear()
            except (HostError, OSError) as error:
                log.warning("spare not made", spare=spare.name, why=str(error))
            finally:
                if not self._spare:
                    await uninterrupted(spare.throw_away())
            return self._spare

    async def _is_ready_after(self, seconds: float, spare: Spare) -> bool:
        await self._wait(seconds)
        if self._needs_another.is_set() or self._seconds_left <= 0:
            return False
        try:
            state = await spare.read_state()  # a slow remote must not hold up a conversation
            async with self._handling:
                if not self._needs_another.is_set():
                    await spare.keep_ready(state)
        except Stale as stale:
            self._note_stale(spare, stale)
            return False
        except (HostError, OSError) as error:  # it is checked again before anyone is given it
            log.info("spare not checked", spare=spare.name, why=str(error))
        return not self._needs_another.is_set()

    def _note_stale(self, spare: Spare, stale: Stale) -> None:
        log.info("spare is stale", spare=spare.name, why=str(stale))
        if isinstance(stale, Touched):  # if its agent did that, every next one would do it too
            self._without_agent_until = time.monotonic() + RETRY_SECONDS

    async def _wait(self, seconds: float) -> None:
        """At most until another spare is needed, or the recipe has gone unused for too long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, self._seconds_left)):
                await self._needs_another.wait()

    async def _throw_away(self) -> None:
        async with self._handling:
            spare, self._spare = self._spare, None
            if spare:
                await uninterrupted(spare.throw_away())
