"""What every request to Discord passes through: a pace, a deadline and our own errors."""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from http import HTTPStatus

import aiohttp
import discord

from gateway.chat.discord.invite import TOKEN_FIX
from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater

BAD_TOKEN = f"Discord rejected the bot token. {TOKEN_FIX}"
INTERACTION_SECONDS = 10.0  # for a response to a press or a slash command

# Half of Discord's 50 requests a second: it counts them on arrival, and delays bunch them up.
_BURST_REQUESTS = 10
_BURST_SECONDS = 0.4
_DEFAULT_RETRY_SECONDS = 5.0
_MAX_ERROR_LENGTH = 300
_MESSAGE_PATH = re.compile(r"/channels/\d+/messages(/\d+)?$")


class ErrorCode(IntEnum):
    """The codes in Discord's refusals that we act on."""

    UNKNOWN_CHANNEL = 10003
    TOO_LARGE = 40005
    MISSING_ACCESS = 50001
    DM_CLOSED = 50007
    NOT_A_TEXT_CHANNEL = 50008
    MISSING_PERMISSION = 50013
    NO_THREADS_HERE = 50024
    THREAD_ARCHIVED = 50083
    NO_SHARED_SERVER = 50278
    NO_REPLY_WITHOUT_HISTORY = 160002
    THREAD_EXISTS = 160004
    THREAD_LOCKED = 160005
    TOO_MANY_THREADS = 160006


@asynccontextmanager
async def requesting(seconds: float = 120.0) -> AsyncIterator[None]:
    """Give the requests inside a deadline, and raise their failures as `ChatError` or `Fatal`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except discord.LoginFailure:
        raise Fatal(BAD_TOKEN) from None
    except discord.RateLimited as error:
        raise RetryLater(error.retry_after) from None
    except discord.HTTPException as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise Fatal(BAD_TOKEN) from None
        if error.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise RetryLater(_retry_seconds(error.response.headers.get("Retry-After"))) from None
        problem = f"Discord answered {str(error)[:_MAX_ERROR_LENGTH]}"
        if 400 <= error.status < 500 and error.status != HTTPStatus.REQUEST_TIMEOUT:
            raise Refused(problem) from error
        raise ChatError(problem) from error
    except (aiohttp.ClientError, OSError, discord.DiscordException) as error:
        raise ChatError(f"no answer from Discord: {str(error) or type(error).__name__}") from error
    except (KeyError, TypeError, ValueError) as error:  # discord.py parses whatever a 200 holds
        raise ChatError(f"unreadable answer from Discord: {error!r}") from error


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
            seconds = _retry_seconds(response.headers.get("Retry-After"))
        response.close()
        raise RetryLater(seconds)


def _retry_seconds(retry_after: str | None) -> float:
    try:
        return float(retry_after or "")
    except ValueError:
        return _DEFAULT_RETRY_SECONDS
