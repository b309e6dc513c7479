"""Slack's Web API on one HTTP session, with every failure as a `ChatError` or `Fatal`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from gateway.model.chat import ChatError, Fatal, Refused, RetryLater

Json = dict[str, Any]

# The SDK's debug lines quote whole messages.
sdk_log = logging.getLogger("slack_sdk.threadhand")
sdk_log.setLevel(logging.WARNING)

_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_PASSING = {
    "external_channel_migrating",
    "fatal_error",
    "internal_error",
    "org_login_required",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "update_failed",
}
_BOT_TOKEN_FIX = "Copy the bot token (xoxb-) from the app's OAuth & Permissions page."
_APP_TOKEN_FIX = (
    "Make an app-level token (xapp-) with connections:write on the app's Basic Information page."
)


class SlackRefused(Refused):
    def __init__(self, method: str, code: str, needed: str = "") -> None:
        fix = f". Add the {needed} scope to the Slack app and reinstall it." if needed else ""
        super().__init__(f"Slack refused {method}: {code}{fix}")
        self.code = code


@contextmanager
def network(action: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        # An HTTP error's own text holds the URL, which may be a credential.
        cause = f"HTTP {error.status}" if isinstance(error, aiohttp.ClientResponseError) else error
        raise ChatError(f"Slack {action} failed: {str(cause) or type(error).__name__}") from None


def retry_later(header: str | None) -> RetryLater:
    return RetryLater(float(header) if header and header.replace(".", "", 1).isdecimal() else 1.0)


class SlackApi:
    def __init__(self, bot_token: str, app_token: str, url: str) -> None:
        self.bot_token = bot_token
        self.url = url or AsyncWebClient.BASE_URL
        self._app_token = app_token
        self._fatal: asyncio.Queue[Fatal] = asyncio.Queue(1)

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30))

    @cached_property
    def client(self) -> AsyncWebClient:
        # The SDK's default retry posts twice when a response is lost.
        return AsyncWebClient(
            token=self.bot_token,
            base_url=self.url,
            session=self.session,
            retry_handlers=[],
            logger=sdk_log,
        )

    async def close(self) -> None:
        vars(self).pop("client", None)
        if session := vars(self).pop("session", None):
            await session.close()

    async def until_revoked(self) -> None:
        """Raise `Fatal` as soon as any call has met a dead token."""
        raise await self._fatal.get()

    async def get(self, method: str, **params: str | int) -> Json:
        return _body(await self.request(method, params=params))

    async def post(self, method: str, **body: object) -> Json:
        given = {name: value for name, value in body.items() if value is not None}
        return _body(await self.request(method, json=given))

    async def pages(self, method: str, key: str, **params: str | int) -> AsyncIterator[list[Json]]:
        while True:
            page = await self.get(method, **params)
            yield page.get(key, [])
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            params["cursor"] = cursor

    async def socket_url(self) -> str:
        return str((await self.get("apps.connections.open", token=self._app_token))["url"])

    async def request(
        self, method: str, *, params: Json | None = None, json: Json | None = None
    ) -> AsyncSlackResponse:
        try:
            with network(method):
                return await self.client.api_call(method, params=params, json=json)
        except SlackApiError as error:
            failure = _failure(method, error.response)
        if isinstance(failure, Fatal) and self._fatal.empty():
            self._fatal.put_nowait(failure)
        raise failure


def _body(response: AsyncSlackResponse) -> Json:
    return response.data if isinstance(response.data, dict) else {}


def _failure(method: str, response: object) -> ChatError | Fatal:
    if not isinstance(response, AsyncSlackResponse):
        return ChatError(f"Slack {method} failed: the response was not JSON")
    body = _body(response)
    code = str(body.get("error", ""))
    if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
        return retry_later(response.headers.get("Retry-After"))
    if response.status_code >= 500 or not code or code in _PASSING:
        return ChatError(f"Slack {method} failed: {code or f'HTTP {response.status_code}'}")
    if method == "apps.connections.open":
        return Fatal(f"Slack rejected SLACK_APP_TOKEN ({code}). {_APP_TOKEN_FIX}")
    if code in _BAD_TOKEN or method == "auth.test":
        return Fatal(f"Slack rejected SLACK_BOT_TOKEN ({code}). {_BOT_TOKEN_FIX}")
    return SlackRefused(method, code, body.get("needed", ""))
