"""What is particular to Temporal. The rest is in test_contract.py."""

import asyncio
import contextlib
import os
import random
import uuid
from collections import defaultdict
from dataclasses import replace

import pytest
import pytest_asyncio

from backends.types import (
    Access,
    BackendError,
    BackendEventResult,
    Capabilities,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    Retrying,
    SessionStarted,
    ToolKind,
    ToolState,
    ToolStatus,
)
from gateway.model.runner import File, HostInfo, Job, Outcome, Progress, RunLost, RunSpec
from gateway.runners.local import LocalRunner
from gateway.runners.temporal import wire
from gateway.runners.temporal.hub.monitor import SILENCE_SECONDS
from gateway.runners.temporal.hub.run_state import RemoteRunState
from gateway.runners.temporal.hub.runner import TemporalRunner
from gateway.runners.temporal.worker.worker import run_worker
from gateway.settings import Settings
from tests.temporal import Cable, TemporalServer

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

ALLOW = Decision(PermissionOption.ALLOW, "yes", by="alice")
BUILD = ToolState(id="build", name="Bash", kind=ToolKind.EXECUTE, command="make")


def noise(size, seed=0):
    """Text that does not compress well."""
    return random.Random(seed).randbytes(size // 2).hex()


class Agent:
    """The last word of a request is its script: `hold…` waits to be released, `ask…` asks."""

    name = "echo"
    capabilities = Capabilities(
        sessions=True, approvals=True, tools=True, files=True, fetch=True, search=True
    )

    def __init__(self):
        self.log = []
        self.release = defaultdict(asyncio.Event)
        self.linger = None

    async def validate(self):
        pass

    async def close(self):
        pass

    async def execute(self, request, on_event, authorize):
        word = request.prompt.split()[-1]
        self.log.append(f"+{word}")
        try:
            await on_event(SessionStarted("s1"))
            if word.startswith("hold"):
                await on_event(BUILD)
                await self.release[word].wait()
            if word.startswith("ask"):
                word = (await authorize(Question("Go on?"))).text
            if word == "limited":
                await on_event(Retrying(ErrorKind.RATE_LIMIT, "429"))
                await self.release[word].wait()
                await authorize(replace(BUILD, command="ls"))
            if word == "large":
                plans = [Question(noise(190_000, seed), is_plan=True) for seed in range(25)]
                await asyncio.gather(*map(authorize, plans))
                for n in range(5000):
                    call = replace(BUILD, id=str(n), command=noise(1000, n))
                    await on_event(replace(call, status=ToolStatus.DONE))
            return BackendEventResult(word, "s1")
        finally:
            if self.linger:
                await self.linger.wait()
            self.log.append(f"-{request.prompt.split()[-1]}")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def names(runner):
    return sorted(host.name for host in await runner.hosts() if host.slots)


async def until_hosts(runner, *expected):
    async with asyncio.timeout(60):
        while await names(runner) != sorted(expected):
            await asyncio.sleep(0.02)


async def seen(runner, spec, wanted):
    async with asyncio.timeout(60), contextlib.aclosing(runner.watch(spec.run_id)) as updates:
        async for update in updates:
            if isinstance(update, Progress) and wanted(update):
                return update
    raise AssertionError(f"it ended with {update}")


async def outcome(runner, spec):
    async with asyncio.timeout(120):
        updates = [update async for update in runner.watch(spec.run_id)]
    assert isinstance(updates[-1], Outcome)
    return updates[-1]


async def loss(runner, spec):
    updates = [None]
    with pytest.raises(RunLost) as lost:
        async with asyncio.timeout(60):
            async for update in runner.watch(spec.run_id):
                updates.append(update)
    return str(lost.value), updates[-1]


async def begin(runner, text, **fields):
    name = uuid.uuid4().hex
    defaults = {"conversation": name, "backend": "echo", "access": Access.ASK, "author": "alice"}
    spec = RunSpec(run_id=name, turn_id=name, text=text, **defaults | fields)
    await runner.start(spec)
    return spec


class Site:
    """Hubs and workers of one install, each with a folder of its own."""

    def __init__(self, server, folder, stack):
        self.server, self.stack = server, stack
        self._folder = folder
        self._queue = uuid.uuid4().hex

    def settings(self, name, **fields):
        defaults = {
            "temporal_address": self.server.address,
            "temporal_task_queue": self._queue,
            "worker_name": name,
            "data_dir": self._folder / name,
            "agent_backend": "echo",
            "shutdown_grace_seconds": 0,
            "environ": {"PATH": os.defpath},
        }
        return Settings(**defaults | fields)

    async def hub(self, *workers, **fields):
        runner = await TemporalRunner.create(self.settings("hub", **fields))
        self.stack.push_async_callback(runner.close)
        await runner.open()
        if workers:
            await until_hosts(runner, *workers)
        return runner

    def worker(self, name, **fields):
        agent, settings = Agent(), self.settings(name, **fields)
        workspace = settings.data_dir / "workspace"
        local = LocalRunner(settings, default_workspace=workspace, backends={"echo": agent})
        agent.stop = asyncio.Event()
        agent.task = asyncio.create_task(run_worker(settings, local, agent.stop))
        self.stack.push_async_callback(asyncio.wait, [agent.task])
        self.stack.callback(agent.stop.set)
        return agent

    async def cable(self):
        return await self.stack.enter_async_context(Cable(self.server))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server(tmp_path_factory):
    async with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def site(server, tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield Site(server, tmp_path, stack)


async def test_a_worker_tells_of_a_missing_fallback_and_does_not_offer_it(site, monkeypatch):
    monkeypatch.setattr("gateway.runners.temporal.worker.offer._REFRESH_SECONDS", 0.05)
    site.worker("a", backend_fallbacks="codex")
    hub = await site.hub("a")
    async with asyncio.timeout(60):
        while not any(host.problems for host in await hub.hosts()):
            await asyncio.sleep(0.05)
    (host,) = await hub.hosts()
    assert host.backends == ("echo",)
    assert [(problem.kind, problem.subject) for problem in host.problems] == [("backend", "codex")]


async def test_runs_spread_over_free_workers_and_pinned_ones_wait_for_theirs(site):
    agents = {name: site.worker(name, max_concurrent_turns=1) for name in "ab"}
    hub = await site.hub("a", "b")
    assert hub.slots == 2
    assert HostInfo("a", 1, ("echo",)) in await hub.hosts()
    first, second = await begin(hub, "hold1"), await begin(hub, "hold2")
    one = (await seen(hub, first, lambda p: p.tools)).host
    two = (await seen(hub, second, lambda p: p.tools)).host
    assert {one, two} == {"a", "b"}

    pinned, free = await begin(hub, "pinned", host=one), await begin(hub, "free")
    waiting = await seen(hub, pinned, lambda p: p.blocked)
    assert (waiting.blocked, waiting.host) == (f"Waiting for a free slot on worker {one}.", one)
    agents[two].release["hold2"].set()
    assert (await outcome(hub, free)).host == two
    assert "+pinned" not in agents[one].log + agents[two].log
    agents[one].release["hold1"].set()
    assert (await outcome(hub, pinned)).host == one


async def test_a_run_waits_for_a_worker_that_has_its_backend(site):
    site.worker("a", allowed_backends=("echo", "codex"))  # allowed, but not installed
    hub = await site.hub("a")
    assert (await hub.hosts())[0].backends == ("echo",)
    spec = await begin(hub, "hello", backend="codex")
    assert "no worker has the `codex`" in (await seen(hub, spec, lambda p: p.blocked)).blocked


async def test_a_full_worker_takes_stops_and_short_jobs_and_no_other_hubs_turn(site):
    agent = site.worker("a", max_concurrent_turns=1)
    hub = await site.hub("a")
    asking = await begin(hub, "ask")
    await seen(hub, asking, lambda p: p.requests)
    holding = await begin(hub, "hold")  # in the slot that the question does not take
    await seen(hub, holding, lambda p: p.tools)
    for job in (Job.DIFF, Job.RELEASE):
        assert (await outcome(hub, await begin(hub, "", job=job, host="a"))).host == "a"
    await hub.cancel(asking.run_id)
    assert (await outcome(hub, asking)).stopped

    terminal = await site.hub("a")
    extra = await begin(terminal, "extra")
    await seen(terminal, extra, lambda p: "free slot" in p.blocked)
    await hub.cancel(holding.run_id)
    assert (await outcome(hub, holding)).stopped
    assert (await outcome(terminal, extra)).text == "extra"
    assert agent.log[-3:] == ["-hold", "+extra", "-extra"]


async def test_a_new_hub_reattaches(site):
    agent = site.worker("a")
    old = await site.hub("a")
    asking, holding = await begin(old, "ask"), await begin(old, "hold")
    before = await seen(old, asking, lambda p: p.requests)
    await seen(old, holding, lambda p: p.tools)
    await old.close()
    agent.release["hold"].set()
    await until(lambda: "-hold" in agent.log)

    hub = await site.hub()
    assert await seen(hub, asking, lambda p: True) == before
    for _ in range(2):
        await hub.answer(asking.run_id, before.requests[0].id, ALLOW)
    assert (await outcome(hub, asking)).text == "yes"
    await hub.start(holding)
    assert (await outcome(hub, holding)).text == "hold"
    assert sorted(agent.log) == ["+ask", "+hold", "-ask", "-hold"]
    assert await loss(hub, replace(asking, run_id="never-started")) == ("", None)


async def test_runs_wait_for_a_worker_unless_they_are_cancelled(site):
    hub = await site.hub()
    assert (hub.slots, await hub.hosts()) == (1, [])
    dropped, kept = await begin(hub, "dropped", host="a"), await begin(hub, "kept")
    assert "worker a" in (await seen(hub, dropped, lambda p: p.host == "a")).blocked
    assert "none is running" in (await seen(hub, kept, lambda p: True)).blocked
    await hub.cancel(dropped.run_id)
    assert (await outcome(hub, dropped)).stopped
    await hub.start(dropped)

    agent = site.worker("a")
    assert (await outcome(hub, kept)).text == "kept"
    assert agent.log == ["+kept", "-kept"]


async def test_a_run_sent_to_a_silent_worker_and_cancelled_never_executes(site):
    cable = await site.cable()
    agent = site.worker("a", temporal_address=cable.address)
    hub = await site.hub("a")
    cable.cut()
    spec = await begin(hub, "dropped", host="a")
    await hub.cancel(spec.run_id)
    assert (await outcome(hub, spec)).stopped
    cable.mend()
    assert (await outcome(hub, await begin(hub, "next", host="a"))).text == "next"
    assert agent.log == ["+next", "-next"]


async def test_a_worker_that_was_cut_off_ends_its_lost_run_before_the_retry(site):
    cable = await site.cable()
    agent = site.worker("a", temporal_address=cable.address)
    hub = await site.hub("a")
    spec = await begin(hub, "hold", conversation="c")
    await seen(hub, spec, lambda p: p.tools)
    cable.cut()
    why, last = await loss(hub, spec)
    assert why == "Worker a stopped responding during this turn."
    assert (last.session.id, last.tools[0].call) == ("s1", BUILD)
    assert (await loss(await site.hub(), spec))[1] == last  # a restarted hub learns the same

    agent.linger = asyncio.Event()
    retry = await begin(hub, "retry", conversation="c", host="a")
    cable.mend()
    await seen(hub, retry, lambda p: not p.blocked)
    await outcome(hub, await begin(hub, "", job=Job.DIFF, conversation="c", host="a"))
    assert agent.log == ["+hold"]
    agent.linger.set()
    assert (await outcome(hub, retry)).text == "retry"
    assert agent.log == ["+hold", "-hold", "+retry", "-retry"]


async def test_an_outage_of_temporal_loses_nothing(site):
    agent = site.worker("a")
    hub = await site.hub("a")
    asking, holding = await begin(hub, "ask"), await begin(hub, "hold")
    (request,) = (await seen(hub, asking, lambda p: p.requests)).requests
    await seen(hub, holding, lambda p: p.tools)

    await site.server.kill()
    try:
        during = await seen(hub, asking, lambda p: "Temporal" in p.step)
        assert (during.requests, during.blocked) == ((request,), "")
        await hub.answer(asking.run_id, request.id, ALLOW)
        agent.release["hold"].set()
        late = await site.hub()
        assert site.server.address in late.problem
        dropped, kept = await begin(late, "dropped"), await begin(late, "kept")
        await seen(late, kept, lambda p: "Temporal" in p.blocked)
        await late.cancel(dropped.run_id)
        assert (await outcome(late, dropped)).stopped
        await asyncio.sleep(SILENCE_SECONDS + 1)  # what would have lost a worker
    finally:
        await site.server.start()
    assert (await outcome(hub, holding)).text == "hold"
    assert (await outcome(hub, asking)).text == "yes"
    assert (await outcome(late, kept)).text == "kept"
    assert sorted(line for line in agent.log if line[0] == "+") == ["+ask", "+hold", "+kept"]


async def test_a_draining_worker_takes_nothing_new_and_lets_its_run_finish(site):
    agent = site.worker("a", shutdown_grace_seconds=100)
    hub = await site.hub("a")
    spec = await begin(hub, "hold")
    await seen(hub, spec, lambda p: p.tools)
    agent.stop.set()
    late = await begin(hub, "late", host="a")
    await seen(hub, late, lambda p: "away" in p.blocked)
    agent.release["hold"].set()
    await agent.task
    assert (await outcome(hub, spec)).text == "hold"
    assert agent.log == ["+hold", "-hold"]
    site.worker("a")
    assert (await outcome(hub, late)).text == "late"


async def test_a_run_that_outlasts_the_grace_is_lost_with_what_was_in_flight(site):
    agent = site.worker("a")
    hub = await site.hub("a")
    spec = await begin(hub, "hold")
    await seen(hub, spec, lambda p: p.tools)
    agent.stop.set()
    await agent.task
    why, last = await loss(hub, spec)
    assert why == "Worker a was shut down during this turn."
    assert last.tools[0].call.status is ToolStatus.RUNNING
    assert agent.log == ["+hold", "-hold"]
    await until_hosts(hub)


async def test_messages_far_above_temporals_limits_arrive(site):
    site.worker("a")
    hub = await site.hub("a")
    files = tuple(File(f"{n}.bin", random.Random(n).randbytes(25 << 20)) for n in range(2))
    spec = await begin(hub, "large", files=files)
    requests = (await seen(hub, spec, lambda p: len(p.requests) == 25)).requests
    assert {r.subject.text for r in requests} == {noise(190_000, seed) for seed in range(25)}
    for request in requests:
        await hub.answer(spec.run_id, request.id, ALLOW)
    tools = (await outcome(hub, spec)).tools
    assert [t.call.command for t in tools] == [noise(1000, n) for n in range(5000)]
    stored = site.settings("a").data_dir.rglob("*.bin")
    assert {path.read_bytes() for path in stored} == {file.data for file in files}


async def test_a_job_from_a_newer_hub_ends_in_an_error_that_names_the_fix(site):
    site.worker("a")
    hub = await site.hub("a")
    failed = await outcome(hub, await begin(hub, "hello", job="not-invented-yet"))
    assert failed.is_error
    assert "`job`" in failed.text
    assert "same version" in failed.text


async def test_a_second_worker_of_the_same_name_is_refused(site, monkeypatch):
    monkeypatch.setattr(wire, "PRESENCE_HEARTBEAT_SECONDS", 3600)  # so it must be challenged
    first = site.worker("a")
    hub = await site.hub("a")
    with pytest.raises(BackendError, match="WORKER_NAME"):
        await site.worker("a").task
    await outcome(hub, await begin(hub, "hello"))
    assert first.log == ["+hello", "-hello"]


async def test_an_unknown_namespace_stops_hub_and_worker(site):
    with pytest.raises(BackendError, match="TEMPORAL_NAMESPACE"):
        await site.hub(temporal_namespace="missing")
    with pytest.raises(BackendError, match="TEMPORAL_NAMESPACE"):
        await site.worker("a", temporal_namespace="missing").task


async def test_an_api_key_is_not_sent_without_tls_unless_that_is_asked_for(site):
    assert "TEMPORAL_TLS" in (await site.hub(temporal_api_key="dummy-key")).problem
    assert not (await site.hub(temporal_api_key="dummy-key", temporal_tls=False)).problem


async def test_when_temporal_loses_its_database_runs_end_and_workers_return(site):
    agent = site.worker("a")
    hub = await site.hub("a")
    spec = await begin(hub, "hold")
    await seen(hub, spec, lambda p: p.tools)
    watching = asyncio.create_task(loss(hub, spec))  # throughout, as the hub does
    await site.server.kill()
    await site.server.start(forget=True)
    why, last = await watching
    assert "Temporal lost" in why
    assert last.tools[0].call == BUILD
    await until(lambda: "-hold" in agent.log)
    assert (await outcome(hub, await begin(hub, "next", host="a"))).text == "next"


async def test_a_run_that_a_worker_cannot_take_in_fails_alone(site, monkeypatch):
    agent = site.worker("a")
    hub = await site.hub("a")
    holding = await begin(hub, "hold")
    await seen(hub, holding, lambda p: p.tools)
    decode = wire.decode

    def fail_on_specs(kind, *arguments, **options):
        if kind is RunSpec:
            raise MemoryError
        return decode(kind, *arguments, **options)

    monkeypatch.setattr(wire, "decode", fail_on_specs)
    why, _ = await loss(hub, await begin(hub, "large"))
    assert "MemoryError" in why
    agent.release["hold"].set()
    assert (await outcome(hub, holding)).text == "hold"


async def test_a_run_that_the_hub_cannot_follow_is_ended_on_its_worker(site, monkeypatch):
    agent = site.worker("a")
    hub = await site.hub("a")
    spec = await begin(hub, "hold")
    await seen(hub, spec, lambda p: p.tools)

    async def fail(*_):
        raise KeyError("a bug")

    monkeypatch.setattr(RemoteRunState, "read_heartbeat", fail)
    why, _ = await loss(hub, spec)
    assert "KeyError" in why
    await until(lambda: "-hold" in agent.log)


async def test_an_answered_run_waits_for_a_slot_on_its_own_worker(site):
    agent = site.worker("a", max_concurrent_turns=1)
    hub = await site.hub("a")
    asking = await begin(hub, "ask")
    (request,) = (await seen(hub, asking, lambda p: p.requests)).requests
    holding = await begin(hub, "hold")
    await seen(hub, holding, lambda p: p.tools)
    await hub.answer(asking.run_id, request.id, ALLOW)
    await seen(hub, asking, lambda p: p.step == "Waiting for a free slot on worker a.")
    later = await begin(hub, "later")

    agent.release["hold"].set()
    assert (await outcome(hub, asking)).text == "yes"
    await outcome(hub, later)
    assert agent.log == ["+ask", "+hold", "-hold", "-ask", "+later", "-later"]


async def test_a_run_that_sits_out_its_model_lends_its_slot_and_asks_for_it_back(site):
    agent = site.worker("a", max_concurrent_turns=1)
    hub = await site.hub("a")
    limited = await begin(hub, "limited", lends_slot=True)
    await seen(hub, limited, lambda p: p.is_retrying)
    holding = await begin(hub, "hold")
    await seen(hub, holding, lambda p: p.tools)

    agent.release["limited"].set()
    asked = await seen(hub, limited, lambda p: p.slot_request)
    await hub.answer(limited.run_id, asked.slot_request, ALLOW)
    await seen(hub, limited, lambda p: "free slot" in p.step)
    agent.release["hold"].set()
    assert (await outcome(hub, limited)).text == "limited"
    assert agent.log == ["+limited", "+hold", "-hold", "-limited"]
