"""Hooks on discord.py's HTTP session: they pace requests, and keep a post from being repeated."""

import asyncio
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp

from gateway.chat.discord.rest import retry_seconds
from gateway.model.chat_errors import ChatError, RetryLater

# Half of Discord's 50 requests a second: it counts them on arrival, and delays bunch them up.
_BURST_REQUESTS = 10
_BURST_SECONDS = 0.4
_MESSAGE_PATH = re.compile(r"/channels/\d+/messages(/\d+)?$")


@dataclass(frozen=True)
class Limit:
    requests: int
    seconds: int


class HttpHooks:
    """Hooks on discord.py's HTTP session, for what it has no setting for."""

    def __init__(self) -> None:
        self._recent_starts: deque[float] = deque(maxlen=_BURST_REQUESTS)
        self._pacing = asyncio.Lock()
        self._limits_announced = False
        self.limits_on_messages: dict[str, Limit] = {}  # for `doctor`; by POST or PATCH
        self.trace_config = aiohttp.TraceConfig()
        self.trace_config.on_request_start.append(self._pace)
        self.trace_config.on_request_end.append(self._note_limits)
        self.trace_config.on_request_end.append(_fail_post_at_once)

    async def _pace(
        self, _session: object, _context: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        """discord.py keeps to each route's limit, but finds the global one by hitting it."""
        if not self._limits_announced:
            return  # a proxy that announces no limits does the pacing itself
        if "Authorization" not in request.headers:
            return  # interactions and downloads carry no token, and do not count
        async with self._pacing:
            if len(self._recent_starts) == _BURST_REQUESTS:
                await asyncio.sleep(self._recent_starts[0] + _BURST_SECONDS - time.monotonic())
            self._recent_starts.append(time.monotonic())

    async def _note_limits(
        self, _session: object, _context: object, request: aiohttp.TraceRequestEndParams
    ) -> None:
        headers = request.response.headers
        if "X-RateLimit-Limit" not in headers:
            return
        self._limits_announced = True
        if request.method in ("POST", "PATCH") and _MESSAGE_PATH.search(request.url.path):
            with suppress(KeyError, ValueError, OverflowError):
                seconds = round(float(headers["X-RateLimit-Reset-After"]))
                limit = Limit(int(headers["X-RateLimit-Limit"]), seconds)
                # Only the first request of a window is told that window's whole length.
                self.limits_on_messages.setdefault(request.method, limit)


async def _fail_post_at_once(
    _session: object, _context: object, request: aiohttp.TraceRequestEndParams
) -> None:
    """discord.py would repeat a post that failed, which is for our caller to decide."""
    is_private = "/webhooks/" in request.url.path
    if request.method != "POST" or not (is_private or request.url.path.endswith("/messages")):
        return
    response = request.response
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        response.close()
        raise ChatError(f"Discord answered {response.status}")
    if response.status == HTTPStatus.TOO_MANY_REQUESTS and not is_private:
        try:
            body = await response.json()
            seconds = float(body["retry_after"])
        except (aiohttp.ClientError, KeyError, TypeError, ValueError):
            seconds = retry_seconds(response.headers.get("Retry-After"))
        response.close()
        raise RetryLater(seconds)
