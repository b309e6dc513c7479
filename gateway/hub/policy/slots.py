"""A fair share of the agents that may work at once, and a bound on those that wait."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import Enum, auto

from gateway.clock import Clock
from gateway.model.turn import Turn

_CAPACITY_POLL_SECONDS = 1
_PATIENCE_SECONDS = 0.5  # how long a turn keeps its slot while chat is slow to answer


class Activity(Enum):
    WORKS = auto()  # only this takes up one of the slots
    AWAITS_PERSON = auto()  # its agent is alive, with a card open
    AWAITS_MODEL = auto()  # its agent is alive, and sits out a rate limit or an outage
    NO_AGENT = auto()  # it has not started, or waits for chat, a worker or a directory


class Slot:
    """One turn's claim to a slot. A turn that waits gives the slot up, and queues for it again."""

    def __init__(self, slots: Slots, turn: Turn, backend: str, clock: Clock) -> None:
        self.person = turn.requester
        self.turn_id = turn.id
        self.backend = backend
        self.activity = Activity.NO_AGENT
        self.has_worked = False
        self.must_park = asyncio.Event()  # too many agents wait, so this one has to end
        self._slots = slots
        self._clock = clock
        self._queueing = asyncio.Lock()  # two answers may come, but the turn queues once

    async def take(self) -> None:
        """Wait until the turn may work. Returns at once if it does already."""
        async with self._queueing:
            if self.activity is not Activity.WORKS:
                await self._slots.wait_for_grant(self)

    def turn_to(self, activity: Activity) -> None:
        """Say what the turn does now. A turn that `WORKS` already cannot be made to queue."""
        if activity is not self.activity:
            self._slots.change(self, activity)

    @asynccontextmanager
    async def lent_if_slow(self) -> AsyncIterator[None]:
        """Give the slot up if the block is slow, and take it back afterwards.

        This is for requests to chat, which mostly take a moment, but can be retried for hours.
        """

        async def lend_soon() -> None:
            await self._clock.sleep(_PATIENCE_SECONDS)
            self.turn_to(Activity.NO_AGENT)

        timer = asyncio.create_task(lend_soon())
        try:
            yield
        finally:
            timer.cancel()
        await self.take()


class Slots:
    """Decides who works next.

    An agent that is alive and can go on comes first. Then a free slot goes to whoever uses fewest,
    and then to whoever was served longest ago.

    As many agents may wait for people as may work. Past that, the longest waiting is parked.
    An agent that sits out its model lends its slot only to other backends, since another of its
    own would meet the same trouble.
    """

    def __init__(self, capacity: Callable[[], int], clock: Clock) -> None:
        self._capacity = capacity
        self._clock = clock
        # Each list is in the order in which its turns took up the activity.
        self._doing: dict[Activity, list[Slot]] = {activity: [] for activity in Activity}
        self._queue: dict[Slot, asyncio.Event] = {}  # in order of arrival; set at the grant
        self._grants = itertools.count(1)
        self._last_grant: Counter[str] = Counter()  # its number, by person
        self._closed = False

    @property
    def in_use(self) -> int:
        return len(self._doing[Activity.WORKS])

    def is_held_by(self, turn: Turn) -> bool:
        return any(slot.turn_id == turn.id for slot in self._doing[Activity.WORKS])

    @contextmanager
    def share(self, turn: Turn, backend: str) -> Iterator[Slot]:
        """The turn holds no slot until it calls `take`, and none after the block."""
        slot = Slot(self, turn, backend, self._clock)
        self._doing[slot.activity].append(slot)
        try:
            yield slot
        finally:
            self._doing[slot.activity].remove(slot)
            self._queue.pop(slot, None)
            self._rebalance()

    def close(self) -> None:
        """Start no more agents. Those that are alive may still go on."""
        self._closed = True

    async def follow_capacity(self) -> None:
        """The capacity grows when a worker joins, and nothing announces that."""
        while True:
            await self._clock.sleep(_CAPACITY_POLL_SECONDS)
            self._rebalance()

    def positions(self) -> dict[int, int]:
        """Each waiting turn's likely position in the line, from 1, by the turn's id."""
        by_person: dict[str, list[Slot]] = {}
        for slot in self._queue:
            by_person.setdefault(slot.person, []).append(slot)
        people = sorted(by_person, key=lambda person: self._last_grant[person])
        line = []
        for one_from_each in itertools.zip_longest(*(by_person[person] for person in people)):
            line += [slot for slot in one_from_each if slot is not None]
        return {slot.turn_id: position for position, slot in enumerate(line, start=1)}

    # A `Slot` calls these two.

    async def wait_for_grant(self, slot: Slot) -> None:
        granted = asyncio.Event()
        self._queue[slot] = granted
        try:
            self._rebalance()
            await granted.wait()
        finally:
            self._queue.pop(slot, None)

    def change(self, slot: Slot, activity: Activity) -> None:
        self._move(slot, activity)
        self._rebalance()

    def _move(self, slot: Slot, activity: Activity) -> None:
        self._doing[slot.activity].remove(slot)
        self._doing[activity].append(slot)
        slot.activity = activity
        if activity is Activity.WORKS:
            slot.has_worked = True
            if granted := self._queue.pop(slot, None):
                granted.set()

    def _rebalance(self) -> None:
        while slot := self._next_to_work():
            self._last_grant[slot.person] = next(self._grants)
            self._move(slot, Activity.WORKS)
        self._park_the_excess()

    def _next_to_work(self) -> Slot | None:
        if self.in_use >= self._capacity():
            return None
        for slot in self._queue:
            if slot.activity is not Activity.NO_AGENT and not slot.must_park.is_set():
                return slot
        return self._next_to_start()

    def _next_to_start(self) -> Slot | None:
        free = self._capacity() - self.in_use
        # Those that are being parked count too, until their agents have ended.
        is_crowded = len(self._doing[Activity.AWAITS_PERSON]) >= self._capacity() + free
        if self._closed or is_crowded:
            return None
        sitting_out = Counter(slot.backend for slot in self._doing[Activity.AWAITS_MODEL])
        able = [
            slot
            for slot in self._queue
            if slot.activity is Activity.NO_AGENT and sitting_out[slot.backend] < free
        ]
        using = Counter(slot.person for slot in self._doing[Activity.WORKS])

        def rank(slot: Slot) -> tuple[int, int, bool]:
            return using[slot.person], self._last_grant[slot.person], not slot.has_worked

        return min(able, key=rank, default=None)

    def _park_the_excess(self) -> None:
        waiting = [
            slot for slot in self._doing[Activity.AWAITS_PERSON] if not slot.must_park.is_set()
        ]
        excess = max(0, len(waiting) - self._capacity())
        unanswered = [slot for slot in waiting if slot not in self._queue]
        for slot in unanswered[:excess]:
            slot.must_park.set()
