"""A rate limit is waited out once, by all who share it, and they go on in turn."""

import asyncio
import math
from collections import defaultdict
from dataclasses import replace

import pytest

from gateway.hub.retry import with_retries
from gateway.model.chat_errors import PlatformDown
from tests.hub.harness.chat import GENERAL, RANDOM
from tests.hub.harness.clock import HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import MemoryPlatform
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, RetryLater


@pytest.fixture(autouse=True)
async def started(hub):
    await hub.start(session_scope="thread")


@pytest.fixture
async def throttled(hub, monkeypatch, clock):
    """Each channel takes a post a second, after a burst of three. Lists the posts turned away."""
    turned_away = []
    allowances = defaultdict(lambda: (3, 0))
    send = MemoryPlatform.send

    async def limited(platform, place, post, key):
        now = clock.monotonic()
        left, then = allowances[place.channel]
        left = min(3, left + now - then)
        allowances[place.channel] = (left - (left >= 1), now)
        if left < 1:
            turned_away.append(post)
            await clock.sleep(0.1)  # so that a whole burst is under way before any of it hears
            raise RetryLater(1)
        return await send(platform, place, post, key)

    monkeypatch.setattr(MemoryPlatform, "send", limited)
    await hub.restart()  # a hub takes its platform's methods when it starts
    return turned_away


async def test_a_hundred_answers_draw_at_most_a_hundred_refusals_and_come_in_turn(
    chat, clock, throttled
):
    for number in range(100):
        await chat.say(f"number {number}")
    await clock.advance(100)
    assert len(throttled) <= 100
    assert chat.texts() == [f"Done: number {number}" for number in range(100)]


async def test_status_messages_wait_in_the_same_line(chat, clock, throttled):
    await chat.say("slow")
    for number in range(10):
        await chat.say(f"number {number}")
    await clock.advance(4)
    await chat.say("late")
    await clock.advance(10)
    assert [post.text for post in chat.posted.values()][-3:] == [
        "Done: number 9",
        "**Working**",
        "Done: late",
    ]
    assert len(throttled) == 7


async def test_another_channel_does_not_wait(chat):
    chat.faults.fail("send", RetryLater(30))
    await chat.say("one")
    await chat.say("two")
    await chat.say("elsewhere", place=RANDOM)
    assert chat.texts() == ["Done: elsewhere"]


async def test_a_limit_of_one_thread_holds_up_no_other(chat, clock):
    chat.faults.fail("send", RetryLater(30, of_place_alone=True))
    await chat.say("one")
    await chat.say("two")
    await clock.advance(30)
    assert chat.texts() == ["Done: two", "Done: one"]


async def test_a_long_wait_is_followed_by_a_steady_pace_and_then_by_none(chat, clock):
    chat.faults.fail("send", RetryLater(30))
    for text in "abc":
        await chat.say(text)
    await clock.advance(40)
    for text in "de":
        await chat.say(text)
    assert chat.faults.times_of("send") == [0, 30, 31.2, 32.4, 40, 40]


async def test_a_post_that_hangs_in_its_turn_does_not_stop_the_line(chat, clock):
    chat.faults.fail("send", RetryLater(1))
    chat.faults.hang("send", times=1)
    await chat.say("one")
    await chat.say("two")
    await clock.advance(10)
    assert chat.texts() == ["Done: two"]


async def test_looks_at_history_share_one_wait_across_channels(chat, clock):
    chat.faults.fail("send", ChatError("server error"), times=2)
    chat.faults.fail("find", RetryLater(20))
    await chat.say("one")
    await clock.advance(1)
    await chat.say("two", place=RANDOM)
    await clock.advance(30)
    assert chat.faults.times_of("find") == [0.5, 20.5, 21.7]
    assert chat.texts() == ["Done: one", "Done: two"]


async def test_edits_share_one_wait_which_holds_up_no_answer(chat, clock, runner):
    await chat.say("slow elsewhere", place=RANDOM)
    chat.faults.fail("edit", RetryLater(40))
    cards = []
    for _ in range(2):
        await chat.say("slow")
        await runner.last.ask(command("touch a"))
        cards.append(chat.last)
        await chat.press(chat.last, "Allow")
        await runner.last.finish()
        await clock.advance(2)
        assert chat.last.text == "Done: slow"
    await clock.advance(35)
    assert chat.faults.times_of("edit") == [0]
    await clock.advance(10)
    assert [card.footer for card in cards] == ["Allowed by alice"] * 2
    assert chat.faults.times_of("edit")[:3] == [0, 40, 41.2]


@pytest.mark.parametrize(
    ("asked", "waited"), [(0, 1), (-5, 1), (math.nan, 1), (10**9, 300), (math.inf, 300)]
)
async def test_a_senseless_wait_is_replaced(chat, clock, asked, waited):
    chat.faults.fail("send", RetryLater(asked))
    await chat.say("one")
    await clock.advance(301)
    assert (chat.faults.times_of("send"), chat.texts()) == ([0, waited], ["Done: one"])


async def test_a_limit_that_does_not_end_is_shown(hub, chat, clock):
    chat.faults.fail("send", RetryLater(20), times=ALWAYS)
    message = await chat.say("one")
    await clock.advance(2 * MINUTE)
    ((subject, detail),) = hub.sql("SELECT subject, detail FROM troubles")
    assert subject == replace(GENERAL, thread=message.id).key and "rate limit" in detail


async def test_retries_with_a_bound_do_not_wait_for_a_rate_limit_for_ever(clock):
    async def limited():
        raise RetryLater(60)

    asking = asyncio.create_task(with_retries(limited, attempts=3, clock=clock))
    await clock.advance(HOUR)
    assert isinstance(asking.exception(), RetryLater)


async def test_retries_with_a_bound_outlast_a_platform_that_is_down(clock):
    async def answer():
        if clock.monotonic() < HOUR:
            raise PlatformDown("not logged in")
        return "yes"

    asking = asyncio.create_task(with_retries(answer, attempts=3, clock=clock))
    await clock.advance(HOUR + MINUTE)
    assert asking.result() == "yes"
