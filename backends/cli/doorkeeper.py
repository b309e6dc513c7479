"""Decides which pass each call to a CLI gets, and opens the door when the first needs one."""

from __future__ import annotations

import asyncio
import importlib
import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

from cachetools import LRUCache

from backends.cli.door import Callbacks, DoorPass
from backends.errors import CallError
from backends.types import BackendAdapterConfig, ErrorKind, TurnRequest

if TYPE_CHECKING:
    from backends.cli.open_door import OpenDoor

log = logging.getLogger(__name__)

MAX_SESSIONS = 2_000  # a session whose pass is forgotten is opened again at its next call


class Doorkeeper:
    """An adapter has one."""

    def __init__(self, config: BackendAdapterConfig, *, offers_built_in_tools: bool) -> None:
        self._config = config
        self._offers_built_in_tools = offers_built_in_tools
        self._passes: LRUCache[str, DoorPass] = LRUCache(MAX_SESSIONS)  # by session id
        self._opening = asyncio.Lock()
        self._door: OpenDoor | None = None

    async def pass_for(self, request: TurnRequest, unused_id: str | None = None) -> DoorPass | None:
        """None if the call has no tools to be offered, or must go without them.

        `unused_id` names a session that was opened ahead, for a call that brings none.
        Raises `CallError` if the door will not open for an agent that has no tools of its own.
        """
        earlier = self._passes.get(request.session_id or unused_id or "")
        if request.compact and earlier:  # it needs no tools, and no new process either
            return earlier
        if not (request.tools or self._offers_built_in_tools):
            return None
        try:
            door = await self._open()
        except OSError as error:
            problem = f"The bot could not listen on 127.0.0.1 to offer its tools: {error}"
            if self._offers_built_in_tools:
                raise CallError(problem, ErrorKind.FAILED) from error
            log.warning("%s", problem)
            return None
        tools = door.tools_for(request)
        if earlier and earlier.visitor.tools == tools:
            return earlier
        return door.new_pass(tools) if tools else None

    def note_session(self, door_pass: DoorPass | None, session_id: str | None) -> None:
        """Its next call gets the same pass, and so can use the same process."""
        if door_pass and session_id:
            self._passes[session_id] = door_pass
        elif session_id:
            self._passes.pop(session_id, None)

    def during_prompt(
        self, door_pass: DoorPass | None, request: TurnRequest, callers: Callbacks
    ) -> AbstractAsyncContextManager[Callbacks]:
        """Lets tools run, and yields the callbacks for the CLI."""
        if door_pass is None or self._door is None:
            return nullcontext(callers)
        return self._door.during_prompt(door_pass, request, callers)

    async def close(self) -> None:
        self._passes.clear()
        async with self._opening:
            door, self._door = self._door, None
        if door:
            await door.close()

    async def _open(self) -> OpenDoor:
        async with self._opening:
            if self._door is None:
                # It loads pydantic and aiohttp's server, which would hold up other turns.
                module = await asyncio.to_thread(importlib.import_module, "backends.cli.open_door")
                door = module.OpenDoor(self._config, self._offers_built_in_tools)
                await door.listen()
                self._door = door
            return self._door
