"""A fair share of the turns that may run at once."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from gateway.clock import Clock


@dataclass(eq=False)
class Slot:
    person: str
    turn: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    """A free slot goes to whoever uses fewest, and then to whoever was served longest ago."""

    def __init__(self, capacity: Callable[[], int]) -> None:
        self._capacity = capacity
        self._waiting: dict[str, list[Slot]] = {}
        self._working: set[Slot] = set()
        self._served: dict[str, int] = {}
        self._clock = itertools.count(1)
        self.closed = False

    @property
    def working(self) -> int:
        return len(self._working)

    @asynccontextmanager
    async def hold(self, person: str, turn: int, *, at_once: bool = False) -> AsyncIterator[Slot]:
        slot = Slot(person, turn)
        try:
            if at_once:
                self._working.add(slot)
            else:
                self._waiting.setdefault(person, []).append(slot)
                self._offer()
                await slot.granted.wait()
            yield slot
        finally:
            with suppress(KeyError, ValueError):
                self._waiting[person].remove(slot)
            self.set_idle(slot, True)

    def set_idle(self, slot: Slot, idle: bool) -> None:
        """An idle turn lends its slot, and takes it back without queueing."""
        if idle:
            self._working.discard(slot)
            self._offer()
        else:
            self._working.add(slot)

    async def follow_capacity(self, clock: Clock) -> None:
        """Workers come and go."""
        while True:
            await clock.sleep(1)
            self._offer()

    def _offer(self) -> None:
        while len(self._working) < self._capacity() and not self.closed:
            using = Counter(slot.person for slot in self._working)
            people = [person for person, queue in self._waiting.items() if queue]
            if not people:
                self._waiting.clear()
                return
            person = min(people, key=lambda p: (using[p], self._served.get(p, 0)))
            slot = self._waiting[person].pop(0)
            self._served[person] = next(self._clock)
            self._working.add(slot)
            slot.granted.set()

    def places(self) -> dict[int, int]:
        """Each waiting turn's likely place in the line, from 1."""
        people = sorted(self._waiting, key=lambda person: self._served.get(person, 0))
        rounds = itertools.zip_longest(*(self._waiting[person] for person in people))
        line = (slot.turn for each in rounds for slot in each if slot)
        return {turn: place for place, turn in enumerate(line, 1)}
