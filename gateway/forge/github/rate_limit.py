"""When GitHub has told us to wait, and for how long. Asking in that time can get a token banned."""

from __future__ import annotations

from gateway.clock import SECOND, Clock
from gateway.forge.github.errors import reason_in
from gateway.forge.github.gh import Response
from gateway.forge.interface import Allowance, RateLimited

_FIRST_WAIT_SECONDS = 60  # when GitHub names no time; it doubles with each further refusal
_LONGEST_WAIT_SECONDS = 3_600


class RateLimit:
    def __init__(self, clock: Clock) -> None:
        self.allowance: Allowance | None = None
        self._clock = clock
        self._reopens_at = clock.monotonic()
        self._next_wait: float = _FIRST_WAIT_SECONDS

    def check(self) -> None:
        """Raises `RateLimited` while nothing may be sent."""
        if self._seconds_left > 0:
            raise RateLimited(self._seconds_left)

    def note(self, response: Response) -> None:
        """Raises `RateLimited` if the response is such a refusal."""
        whole = _number(response, "x-ratelimit-limit")
        left = _number(response, "x-ratelimit-remaining")
        if whole and left is not None:
            until_reset = min(self._seconds_until_reset(response), _LONGEST_WAIT_SECONDS)
            renewed_at = self._clock.monotonic() + until_reset
            self.allowance = Allowance(whole=whole, left=left, renewed_at=renewed_at)
        if left == 0:
            self._wait(self._seconds_until_reset(response))
        if not _is_refusal(response):
            self._next_wait = _FIRST_WAIT_SECONDS
            return
        if (seconds := _number(response, "retry-after")) is not None:
            self._wait(seconds)
        elif self._seconds_left <= 0:
            self._wait(self._next_wait)
            self._next_wait = min(2 * self._next_wait, _LONGEST_WAIT_SECONDS)
        raise RateLimited(self._seconds_left)

    @property
    def _seconds_left(self) -> float:
        return self._reopens_at - self._clock.monotonic()

    def _wait(self, seconds: float) -> None:
        bounded = min(max(seconds, 1), _LONGEST_WAIT_SECONDS)
        self._reopens_at = max(self._reopens_at, self._clock.monotonic() + bounded)

    def _seconds_until_reset(self, response: Response) -> float:
        reset = _number(response, "x-ratelimit-reset")
        if reset is None:
            return _FIRST_WAIT_SECONDS
        date = response.date  # our own clock may be wrong
        return reset - (date.timestamp() if date else self._clock.now() / SECOND)


def _is_refusal(response: Response) -> bool:
    if response.status != 403:
        return response.status == 429
    return (
        "retry-after" in response.headers
        or response.headers.get("x-ratelimit-remaining") == "0"
        or "rate limit" in reason_in(response).lower()
    )


def _number(response: Response, header: str) -> int | None:
    value = response.headers.get(header, "")
    return int(value) if value.isdecimal() else None
