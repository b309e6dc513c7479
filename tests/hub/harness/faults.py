"""Calls to the chat service that fail or hang on demand, and a record of all calls."""

import asyncio
import math
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from tests.hub.harness.seams import Place

ALWAYS = math.inf


@dataclass
class Call:
    method: str
    place: Place | None
    seconds: float  # since the test began


@dataclass
class Fault:
    method: str
    error: Exception | None  # None: the call hangs until the fault is mended
    times: float
    place: Place | None
    after_effect: bool
    skip: int
    mended: asyncio.Event = field(default_factory=asyncio.Event)

    async def strike(self):
        if self.error:
            raise self.error
        await self.mended.wait()


class Faults:
    """Methods are named as in `ChatPlatform`. Faults of one method strike in the order given."""

    def __init__(self, clock):
        self._clock = clock
        self._faults = []
        self._spoilers = []  # (method, when, error, seconds)
        self.calls = []

    def fail(self, method, error, *, times=1, place=None, after_effect=False, skip=0):
        """`skip` calls succeed first. With `after_effect` the service acts, and then fails."""
        self._faults.append(Fault(method, error, times, place, after_effect, skip))

    def hang(self, method, *, times=ALWAYS, **details):
        self.fail(method, None, times=times, **details)

    def spoil(self, method, error, when, *, after_seconds=0):
        """Fail every send or edit of a post for which `when` holds. Other faults strike first."""
        self._spoilers.append((method, when, error, after_seconds))

    async def mend(self):
        """End every fault, and let the calls that hang go on. What is spoiled stays so."""
        for fault in self._faults:
            fault.mended.set()
        self._faults.clear()
        await self._clock.settle()

    def times_of(self, method, place=None):
        """When the method was called."""
        return [c.seconds for c in self.calls if c.method == method and place in (None, c.place)]

    def places_of(self, method):
        return [call.place for call in self.calls if call.method == method]

    @asynccontextmanager
    async def call(self, method, place=None, post=None):
        self.calls.append(Call(method, place, self._clock.monotonic()))
        spoiled = [how for name, when, *how in self._spoilers if name == method and when(post)]
        fault = self._due(method, place)
        await asyncio.sleep(0)  # as on a network, other tasks run meanwhile
        if fault and (spoiled or not fault.after_effect):
            await fault.strike()
        if spoiled:
            error, seconds = spoiled[0]
            await self._clock.sleep(seconds)
            raise error
        yield
        if fault and fault.after_effect:
            await fault.strike()

    def _due(self, method, place):
        for fault in self._faults:
            if fault.method == method and fault.place in (None, place) and fault.times:
                if fault.skip:
                    fault.skip -= 1
                    return None
                fault.times -= 1
                return fault
        return None
