"""When following begins and ends, how much it asks, and where its faults stop."""

from dataclasses import replace

import pytest

from gateway.forge.interface import Allowance
from gateway.hub.runs.publishing import follow_from
from gateway.store import turns
from tests.hub.harness.chat import RANDOM
from tests.hub.harness.clock import DAY, HOUR
from tests.hub.harness.forge import PROJECT
from tests.hub.harness.seams import CheckState, ForgeRefused, PullState, RateLimited


@pytest.fixture
def adopt(hub, chat):
    async def adopt(*pulls):
        await chat.say("work on it")
        ((turn_id,),) = hub.sql("SELECT max(id) FROM turns")
        turn = await hub.database.read(turns.get, turn_id)
        for pull in pulls:
            await hub.database.write(follow_from, turn, pull.link)

    return adopt


def troubles(hub):
    return hub.sql("SELECT subject, detail FROM troubles WHERE kind = 'forge'")


async def test_off_asks_nothing_and_keeps_the_record(hub, clock, publish, poll):
    await hub.start(pr_follow="off")
    await publish()
    await poll()
    await clock.leap(100 * DAY)
    assert hub.forge.asked == [] and hub.sql("SELECT 1 FROM follows") == []
    assert hub.sql("SELECT state FROM pull_requests") == [("open",)]


@pytest.mark.slow
async def test_it_ends_two_weeks_after_our_last_push(hub, chat, clock, pull, publish, poll):
    await hub.start(retention_days=1)
    await publish()
    await clock.leap(10 * DAY)
    await publish("ours-2")
    pull.review("Private words.")
    await poll()
    await clock.leap(13 * DAY)
    assert hub.sql("SELECT 1 FROM blockers") == []
    pull.review("Still there?")
    assert len(await poll(10)) == 1

    await clock.leap(DAY)
    assert "stopped following" in chat.last.text
    pull.review("Hello?")
    assert await poll(10) == []


async def test_an_adopted_one_brings_only_news(hub, clock, pull, adopt, poll, fixes):
    await hub.start(pr_follow="fix")
    pull.review("Long ago.")
    await clock.leap(HOUR)
    await adopt(pull)
    pull.review("Just now.")
    (notice,) = await poll()
    assert "Just now." in notice.text and "Long ago." not in notice.text and fixes() == []

    pull.change(state=PullState.MERGED)
    await poll()
    await clock.leap(100 * DAY)
    await adopt(pull)
    assert hub.sql("SELECT 1 FROM follows") == []
    assert hub.sql("SELECT opened_by_us, state FROM pull_requests") == [(0, "merged")]


@pytest.mark.slow
async def test_a_fault_stops_nothing_else(hub, pull, publish, poll):
    refused, buggy = hub.forge.add(13), hub.forge.add(14)
    await hub.start()
    await publish()
    await publish(to=refused, place=RANDOM)
    await publish(to=buggy, place=RANDOM)
    refused.error, buggy.error = ForgeRefused("Log in to the forge."), KeyError()
    pull.check()
    assert sorted(post.text[:14] for post in await poll(3)) == ["**A check fail", "**I cannot fol"]
    await hub.crash_and_restart()
    assert await poll() == []
    ((subject, detail),) = troubles(hub)
    assert subject == PROJECT.server and "cannot be followed" in detail

    refused.error = buggy.error = None
    await poll(2)
    assert troubles(hub) == []


@pytest.mark.slow
async def test_a_rate_limit_holds_for_one_server(hub, pull, publish, poll):
    elsewhere = hub.forge.add(1, replace(PROJECT, server="https://other.example"))
    await hub.start()
    await publish()
    await publish(to=elsewhere, place=RANDOM)
    pull.error = RateLimited(170)
    await poll()
    pull.error = None
    pull.review("Here.")
    elsewhere.review("There.")
    assert [post.place for post in await poll(2)] == [RANDOM]
    assert troubles(hub) == [(PROJECT.server, "The git server's rate limit is reached.")]
    assert len(await poll()) == 1 and troubles(hub) == []


@pytest.mark.slow
async def test_it_goes_by_what_the_account_has_left(hub, clock, pull, publish, poll):
    await hub.start()
    await publish()
    pull.check(state=CheckState.PASSED)
    await poll()
    hub.forge.allowance = Allowance(whole=100, left=25, renewed_at=clock.monotonic() + 1200)
    hub.forge.asked.clear()
    await poll(4)
    assert len(hub.forge.asked) == 1

    hub.forge.allowance = replace(hub.forge.allowance, left=20)
    await hub.crash_and_restart()
    pull.review("Rename it.")
    assert await poll(3) == [] and len(hub.forge.asked) == 1
    assert troubles(hub) == [(PROJECT.server, "The git server's rate limit is reached.")]
    await clock.leap(1200)
    assert len(hub.forge.asked) > 1 and troubles(hub) == []


@pytest.mark.slow
async def test_a_quiet_one_is_asked_about_less(hub, clock, pull, publish, poll):
    async def asked_in(polls):
        hub.forge.asked.clear()
        await poll(polls)
        return sorted(method for method, _ in hub.forge.asked)

    await hub.start()
    await publish()
    pull.check(state=CheckState.PASSED)
    await poll()
    assert await asked_in(3) == ["checks", "get", "get", "get"]
    await clock.leap(DAY)
    assert await asked_in(10) == ["get"]
    await publish("ours-2")
    assert await asked_in(2) == ["checks", "checks", "get", "get"]


@pytest.mark.slow
async def test_requests_are_paced_and_shared_fairly(hub, clock, adopt):
    pulls = [hub.forge.add(number) for number in range(1, 6)]
    await hub.start(pr_poll_seconds=0.2)
    await adopt(*pulls)
    await clock.advance(10)
    visits = [hub.forge.asked.count(("get", pull.link)) for pull in pulls]
    assert 90 <= hub.forge.requests.made <= 60 + 4 * 10 + 1
    assert max(visits) - min(visits) <= 1
