"""GitHub's REST API: typed answers, conditional requests, pages, and the count of requests."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Generic, TypeVar, cast
from urllib.parse import quote, urlencode

from cachetools import LRUCache
from pydantic import BaseModel, ValidationError

from gateway.clock import Clock
from gateway.forge.github.errors import error_for
from gateway.forge.github.gh import Gh, Request, Response
from gateway.forge.github.payloads import Item, Page
from gateway.forge.github.rate_limit import RateLimit
from gateway.forge.interface import ForgeError, ForgeRefused, NotFound, RequestCount
from gateway.model.forge import Project

Model = TypeVar("Model", bound=BaseModel)

PAGE_SIZE = 100  # the most that GitHub gives
_MAX_PAGES = 30
_MAX_REQUESTS_AT_ONCE = 4
_CACHE_BYTES = 32 * 2**20
_CACHE_ENTRY_BYTES = 1_000  # an allowance for the path, the ETag and the objects
_PROJECT_PATH = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class Dated(Generic[Model]):
    value: Model
    date: datetime | None  # when the server answered, by its own clock


@dataclass(frozen=True)
class _Cached:
    etag: str
    value: BaseModel
    size: int


def path_in(project: Project, *segments: str | int) -> str:
    """Each segment stays one segment, whatever it holds."""
    if not _PROJECT_PATH.fullmatch(project.path):
        raise NotFound("That is not the name of a repository on GitHub, which is OWNER/NAME.")
    return "/".join(["repos", project.path, *(quote(str(each), safe="") for each in segments)])


class Api:
    def __init__(self, gh: Gh, clock: Clock) -> None:
        self.requests = RequestCount()
        self._gh = gh
        self.rate_limit = RateLimit(clock)
        self._slots = asyncio.Semaphore(_MAX_REQUESTS_AT_ONCE)
        self._cache: LRUCache[tuple[type, str], _Cached] = LRUCache(
            _CACHE_BYTES, getsizeof=lambda cached: cached.size
        )

    async def get(self, model: type[Model], path: str) -> Model:
        return (await self.get_dated(model, path)).value

    async def get_dated(self, model: type[Model], path: str) -> Dated[Model]:
        """An answer that has not changed costs nothing of the hourly allowance."""
        cached = self._cache.get((model, path))
        request = Request("GET", path, etag=cached.etag if cached else None)
        response = await self._send(request)
        if cached and response.status == HTTPStatus.NOT_MODIFIED:
            return Dated(cast(Model, cached.value), response.date)
        value = self._parse(model, request, response)
        size = len(value.model_dump_json()) + _CACHE_ENTRY_BYTES
        if (etag := response.headers.get("etag")) and size <= _CACHE_BYTES:
            self._cache[model, path] = _Cached(etag, value, size)
        return Dated(value, response.date)

    async def page(self, model: type[Model], path: str, number: int, **filters: str) -> Model:
        query = urlencode({**filters, "per_page": PAGE_SIZE, "page": number})
        return await self.get(model, f"{path}?{query}")

    async def items(
        self, model: type[Page[Item]], path: str, *, first_page: int = 1, **filters: str
    ) -> list[Item]:
        """Every item of a list.

        After a full page the next is always asked for, even if the full one has not changed.
        """
        items: list[Item] = []
        for number in range(first_page, _MAX_PAGES + 1):
            page = await self.page(model, path, number, **filters)
            items += page.items
            if len(page.items) < PAGE_SIZE:
                return items
        raise ForgeRefused(
            f"`{path}` has {_MAX_PAGES * PAGE_SIZE:,} entries or more, which is too many to read. "
            "Go on in a new pull request."
        )

    async def write(
        self, model: type[Model], method: str, path: str, body: Mapping[str, object]
    ) -> Dated[Model]:
        request = Request(method, path, body)
        response = await self._send(request)
        return Dated(self._parse(model, request, response), response.date)

    async def log(self, path: str) -> bytes:
        """A job's log. A long one loses its middle, and keeps its end."""
        return (await self._send(Request("GET", path, is_for_log=True))).body

    async def _send(self, request: Request) -> Response:
        async with self._slots:
            self.rate_limit.check()
            try:
                response = await self._gh.send(request)
            except ForgeRefused:
                raise
            except ForgeError:  # it may have arrived all the same
                self._count(is_free=False)
                raise
            is_unchanged = bool(request.etag) and response.status == HTTPStatus.NOT_MODIFIED
            self._count(is_free=is_unchanged)
            self.rate_limit.note(response)
        if (
            response.status == HTTPStatus.NOT_FOUND
        ):  # it may only mean that `gh` has been logged out
            await self._gh.require_login()
        if response.status >= HTTPStatus.MULTIPLE_CHOICES and not is_unchanged:
            raise error_for(request, response, self._gh)
        return response

    def _count(self, *, is_free: bool) -> None:
        counted = self.requests.counted if is_free else self.requests.counted + 1
        self.requests = RequestCount(made=self.requests.made + 1, counted=counted)

    def _parse(self, model: type[Model], request: Request, response: Response) -> Model:
        try:
            return model.model_validate_json(response.body)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "the body"
            raise ForgeError(
                f"{self._gh.host} answered {request.subject} in a form that "
                f"threadhand does not know ({place}: {problem['msg']})."
            ) from None
