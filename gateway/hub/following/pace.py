"""How fast one server is asked. GitHub allows 5,000 counted requests an hour, and 900 a minute.

We stay under half of each, since hosts and people use the same account. Our own count knows
nothing of them, or of what we asked before a restart, so we also go by what the server has left.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from gateway.clock import Clock
from gateway.forge.interface import Allowance, Forge, RateLimited, RequestCount

P = ParamSpec("P")
T = TypeVar("T")

# As shares of the account's hourly allowance:
_SCARCE = 0.5  # with less left, what we may still use is spread over the rest of the hour
_RESERVE = 0.2  # following leaves this much, so that people can still publish


class _Bucket:
    """A token bucket that allows about `burst + steady` requests in any `seconds`.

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
        self._hourly = _Bucket(clock, burst=650, steady=1800, seconds=3600)
        self._minutely = _Bucket(clock, burst=60, steady=240, seconds=60)
        self._paid_for = RequestCount()
        self._closed_until = clock.monotonic()

    async def wait_until_open(self) -> None:
        """For between visits. Waits out a rate limit, or what a scarce allowance asks for."""
        if (seconds := self._closed_until - self._clock.monotonic()) > 0:
            await self._clock.sleep(seconds)

    async def ask(
        self, forge: Forge, method: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a method of the forge, after waiting as long as the earlier calls require."""
        requests = forge.requests
        self._hourly.spend(requests.counted - self._paid_for.counted)
        self._minutely.spend(requests.made - self._paid_for.made)
        self._paid_for = requests
        if (seconds := max(self._hourly.seconds_in_debt, self._minutely.seconds_in_debt)) > 0:
            await self._clock.sleep(seconds)
        counted_before = forge.requests.counted
        try:
            self._keep_reserve(forge.allowance)
            return await method(*args, **kwargs)
        except RateLimited as limit:
            self._closed_until = self._clock.monotonic() + limit.seconds
            raise
        finally:
            self._spread_if_scarce(forge.allowance, forge.requests.counted - counted_before)

    def _keep_reserve(self, allowance: Allowance | None) -> None:
        if not allowance or allowance.left > _RESERVE * allowance.whole:
            return
        if (seconds := allowance.renewed_at - self._clock.monotonic()) > 0:
            raise RateLimited(seconds)

    def _spread_if_scarce(self, allowance: Allowance | None, just_counted: int) -> None:
        if not allowance or not _RESERVE < allowance.left / allowance.whole < _SCARCE:
            return
        usable = allowance.left - _RESERVE * allowance.whole
        start = max(self._closed_until, self._clock.monotonic())
        seconds_left = max(0, allowance.renewed_at - start)
        self._closed_until = start + seconds_left * min(just_counted / usable, 1)
