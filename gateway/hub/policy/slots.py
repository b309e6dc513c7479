"""A fair share of the turns that may run at once."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from gateway.clock import Clock
from gateway.model.turn import Turn

_CAPACITY_POLL_SECONDS = 1


@dataclass(eq=False)
class Slot:
    person: str
    turn_id: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    """A free slot goes to whoever uses fewest, and then to whoever was served longest ago."""

    def __init__(self, capacity: Callable[[], int], clock: Clock) -> None:
        self._capacity = capacity
        self._clock = clock
        self._waiting: dict[str, list[Slot]] = {}  # by person; no list is empty
        self._in_use: set[Slot] = set()
        self._grants = itertools.count(1)
        self._last_grant: Counter[str] = Counter()  # its number, by person
        self._closed = False

    @property
    def in_use(self) -> int:
        return len(self._in_use)

    @asynccontextmanager
    async def hold(self, turn: Turn, *, at_once: bool = False) -> AsyncIterator[Slot]:
        """Waits for a slot, or with `at_once` takes one even if that goes over the limit."""
        slot = Slot(turn.requester, turn.id)
        try:
            if at_once:
                self._in_use.add(slot)
            else:
                self._waiting.setdefault(slot.person, []).append(slot)
                self._grant_free_slots()
                await slot.granted.wait()
            yield slot
        finally:
            self._stop_waiting(slot)
            self._release(slot)

    def set_idle(self, slot: Slot, idle: bool) -> None:
        """An idle turn lends its slot, and takes it back without queueing."""
        if idle:
            self._release(slot)
        else:
            self._in_use.add(slot)

    def close(self) -> None:
        """Grant no more slots."""
        self._closed = True

    async def follow_capacity(self) -> None:
        """The capacity grows when a worker joins, and nothing announces that."""
        while True:
            await self._clock.sleep(_CAPACITY_POLL_SECONDS)
            self._grant_free_slots()

    def positions(self) -> dict[int, int]:
        """Each waiting turn's likely position in the line, from 1, by the turn's id."""
        people = sorted(self._waiting, key=lambda person: self._last_grant[person])
        queues = [self._waiting[person] for person in people]
        line = []
        for one_from_each in itertools.zip_longest(*queues):
            line += [slot for slot in one_from_each if slot is not None]
        return {slot.turn_id: position for position, slot in enumerate(line, start=1)}

    def _release(self, slot: Slot) -> None:
        self._in_use.discard(slot)
        self._grant_free_slots()

    def _grant_free_slots(self) -> None:
        while self._waiting and self.in_use < self._capacity() and not self._closed:
            person = self._next_person()
            slot = self._waiting[person][0]
            self._stop_waiting(slot)
            self._last_grant[person] = next(self._grants)
            self._in_use.add(slot)
            slot.granted.set()

    def _next_person(self) -> str:
        using = Counter(slot.person for slot in self._in_use)
        return min(self._waiting, key=lambda person: (using[person], self._last_grant[person]))

    def _stop_waiting(self, slot: Slot) -> None:
        queue = self._waiting.get(slot.person, [])
        if slot in queue:
            queue.remove(slot)
            if not queue:
                del self._waiting[slot.person]
