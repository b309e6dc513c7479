"""Keeps track of Codex's turns that belong to one call, and stops them."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress

from backends.agents.codex.live.client import AppServerClient
from backends.errors import CallError
from backends.process.tasks import run_together


class CodexTurns:
    """The turns that have started during one call, on the main thread or on a sub-agent's."""

    def __init__(self, client: AppServerClient) -> None:
        self.stopping = False
        self._client = client
        self._turn_ids: set[str] = set()
        self._running: dict[str, str] = {}  # the id of the turn under way, by thread

    def includes(self, turn_id: object) -> bool:
        """Whether the turn belongs to this call. `turn_id` may be any value from the server."""
        return isinstance(turn_id, Hashable) and turn_id in self._turn_ids

    def running_on(self, thread_id: str) -> str | None:
        return self._running.get(thread_id)

    def note_start(self, thread_id: str, turn_id: str) -> None:
        self._turn_ids.add(turn_id)
        self._running[thread_id] = turn_id

    def note_end(self, thread_id: str) -> None:
        self._running.pop(thread_id, None)

    async def stop_all(self) -> None:
        """Interrupts the turns under way. One that starts later is for the caller to interrupt."""
        if self.stopping:
            return
        self.stopping = True
        interruptions = [
            self.interrupt(thread_id, turn_id) for thread_id, turn_id in self._running.items()
        ]
        await run_together(*interruptions)

    async def interrupt(self, thread_id: str, turn_id: str) -> None:
        with suppress(CallError):  # it has just finished
            await self._client.request("turn/interrupt", {"threadId": thread_id, "turnId": turn_id})
