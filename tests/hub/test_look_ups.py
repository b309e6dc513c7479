"""Look-ups that run side by side end together."""

import asyncio

import pytest

from gateway.hub.look_ups import LookUps


class Profiles:
    """No look-up ends by itself, and that of `slow` takes a moment to clean up."""

    def __init__(self):
        self.open_requests = 0

    async def look_up(self, key):
        if key == "bug":
            raise KeyError(key)
        self.open_requests += 1
        try:
            await asyncio.Event().wait()
        finally:
            for _ in range(10 if key == "slow" else 0):
                await asyncio.sleep(0)
            self.open_requests -= 1


async def test_when_one_look_up_crashes_the_others_end_first(clock):
    profiles = Profiles()
    with pytest.raises(KeyError):
        await LookUps(clock).each(["slow", "bug"], profiles.look_up)
    assert profiles.open_requests == 0


async def test_cancelled_look_ups_clean_up_before_their_caller_goes_on(clock):
    profiles = Profiles()
    asking = asyncio.create_task(LookUps(clock).each(["slow", "quick"], profiles.look_up))
    await clock.settle()
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert profiles.open_requests == 0
