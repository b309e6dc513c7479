"""A platform as the hub's parts see it: one that never raises `Fatal`, and may be down."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, ParamSpec, TypeVar

from gateway.model.chat import Message, Place
from gateway.model.chat_errors import Fatal, PlatformDown
from gateway.model.platform import ChatPlatform, Listener

P = ParamSpec("P")
T = TypeVar("T")


class GuardedPlatform:
    """A `ChatPlatform` whose requests raise `PlatformDown` while it is not logged in.

    A request that meets `Fatal` logs it out, and `listen` raises that error in the request's place.
    Only the `PlatformSupervisor` calls `login` and `listen`.
    """

    def __init__(self, platform: ChatPlatform) -> None:
        self._platform = platform
        self.logged_in = False
        self.rejection: Fatal | None = None  # the latest, until a login succeeds
        self._rejected = asyncio.Event()
        self._start_is_over = asyncio.Event()

        self.name = platform.name
        self.threads_in_dms = platform.threads_in_dms
        self.keeps_history = platform.keeps_history
        self.shows_status = platform.shows_status
        self.limits_length = platform.limits_length
        self.trusts_everyone = platform.trusts_everyone
        self.edits_per_minute = platform.edits_per_minute
        self.history_per_minute = platform.history_per_minute
        self.working_sign_seconds = platform.working_sign_seconds
        self.could_have_channel = platform.could_have_channel
        self.split = platform.split
        self.close = platform.close

        self.checks = self._guarded(platform.checks)
        self.try_channel = self._guarded(platform.try_channel)
        self.person = self._guarded(platform.person)
        self.who_is = self._guarded(platform.who_is)
        self.view_of = self._guarded(platform.view_of)
        self.has_guests = self._guarded(platform.has_guests)
        self.dm_with = self._guarded(platform.dm_with)
        self.check_posting = self._guarded(platform.check_posting)
        self.readable = self._guarded(platform.readable)
        self.download = self._guarded(platform.download)
        self.channels = self._guarded(platform.channels)
        self.active_threads = self._guarded(platform.active_threads)
        self.above = self._guarded(platform.above)
        self.thread_at = self._guarded(platform.thread_at)
        self.excerpt = self._guarded(platform.excerpt)
        self.send = self._guarded(platform.send)
        self.find = self._guarded(platform.find)
        self.edit = self._guarded(platform.edit)
        self.delete = self._guarded(platform.delete)
        self.react = self._guarded(platform.react)
        self.show_working = self._guarded(platform.show_working)
        self.link_to = self._guarded(platform.link_to)

    @property
    def ready(self) -> bool:
        return self.logged_in and self._platform.ready

    def stop_holding_requests(self) -> None:
        """Until this is called, requests wait for the first login and do not fail."""
        self._start_is_over.set()

    async def login(self) -> None:
        try:
            await self._platform.login()
        except Fatal as error:
            self._reject(error)
            raise
        else:
            self.logged_in = True
            self.rejection = None
            self._rejected.clear()
        finally:
            self.stop_holding_requests()

    async def listen(self, listener: Listener) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._platform.listen(listener))
                await self._rejected.wait()
                assert self.rejection
                raise self.rejection
        except ExceptionGroup as group:
            fatal = [error for error in group.exceptions if isinstance(error, Fatal)]
            if not fatal:
                raise
            self._reject(fatal[0])
            raise fatal[0] from None

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        async with self._request():
            async for message in self._platform.history(place, after):
                yield message

    def _guarded(
        self, method: Callable[P, Coroutine[Any, Any, T]]
    ) -> Callable[P, Coroutine[Any, Any, T]]:
        async def guarded(*arguments: P.args, **named: P.kwargs) -> T:
            async with self._request():
                return await method(*arguments, **named)

        return guarded

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[None]:
        await self._start_is_over.wait()
        if self.logged_in:
            try:
                yield
                return
            except Fatal as error:
                self._reject(error)
        raise PlatformDown(f"threadhand is not logged in to {self.name.capitalize()}")

    def _reject(self, error: Fatal) -> None:
        self.logged_in = False
        self.rejection = error
        self._rejected.set()
