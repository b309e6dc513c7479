"""The platform's own sign that the bot is at work, such as "is typing". Nothing waits for it."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from gateway.hub.context import HubContext
from gateway.hub.retry import backoff
from gateway.model.chat import Place
from gateway.model.chat_errors import Refused, RetryLater
from gateway.model.turn import Turn

_QUIET_SECONDS = 0.3  # an answer that comes sooner needs no sign, and is not slowed by its requests
_RENEW_AFTER = 0.75  # of the time that a sign lasts
_REQUEST_SECONDS = 10.0

log = structlog.get_logger()


@dataclass
class _Sign:
    turns: set[int] = field(default_factory=set)  # the ids of those at work in its place
    is_idle: asyncio.Event = field(default_factory=asyncio.Event)  # set while there are none
    failures: int = 0  # since the last request that worked


class WorkingSigns:
    """A place has one sign, for as long as any of its turns works."""

    def __init__(self, context: HubContext) -> None:
        self._context = context
        self._clock = context.clock
        self._signs: dict[Place, _Sign] = {}
        self._limited_until = dict.fromkeys(context.platforms, 0.0)

    def set(self, turn: Turn, *, is_working: bool) -> None:
        place = turn.place
        sign = self._signs.get(place)
        if is_working and self._context.platform_of(place).working_sign_seconds:
            if not sign:
                sign = self._signs[place] = _Sign()
                self._context.tasks.create_task(self._serve(place, sign))
            sign.turns.add(turn.id)
            sign.is_idle.clear()
        elif sign:
            sign.turns.discard(turn.id)
            if not sign.turns:
                sign.is_idle.set()

    async def _serve(self, place: Place, sign: _Sign) -> None:
        """One request at a time, so that a late renewal cannot overtake the clearing."""
        await self._wait_unless_idle(sign, _QUIET_SECONDS)
        while sign.turns:
            try:
                while sign.turns:
                    renew_in = await self._show(place, sign, is_working=True)
                    await self._wait_unless_idle(sign, renew_in)
                await self._show(place, sign, is_working=False)
            except Refused as error:
                log.info("no working sign", place=place.key, error=str(error))
                await sign.is_idle.wait()
        del self._signs[place]

    async def _show(self, place: Place, sign: _Sign, *, is_working: bool) -> float:
        """Returns the seconds until it should be shown again. Raises only `Refused`."""
        platform = self._context.platform_of(place)
        started = self._clock.monotonic()
        if started < self._limited_until[platform.name]:
            return self._limited_until[platform.name] - started
        renew_at = started + platform.working_sign_seconds * _RENEW_AFTER
        try:
            async with self._clock.timeout(_REQUEST_SECONDS):
                await platform.show_working(place, is_working)
            sign.failures = 0
        except Refused:
            raise
        except RetryLater as error:
            if not error.of_place_alone:
                self._limited_until[platform.name] = self._clock.monotonic() + error.seconds
            return error.seconds
        except Exception as error:  # a sign is not worth ending the daemon, even for a bug of ours
            log.info("working sign not shown", place=place.key, error=repr(error))
            sign.failures += 1
            renew_at += backoff(sign.failures)
        return max(0, renew_at - self._clock.monotonic())

    async def _wait_unless_idle(self, sign: _Sign, seconds: float) -> None:
        with suppress(TimeoutError):
            async with self._clock.timeout(seconds):
                await sign.is_idle.wait()
