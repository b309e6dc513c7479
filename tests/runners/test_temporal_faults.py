"""Faults on the way to Temporal that a real server cannot be made to show on demand."""

import asyncio

import pytest
from structlog.testing import capture_logs

from gateway.host.progress import RunProgress
from gateway.runners.temporal import wire
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.hub.roster import Roster
from gateway.runners.temporal.worker.hosted import HostedRun
from gateway.runners.temporal.worker.slots import WorkerSlots
from tests.backends.harness import until
from tests.host.conftest import host, work  # noqa: F401 (fixtures)
from tests.host.scripted import Scripted, bash, spec


class Client:
    """Stands in for `TemporalClient`. It passes messages on unpacked."""

    def __init__(self):
        self.stored = []
        self.reports = []

    async def pack(self, message):
        return message

    async def heartbeat(self, task_token, report):
        if report.progress.tools:
            await self.before_storing_a_tool_call()
        self.stored.append(report.progress)

    async def before_storing_a_tool_call(self):
        pass

    async def complete(self, task_token, report):
        self.reports.append(report)


class Deployer:
    def __init__(self, client):
        self.stored_when_it_ran = None
        self._client = client

    async def __call__(self, request, on_event, authorize):
        await authorize(bash("1", "make deploy"))
        self.stored_when_it_ran = [record.verdict for record in self._client.stored[-1].tools]
        return "done"


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(wire, "RUN_HEARTBEAT_SECONDS", 0.01)
    return Client()


@pytest.fixture
def hosted(host, client):  # noqa: F811
    async def make(step):
        return HostedRun(client, await host(Scripted(step)), WorkerSlots(1), "a", b"token", spec())

    return make


async def test_a_tool_call_waits_for_a_temporal_that_is_only_slow(hosted, client):
    agent = Deployer(client)
    with capture_logs() as logs:
        client.before_storing_a_tool_call = lambda: until(
            lambda: agent.stored_when_it_ran is not None or "waits until it is stored" in str(logs)
        )
        await (await hosted(agent)).run(after=[])
    assert agent.stored_when_it_ran == ["allowed"]


async def test_it_goes_on_and_says_so_while_temporal_is_away(hosted, client):
    async def fail():
        raise Unreachable("Temporal is not answering.")

    client.before_storing_a_tool_call = fail
    agent = Deployer(client)
    with capture_logs() as logs:
        await (await hosted(agent)).run(after=[])
    assert (agent.stored_when_it_ran, client.reports[0].outcome.text) == ([], "done")
    assert sum("without being stored" in entry["event"] for entry in logs) == 1


async def test_a_stop_does_not_wait_for_temporal(hosted, client):
    asked = asyncio.Event()

    async def hang():
        asked.set()
        await asyncio.Event().wait()

    client.before_storing_a_tool_call = hang
    agent = Deployer(client)
    run = await hosted(agent)
    running = asyncio.create_task(run.run(after=[]))
    await asked.wait()
    await run.stop()
    await running
    assert (agent.stored_when_it_ran, client.reports[0].outcome.stopped) == (None, True)


async def test_a_fault_in_reporting_ends_the_agent_before_the_run_is_called_lost(hosted, client):
    async def fail():
        raise RuntimeError("a bug")

    async def slow_to_end(request, on_event, authorize):
        try:
            await on_event(bash("1", "make"))
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(ended_before.extend, [len(client.reports)])

    ended_before = []
    client.before_storing_a_tool_call = fail
    with capture_logs():
        await (await hosted(slow_to_end)).run(after=[])
    assert ended_before == [0]
    assert "RuntimeError" in client.reports[0].lost


async def test_so_does_a_fault_in_watching(hosted, client, monkeypatch):
    async def slow_to_end(request, on_event, authorize):
        try:
            monkeypatch.setattr(RunProgress, "_snapshot", None)
            await on_event(bash("1", "make"))
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(ended_before.extend, [len(client.reports)])

    ended_before = []
    with capture_logs():
        await (await hosted(slow_to_end)).run(after=[])
    assert ended_before == [0]
    assert "TypeError" in client.reports[0].lost


async def test_the_roster_shows_an_unexpected_fault_and_outlives_it(client):
    async def presence_workflow_ids():
        if is_broken:
            raise KeyError("a bug")
        return set()

    is_broken = True
    client.presence_workflow_ids = presence_workflow_ids
    roster = Roster(client)
    with capture_logs():
        refreshing = asyncio.create_task(roster.keep_fresh())
        await until(lambda: roster.problem, refreshing)
        assert "KeyError" in str(roster.problem)
        is_broken = False
        await until(lambda: not roster.problem, refreshing)
    refreshing.cancel()
