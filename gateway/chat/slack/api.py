"""Slack's Web API on one HTTP session, with every failure as a `ChatError` or `Fatal`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater

Json = dict[str, Any]

MAX_PAGE_SIZE = 999

# The SDK's debug lines quote whole messages.
sdk_log = logging.getLogger("slack_sdk.threadhand")
sdk_log.setLevel(logging.WARNING)

_REQUEST_SECONDS = 30
_DEFAULT_RETRY_SECONDS = 1.0
_BAD_TOKEN_CODES = {
    "account_inactive",
    "invalid_auth",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_TEMPORARY_CODES = {
    "external_channel_migrating",
    "fatal_error",
    "internal_error",
    "org_login_required",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "update_failed",
}
_RATE_LIMIT_CODES = {"ratelimited", "rate_limited"}
_BOT_TOKEN_FIX = "Copy the bot token (xoxb-) from the app's OAuth & Permissions page."
_APP_TOKEN_FIX = (
    "Make an app-level token (xapp-) with connections:write on the app's Basic Information page."
)

_MEANINGS = {
    "file_uploads_disabled": "this workspace does not allow uploads.",
    "file_uploads_except_images_disabled": "this workspace allows only images to be uploaded.",
    "file_type_not_allowed": "this workspace does not allow files of that type.",
    "storage_limit_reached": "this workspace has no room for more files.",
    "not_in_channel": "the bot is not in the channel.",
}


class SlackRefused(Refused):
    """A refusal that keeps Slack's error code, for callers that expect certain ones."""

    def __init__(self, method: str, code: str, needed_scope: str = "") -> None:
        message = f"Slack refused {method}: {code}"
        if needed_scope:
            message += f". Add the {needed_scope} scope to the Slack app and reinstall it."
        super().__init__(message)
        self.code = code
        self._needed_scope = needed_scope

    @property
    def for_people(self) -> str:
        if self._needed_scope:
            return (
                "the Slack app lacks a permission. The operator must add the "
                f"{self._needed_scope} scope, and reinstall the app."
            )
        return _MEANINGS.get(self.code, "Slack refused it, for a reason that is in the bot's log.")


@contextmanager
def network_errors(action: str) -> Iterator[None]:
    """Raise a network failure inside the block as a `ChatError` that names the action."""
    try:
        yield
    except aiohttp.ClientResponseError as error:
        # Its own text holds the URL, which may be a credential.
        raise ChatError(f"Slack {action} failed: HTTP {error.status}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ChatError(f"Slack {action} failed: {str(error) or type(error).__name__}") from None


def retry_later(retry_after: str | None) -> RetryLater:
    """The error for a rate limit, given the response's Retry-After header."""
    if retry_after and retry_after.replace(".", "", 1).isdecimal():
        return RetryLater(float(retry_after))
    return RetryLater(_DEFAULT_RETRY_SECONDS)


class SlackApi:
    """Makes requests to Slack, and never repeats one."""

    def __init__(self, bot_token: str, app_token: str, url: str) -> None:
        self.bot_token = bot_token
        self.url = url or AsyncWebClient.BASE_URL
        self.scopes: frozenset[str] = frozenset()  # the bot's, as `auth.test` last listed them
        self._app_token = app_token
        self._first_fatal: asyncio.Queue[Fatal] = asyncio.Queue(maxsize=1)

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        """Made on first use, because aiohttp needs a running event loop for it."""
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_REQUEST_SECONDS))

    @cached_property
    def client(self) -> AsyncWebClient:
        return AsyncWebClient(
            token=self.bot_token,
            base_url=self.url,
            session=self.session,
            retry_handlers=[],  # the SDK's default posts twice when a response is lost
            logger=sdk_log,
        )

    async def close(self) -> None:
        cached_properties = vars(self)  # reading `self.session` would open one
        cached_properties.pop("client", None)
        if session := cached_properties.pop("session", None):
            await session.close()

    def forget_revocation(self) -> None:
        """Before a new login, which finds out for itself whether the tokens work."""
        self._first_fatal = asyncio.Queue(maxsize=1)

    async def until_revoked(self) -> None:
        """Raise `Fatal` as soon as any request has met a dead token."""
        raise await self._first_fatal.get()

    async def get(self, method: str, **params: str | int) -> Json:
        """Make a request whose arguments go in a form."""
        return _body(await self.request(method, form=params))

    async def post(self, method: str, **body: object) -> Json:
        """Make a request whose arguments go in a JSON body. Those that are None are left out."""
        given = {name: value for name, value in body.items() if value is not None}
        return _body(await self.request(method, json=given))

    async def pages(self, method: str, key: str, **params: str | int) -> AsyncIterator[list[Json]]:
        """The list under `key` in each page of the answer."""
        while True:
            page = await self.get(method, **params)
            yield page.get(key, [])
            cursor = page.get("response_metadata", {}).get("next_cursor")
            if not cursor:
                return
            params["cursor"] = cursor

    async def socket_url(self) -> str:
        """A new address for Socket Mode. Each works only once."""
        response = await self.request("apps.connections.open", token=self._app_token)
        return str(_body(response)["url"])

    async def request(
        self, method: str, *, form: Json | None = None, json: Json | None = None, token: str = ""
    ) -> AsyncSlackResponse:
        params = {"token": token} if token else None  # the SDK moves it into a header
        try:
            with network_errors(method):
                response = await self.client.api_call(method, params=params, data=form, json=json)
        except SlackApiError as error:
            failure = _our_error(method, error.response)
        else:
            if method == "auth.test":
                listed = response.headers.get("x-oauth-scopes", "")
                self.scopes = frozenset(listed.replace(",", " ").split())
            return response
        if isinstance(failure, Fatal) and self._first_fatal.empty():
            self._first_fatal.put_nowait(failure)
        raise failure


def _body(response: AsyncSlackResponse) -> Json:
    return response.data if isinstance(response.data, dict) else {}


def _our_error(method: str, response: object) -> ChatError | Fatal:
    if not isinstance(response, AsyncSlackResponse):
        return ChatError(f"Slack {method} failed: the response was not JSON")
    body = _body(response)
    code = str(body.get("error", ""))
    status = response.status_code
    if status == HTTPStatus.TOO_MANY_REQUESTS or code in _RATE_LIMIT_CODES:
        return retry_later(response.headers.get("Retry-After"))
    if not code:
        return ChatError(f"Slack {method} failed: HTTP {status}")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or code in _TEMPORARY_CODES:
        return ChatError(f"Slack {method} failed: {code}")
    if method == "apps.connections.open":
        return Fatal(f"Slack rejected SLACK_APP_TOKEN ({code}). {_APP_TOKEN_FIX}")
    if code in _BAD_TOKEN_CODES or method == "auth.test":
        return Fatal(f"Slack rejected SLACK_BOT_TOKEN ({code}). {_BOT_TOKEN_FIX}")
    return SlackRefused(method, code, body.get("needed", ""))
