"""Requests to one Gitea server, with every failure as a `ForgeError`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from http import HTTPStatus
from typing import TypeVar

import aiohttp
from pydantic import TypeAdapter, ValidationError
from yarl import URL

from gateway.forge.gitea.payloads import Problem
from gateway.forge.interface import ForgeError, ForgeRefused, NotFound, RateLimited
from gateway.model.forge import Project
from gateway.proxies import UnusableProxy, proxy_for
from gateway.text import one_line

T = TypeVar("T")
Item = TypeVar("Item")

_REQUEST_SECONDS = 30
_MAX_ANSWER_BYTES = 16 * 2**20
_PAGE_SIZE = 50  # a server may be set to give fewer
_MAX_PAGES = 40
_DEFAULT_WAIT_SECONDS = 60
_MAX_PROBLEM_CHARS = 300
_SCOPES = "write:repository, read:issue, read:user and read:organization"


class Forbidden(ForgeRefused):
    """The token is good, but may not do this."""


class NotApplicable(ForgeRefused):
    """The thing that was asked about has no such part."""


class Unfamiliar(ForgeError):
    """The answer is not in the form that we know."""


def path_of(project: Project) -> str:
    return f"/api/v1/repos/{project.path}"


class GiteaApi:
    """Each `path` starts at the server's own address."""

    def __init__(self, server: str, token: str, environ: Mapping[str, str]) -> None:
        self._server = server
        self._token = token
        self._environ = environ
        self.requests_made = 0

    async def call(
        self, kind: type[T], method: str, path: str, body: Mapping[str, str] | None = None
    ) -> T:
        async with self._request(method, path, body=body) as response:
            return await self._read(kind, response)

    async def items(
        self,
        kind: type[T],
        path: str,
        items_of: Callable[[T], Sequence[Item] | None],
        max_pages: int = _MAX_PAGES,
    ) -> AsyncIterator[Item]:
        """Not every list says how long it is, so this reads on until a page is empty.

        A server that does not split this list gives the same page again, which ends it too.
        """
        previous = None
        for page in range(1, max_pages + 1):
            query = {"page": page, "limit": _PAGE_SIZE}
            async with self._request("GET", path, query=query) as response:
                items = items_of(await self._read(kind, response))
            if not items or items == previous:
                return
            for item in items:
                yield item
            previous = items

    async def end_of_text(self, path: str, size: int) -> str:
        end = b""
        async with self._request("GET", path) as response:
            if response.content_type != "text/plain":  # a page that asks us to sign in
                return ""
            async for chunk in response.content.iter_chunked(size):
                end = (end + chunk)[-size:]
        return end.decode(errors="replace")

    async def close(self) -> None:
        if self.requests_made:
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, because aiohttp needs a running event loop for it."""
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_REQUEST_SECONDS))

    def _proxy(self) -> URL | None:
        """Not by aiohttp's `trust_env`, which would also take git's login from `.netrc`."""
        url = URL(self._server)
        try:
            return proxy_for(self._environ, url.scheme, url.raw_host or "", url.port or 0)
        except UnusableProxy as error:
            raise ForgeRefused(
                f"{error.variable} is not an http:// or https:// URL. Change it, or list "
                f"{url.host} in NO_PROXY."
            ) from None

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, int] | None = None,
        body: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self.requests_made += 1
        try:
            async with self._session.request(
                method,
                f"{self._server}{path}",
                params=query,
                json=body,
                proxy=self._proxy(),
                headers={"Authorization": f"token {self._token}"},
                allow_redirects=method == "GET",  # any other would be repeated as a GET
            ) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise await self._error_for(response)
                yield response
        except TimeoutError:
            raise ForgeError(f"{self._server} gave no answer in {_REQUEST_SECONDS} s.") from None
        except aiohttp.ClientHttpProxyError as error:  # its text holds the proxy's password
            raise ForgeError(
                f"{self._server} cannot be reached: the proxy answered {error.status}."
            ) from None
        except aiohttp.ClientError as error:
            raise ForgeError(f"{self._server} cannot be reached: {error}") from None

    async def _read(self, kind: type[T], response: aiohttp.ClientResponse) -> T:
        try:
            return TypeAdapter(kind).validate_json(await self._body(response))
        except ValidationError:
            raise Unfamiliar(
                f"{self._server} does not answer as Gitea does. Check GITEA_URL."
            ) from None

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > _MAX_ANSWER_BYTES:
                raise ForgeError(f"An answer of {self._server} is too large to read.")
        return bytes(body)

    async def _error_for(self, response: aiohttp.ClientResponse) -> ForgeError:
        try:
            problem = Problem.model_validate_json(await self._body(response)).message
        except ValidationError:
            problem = f"{response.status} {response.reason}"
        problem = one_line(problem, _MAX_PROBLEM_CHARS).rstrip(".")

        match response.status:
            case HTTPStatus.UNAUTHORIZED:
                return ForgeRefused(f"{self._server} does not know GITEA_TOKEN. Make a new one.")
            case HTTPStatus.FORBIDDEN:
                return Forbidden(
                    f"{self._server} refused: {problem}. The account of GITEA_TOKEN needs write "
                    f"access to the repository, and the token needs {_SCOPES}."
                )
            case HTTPStatus.NOT_FOUND:
                return NotFound(
                    f"It was not found on {self._server}. Check that it exists, and that the "
                    "account of GITEA_TOKEN may see it."
                )
            case HTTPStatus.METHOD_NOT_ALLOWED:
                return NotApplicable(f"{self._server} refused: {problem}.")
            case HTTPStatus.TOO_MANY_REQUESTS:
                wait = response.headers.get("Retry-After", "")
                return RateLimited(int(wait) if wait.isdecimal() else _DEFAULT_WAIT_SECONDS)
            case status if status < HTTPStatus.BAD_REQUEST:
                return ForgeRefused(
                    f"{self._server} says that this has moved. Correct GITEA_URL, or the address "
                    "of the repository."
                )
            case status if status < HTTPStatus.INTERNAL_SERVER_ERROR:
                return ForgeRefused(f"{self._server} refused: {problem}.")
            case _:
                return ForgeError(f"{self._server} failed: {problem}.")
