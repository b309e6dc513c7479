"""Background commands, as people see and stop them from outside their thread."""

import pytest

from tests.hub.harness.chat import BOB, RANDOM, thread_of


@pytest.fixture(autouse=True)
async def by_thread(hub, agent):
    await hub.start(session_scope="thread")


async def test_status_all_lists_their_request_until_they_are_stopped(chat, clock):
    asked = await chat.say("start make test")
    await clock.advance(3)
    overview = await chat.ask("!status all")
    assert "**Running or queued**\n- [start make test]" in overview
    assert "left a command running in the background 3 s ago" in overview
    await chat.say("!stop", place=thread_of(asked))
    assert "make test" not in await chat.ask("!status all")


async def test_stop_at_the_top_ends_those_of_the_askers_one_thread(chat, agent, clock):
    topic = await chat.say("a topic", mention=False)
    await chat.say("start secret", place=thread_of(topic))
    await chat.say("start bob's", by=BOB)
    await chat.say("start elsewhere", place=RANDOM)
    reply = await chat.ask("!stop")
    await clock.advance(1)
    assert agent.stopped == ["secret"]
    assert topic.id in reply and "secret" not in reply  # the thread may be private


async def test_stop_at_the_top_links_to_several_threads_and_ends_nothing(chat, agent, clock):
    await chat.say("start one")
    await chat.say("start two")
    reply = await chat.ask("!stop")
    await clock.advance(1)
    assert "[start one]" in reply and "[start two]" in reply and not agent.stopped


async def test_stop_at_the_top_leaves_what_was_asked_for_after_it(chat, agent, clock):
    missed = chat.write("!stop")
    await chat.say("start make test")
    await chat.deliver(missed)
    await clock.advance(1)
    assert chat.last.text.startswith("Nothing of yours") and not agent.stopped
