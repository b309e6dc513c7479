"""A tool call that changes something waits until the hub has stored it, however long that takes."""

import asyncio

import pytest
from structlog.testing import capture_logs

from gateway.model.runner import Outcome
from tests.host.scripted import Scripted, bash, spec


class Agent:
    def __init__(self, command):
        self.command = command
        self.has_run_it = asyncio.Event()
        self.has_ended = asyncio.Event()

    async def __call__(self, request, on_event, authorize):
        try:
            await authorize(bash("1", self.command))
            self.has_run_it.set()
        finally:
            self.has_ended.set()
        return "done"


async def stall_at_the_allowed_call(runner, turn):
    """Watch as a hub whose database is locked just as it is to store the tool call."""
    await runner.start(turn)
    updates = runner.watch(turn.run_id)
    async for update in updates:
        if any(record.verdict == "allowed" for record in update.tools):
            return updates
    raise AssertionError("no tool call was allowed")


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_it_waits_for_a_slow_hub_with_a_warning_and_can_be_stopped(host, is_stopped):
    agent = Agent("make deploy")
    runner, turn = await host(Scripted(agent)), spec()
    with capture_logs() as logs:
        updates = await stall_at_the_allowed_call(runner, turn)
        while not any("waits until it is stored" in entry["event"] for entry in logs):
            assert not agent.has_run_it.is_set()
            await asyncio.sleep(0.01)
    assert not agent.has_run_it.is_set()

    if is_stopped:
        await runner.cancel(turn.run_id)
        await agent.has_ended.wait()
    [outcome] = [update async for update in updates if isinstance(update, Outcome)]
    assert (outcome.stopped, agent.has_run_it.is_set()) == (is_stopped, not is_stopped)


async def test_a_command_that_only_reads_does_not_wait(host):
    agent = Agent("cat a")
    runner, turn = await host(Scripted(agent)), spec()
    await runner.start(turn)
    updates = runner.watch(turn.run_id)
    await anext(updates)
    await agent.has_run_it.wait()
    await updates.aclose()


async def test_it_goes_on_when_the_watcher_has_gone(host):
    agent = Agent("make deploy")
    runner = await host(Scripted(agent))
    updates = await stall_at_the_allowed_call(runner, spec())
    await updates.aclose()
    await agent.has_run_it.wait()
