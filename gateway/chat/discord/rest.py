"""What every request to Discord passes through: a pace, a deadline and our own errors."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import discord

from gateway.chat.discord.invite import TOKEN_FIX
from gateway.model.chat import ChatError, Fatal, Refused, RetryLater

BAD_TOKEN = f"Discord rejected the bot token. {TOKEN_FIX}"
# Half of Discord's 50 a second: it counts them on arrival, and delays bunch them up.
BURST, BURST_SECONDS = 10, 0.4

UNKNOWN_CHANNEL = 10003
TOO_LARGE = 40005
MISSING_PERMISSION = 50013
ARCHIVED = 50083
NO_REPLY_WITHOUT_HISTORY = 160002
THREAD_EXISTS = 160004


@asynccontextmanager
async def requesting(seconds: float = 120.0) -> AsyncIterator[None]:
    """Let only `ChatError` and `Fatal` out of the requests inside."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except discord.LoginFailure:
        raise Fatal(BAD_TOKEN) from None
    except discord.RateLimited as error:
        raise RetryLater(error.retry_after) from None
    except discord.HTTPException as error:
        if error.status == 401:
            raise Fatal(BAD_TOKEN) from None
        if error.status == 429:
            raise RetryLater(_retry_after(error.response.headers.get("Retry-After"))) from None
        kind = Refused if 400 <= error.status < 500 and error.status != 408 else ChatError
        raise kind(f"Discord answered {str(error)[:300]}") from error
    except (aiohttp.ClientError, OSError, discord.DiscordException) as error:
        raise ChatError(f"no answer from Discord: {str(error) or type(error).__name__}") from error
    except (KeyError, TypeError, ValueError) as error:  # discord.py parses whatever a 200 holds
        raise ChatError(f"unreadable answer from Discord: {error!r}") from error


def _retry_after(header: str | None) -> float:
    try:
        return float(header or "")
    except ValueError:
        return 5.0


class HttpHooks:
    """Hooks on discord.py's HTTP session, for two things that it has no setting for."""

    def __init__(self) -> None:
        self._starts: deque[float] = deque(maxlen=BURST)
        self._turn = asyncio.Lock()
        self._limited = False
        self.hooks = aiohttp.TraceConfig()
        self.hooks.on_request_start.append(self._pace)
        self.hooks.on_request_end.append(self._inspect)

    async def _pace(
        self, _session: object, _context: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        """discord.py keeps to each route's limit, but finds the global one by hitting it."""
        if not self._limited or "Authorization" not in request.headers:
            return  # interactions and downloads carry no token, and do not count
        async with self._turn:
            if len(self._starts) == BURST:
                await asyncio.sleep(self._starts[0] + BURST_SECONDS - time.monotonic())
            self._starts.append(time.monotonic())

    async def _inspect(
        self, _session: object, _context: object, request: aiohttp.TraceRequestEndParams
    ) -> None:
        """Fail a post at once. discord.py would repeat it, which is for the caller to decide."""
        response = request.response
        # A proxy that announces no limits does the pacing itself.
        self._limited |= "X-RateLimit-Limit" in response.headers
        if request.method != "POST" or not request.url.path.endswith("/messages"):
            return
        if response.status >= 500:
            response.close()
            raise ChatError(f"Discord answered {response.status}")
        if response.status == 429:
            try:
                seconds = float((await response.json())["retry_after"])
            except (aiohttp.ClientError, KeyError, TypeError, ValueError):
                seconds = _retry_after(response.headers.get("Retry-After"))
            response.close()
            raise RetryLater(seconds)
