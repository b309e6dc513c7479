"""How fast one server is asked. GitHub allows 5,000 counted requests an hour, and 900 a minute.

We stay under half of each, since hosts and people use the same account.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from gateway.clock import Clock
from gateway.forge.interface import Forge, RateLimited, RequestCount

P = ParamSpec("P")
T = TypeVar("T")


class _Allowance:
    """No more than `burst + steady` in any `seconds`, but for the last call's own requests.

    What a call costs is known only afterwards, so the balance can fall below zero.
    """

    def __init__(self, clock: Clock, *, burst: int, steady: int, seconds: int) -> None:
        self._clock = clock
        self._burst = burst
        self._per_second = steady / seconds
        self._balance = float(burst)
        self._updated_at = clock.monotonic()

    def spend(self, requests: int) -> None:
        now = self._clock.monotonic()
        earned = (now - self._updated_at) * self._per_second
        self._balance = min(self._balance + earned, self._burst) - requests
        self._updated_at = now

    @property
    def seconds_in_debt(self) -> float:
        return -self._balance / self._per_second


class Pace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._hourly = _Allowance(clock, burst=650, steady=1800, seconds=3600)
        self._minutely = _Allowance(clock, burst=60, steady=240, seconds=60)
        self._paid_for = RequestCount()
        self._closed_until = clock.monotonic()

    async def wait_until_open(self) -> None:
        """Waits out a rate limit that the server has announced."""
        if (seconds := self._closed_until - self._clock.monotonic()) > 0:
            await self._clock.sleep(seconds)

    async def ask(
        self, forge: Forge, method: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Calls a method of the forge, once the earlier calls are paid for."""
        requests = forge.requests
        self._hourly.spend(requests.counted - self._paid_for.counted)
        self._minutely.spend(requests.made - self._paid_for.made)
        self._paid_for = requests
        if (seconds := max(self._hourly.seconds_in_debt, self._minutely.seconds_in_debt)) > 0:
            await self._clock.sleep(seconds)
        try:
            return await method(*args, **kwargs)
        except RateLimited as limit:
            self._closed_until = self._clock.monotonic() + limit.seconds
            raise
