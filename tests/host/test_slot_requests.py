"""A run whose slot the hub may have lent out gets it back before its agent acts."""

import asyncio

from backends.types import Access, ErrorKind, Retrying, TextDelta
from gateway.host.workspace.lock import DirectoryLock
from gateway.model.runner import Job
from tests.host.scripted import ALLOW, Scripted, bash, finish, outcome_of, spec, until

RATE_LIMITED = Retrying(kind=ErrorKind.RATE_LIMIT, message="429")


async def grant_slot(runner, turn, acted):
    progress = await until(runner, turn, lambda progress: progress.slot_request)
    assert not acted
    await runner.answer(turn.run_id, progress.slot_request, ALLOW)


async def test_after_its_model_has_recovered(host):
    acted = []

    async def step(request, on_event, authorize):
        await on_event(RATE_LIMITED)
        await may_recover.wait()
        await on_event(TextDelta("back"))
        acted.append(await authorize(bash("1", "make")))
        return "done"

    may_recover = asyncio.Event()
    runner, turn = await host(Scripted(step)), spec(lends_slot=True)
    await runner.start(turn)
    await until(runner, turn, lambda progress: progress.is_retrying)
    may_recover.set()
    await grant_slot(runner, turn, acted)
    assert (await outcome_of(runner, turn)).text == "done"


async def test_an_answer_that_needs_no_tool_call_does_not_time_out_waiting_for_the_slot(host):
    async def step(request, on_event, authorize):
        await on_event(RATE_LIMITED)
        await on_event(TextDelta("back"))
        return "done"

    runner = await host(Scripted(step), query_timeout_ms=1_000)
    assert (await finish(runner, spec(lends_slot=True))).text == "done"


async def test_before_a_fallback_takes_over(host):
    async def step(request, on_event, authorize):
        await on_event(RATE_LIMITED)
        await asyncio.Future()

    fallback = Scripted("done", name="codex")
    runner = await host(Scripted(step), fallback)
    turn = spec(fallbacks=("codex",), lends_slot=True)
    await runner.start(turn)
    await until(runner, turn, lambda progress: progress.notices)
    await grant_slot(runner, turn, acted=fallback.requests)
    assert (await outcome_of(runner, turn)).text == "done"


async def test_for_a_call_that_a_rule_allows_while_another_waits_on_a_card(host):
    acted = []

    async def step(request, on_event, authorize):
        asking = asyncio.create_task(authorize(bash("1", "make deploy")))
        await has_card.wait()
        acted.append(await authorize(bash("2", "make test")))
        await asking
        return "done"

    has_card = asyncio.Event()
    runner = await host(Scripted(step), allow_rules="Bash(make test)")
    turn = spec(access=Access.ASK, lends_slot=True)
    await runner.start(turn)
    await until(runner, turn, lambda progress: progress.requests)
    has_card.set()
    await grant_slot(runner, turn, acted)
    assert (await outcome_of(runner, turn, ALLOW)).text == "done"


async def test_after_a_wait_for_its_directory(host, repo):
    runner, turn = await host(Scripted()), spec(job=Job.UNDO, lends_slot=True)
    with DirectoryLock(repo, exclusive=True) as lock:
        assert lock.try_acquire()
        await runner.start(turn)
        await until(runner, turn, lambda progress: progress.blocked)
    await grant_slot(runner, turn, acted=[])
    assert "undo" in (await outcome_of(runner, turn)).text


async def test_a_run_of_a_hub_that_lends_no_slots_asks_for_none(host):
    async def step(request, on_event, authorize):
        await on_event(RATE_LIMITED)
        await on_event(TextDelta("back"))
        return "done"

    runner, turn = await host(Scripted(step)), spec()
    await runner.start(turn)
    assert (await outcome_of(runner, turn)).text == "done"
