"""Gives requests to Discord a deadline, and turns their failures into our own errors."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum
from http import HTTPStatus

import aiohttp
import discord

from gateway.chat.discord.invite import TOKEN_FIX
from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater

BAD_TOKEN = f"Discord rejected the bot token. {TOKEN_FIX}"
INTERACTION_SECONDS = 10.0  # for a response to a press or a slash command

_DEFAULT_RETRY_SECONDS = 5.0
_MAX_ERROR_LENGTH = 300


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
            raise RetryLater(retry_seconds(error.response.headers.get("Retry-After"))) from None
        problem = f"Discord answered {str(error)[:_MAX_ERROR_LENGTH]}"
        if 400 <= error.status < 500 and error.status != HTTPStatus.REQUEST_TIMEOUT:
            raise Refused(problem) from error
        raise ChatError(problem) from error
    except (aiohttp.ClientError, OSError, discord.DiscordException) as error:
        raise ChatError(f"no answer from Discord: {str(error) or type(error).__name__}") from error
    except (KeyError, TypeError, ValueError) as error:  # discord.py parses whatever a 200 holds
        raise ChatError(f"unreadable answer from Discord: {error!r}") from error


def retry_seconds(retry_after: str | None) -> float:
    try:
        return float(retry_after or "")
    except ValueError:
        return _DEFAULT_RETRY_SECONDS
