import asyncio
from datetime import datetime

import pytest
from structlog.testing import capture_logs

from gateway.host import host, subprocesses
from gateway.host.agent import failures, unsigned
from gateway.host.feed import ChangeFeed
from gateway.host.permissions import threads
from tests.hub.harness.clock import START, ManualClock
from tests.hub.harness.forge import MemoryForges
from tests.hub.harness.hub import InlineExecutor
from tests.snapshots.harness.team import Team


class StoppedTime(datetime):
    @classmethod
    def now(cls, tz=None):
        return START


@pytest.fixture
def clock(monkeypatch):
    """It counts git as work under way, so that the host has settled too when it has."""
    clock = ManualClock()
    run_command = subprocesses.run_command

    async def run_and_tell(*arguments, **named):
        work = asyncio.Future()
        clock.work_on_threads.add(work)
        try:
            return await run_command(*arguments, **named)
        finally:
            clock.work_on_threads.remove(work)
            work.set_result(None)

    for module in (subprocesses, unsigned):
        monkeypatch.setattr(module, "run_command", run_and_tell)
    monkeypatch.setattr(threads, "_POOL", InlineExecutor())
    monkeypatch.setattr(ChangeFeed, "publish_soon", ChangeFeed.publish)  # its timer is a real one
    monkeypatch.setattr(failures, "datetime", StoppedTime)
    return clock


@pytest.fixture
async def team(tmp_path, clock, monkeypatch):
    team = Team(tmp_path, clock, monkeypatch)
    monkeypatch.setattr(host, "Forges", lambda settings: MemoryForges(team.forge))
    with capture_logs():
        yield team
        await team.hub.close()
