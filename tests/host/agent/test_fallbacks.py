"""Finding the backends that could take a run over."""

import asyncio

import pytest

from gateway.host.agent.backends import Backends
from gateway.host.agent.fallbacks import usable_alternatives
from tests.host.scripted import Scripted, make_settings, spec


async def test_a_cancelled_search_waits_until_each_check_has_cleaned_up(tmp_path):
    all_checking = asyncio.Barrier(3)

    class Hanging(Scripted):
        async def validate(self):
            await all_checking.wait()
            await asyncio.Event().wait()

    class SlowToClose(Hanging):
        async def close(self):
            for _ in range(100):
                await asyncio.sleep(0)
            await super().close()

    adapters = {"claude": Hanging(), "codex": SlowToClose(name="codex")}
    settings = make_settings(tmp_path, allowed_backends="claude,codex")
    backends = Backends(settings, adapters, None)
    turn = spec(alternatives=tuple(adapters))
    search = asyncio.create_task(usable_alternatives(turn, backends, settings))
    await all_checking.wait()
    search.cancel()
    with pytest.raises(asyncio.CancelledError):
        await search
    assert all(adapter.closed for adapter in adapters.values())
