"""Holds one call's events until its caller takes them, so that a slow caller blocks nobody.

Sessions may share a process, and so one pipe. To stop reading it for one would stop them all.
"""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from itertools import count

from backends.types import Event, Retrying, Spent, StreamCallback, TextDelta, ToolState

MAX_UNMERGED = 1_000
_MAX_MERGED_CHARS = 20_000  # of one run of text. The answer is in the call's result in any case.


class EventQueue:
    """Delivers events in order, and unchanged unless the caller falls `MAX_UNMERGED` behind.

    From then until it has caught up, the queue is crowded: an event takes the place of a waiting
    one that it outdates, and of each run of text only the end is kept.
    """

    def __init__(self) -> None:
        # An `asyncio.Event` among these is set when all before it have been delivered.
        self._waiting: OrderedDict[object, Event | asyncio.Event] = OrderedDict()
        self._numbers = count()
        self._changed = asyncio.Event()
        self._is_crowded = False
        self._is_closed = False

    async def put(self, event: Event) -> None:
        """Add an event. This never waits for the caller."""
        if not self._is_crowded and len(self._waiting) >= MAX_UNMERGED:
            await asyncio.sleep(0)  # in a burst, even a quick caller has not yet had its turn
            self._is_crowded = len(self._waiting) >= MAX_UNMERGED
        if self._is_crowded:
            self._merge(event)
        else:
            self._append(event)

    async def wait_until_delivered(self) -> None:
        """Wait for the events that have been put so far."""
        reached = asyncio.Event()
        self._append(reached)
        await reached.wait()

    def close(self) -> None:
        """Say that no more events will come, so that `deliver` can return."""
        self._is_closed = True
        self._changed.set()

    async def deliver(self, on_event: StreamCallback) -> None:
        """Pass each event to `on_event`, until the queue is closed and empty."""
        while self._waiting or not self._is_closed:
            if not self._waiting:
                self._is_crowded = False
                self._changed.clear()
                await self._changed.wait()
                continue
            _, oldest = self._waiting.popitem(last=False)
            if isinstance(oldest, asyncio.Event):
                oldest.set()
            else:
                await on_event(oldest)

    def _append(self, entry: Event | asyncio.Event) -> None:
        self._waiting[next(self._numbers)] = entry
        self._changed.set()

    def _merge(self, event: Event) -> None:
        last_key = next(reversed(self._waiting), None)
        match event, self._waiting.get(last_key):
            case TextDelta(text), TextDelta(earlier):
                self._waiting[last_key] = TextDelta((earlier + text)[-_MAX_MERGED_CHARS:])
            case ToolState(id=tool_call_id), _:
                self._waiting[ToolState, tool_call_id] = event
            case Spent() | Retrying(), _:
                self._waiting[type(event)] = event
            case _:
                self._append(event)
