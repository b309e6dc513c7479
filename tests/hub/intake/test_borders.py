"""A message or a place that cannot be read fails alone."""

import pytest

from gateway.model.chat_errors import PlatformDown
from tests.hub.harness.chat import GENERAL, RANDOM, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.seams import ChatError, Refused, StoreError

FAR_FUTURE = 9 * 10**17
POISONS = [{"id": None}, {"author": None}, {"at": -(10**30)}, {"text": 500}, {"files": (None,)}]


def troubles(hub):
    return hub.sql("SELECT kind, subject FROM troubles")


def skips(logs):
    return [entry for entry in logs if entry["event"].startswith("skipped")]


def poisoned(chat, poison):
    message = chat.write("odd")
    vars(message).update(poison)
    return message


@pytest.mark.parametrize("poison", POISONS)
async def test_a_live_message_that_breaks_the_hub_is_skipped(hub, chat, logs, poison):
    await hub.start()
    await chat.deliver(poisoned(chat, poison))
    assert await chat.ask("next") == "Done: next"
    assert (len(skips(logs)), len(chat.acknowledged)) == (1, 3)


@pytest.mark.parametrize("poison", [poison for poison in POISONS if "at" not in poison])
async def test_catch_up_passes_a_message_that_breaks_the_hub(hub, chat, logs, poison):
    await hub.start()
    await hub.stop()
    poisoned(chat, poison)
    chat.write("next")
    await hub.start()
    assert (chat.texts(), len(skips(logs)), troubles(hub)) == (["Done: next"], 1, [])


async def test_an_edit_a_deletion_and_a_press_that_break_the_hub_are_skipped(
    hub, chat, clock, logs
):
    await hub.start()
    await chat.say("slow")
    await chat.edit(await chat.say("waiting"), 500)
    await chat.connection.listener.deleted(GENERAL, {})
    await clock.advance(MINUTE)
    chat.faults.fail("person", TypeError("a bug"))
    assert "try again" in await chat.press(chat.statuses()[0], "Stop")
    assert hub.running and len(skips(logs)) == 3


@pytest.mark.parametrize("at", [FAR_FUTURE, 10**30])
async def test_a_time_in_the_far_future_hides_no_later_message(hub, chat, at):
    await hub.start(session_scope="thread")
    thread = thread_of(await chat.say("from the future", at=at))
    await hub.stop()
    chat.write("missed", place=thread)
    await hub.start()
    assert chat.texts() == ["Done: from the future", "Done: missed"]


async def test_a_turn_from_the_far_future_can_be_stopped(hub, chat, runner):
    await hub.start()
    await chat.say("slow", at=FAR_FUTURE)
    await chat.say("!stop")
    assert runner.last.cancelled


async def test_a_time_some_hours_ahead_moves_no_cursor(hub, chat, clock):
    await hub.start(session_scope="thread")
    thread = thread_of(await chat.say("ahead", at=clock.now() + 3 * HOUR * 10**6))
    await clock.leap(HOUR)
    await hub.restart()
    await hub.stop()
    chat.write("in its thread", place=thread)
    chat.write("four minutes behind", at=clock.now() - 4 * MINUTE * 10**6)
    await hub.start()
    assert set(chat.texts()) == {"Done: ahead", "Done: in its thread", "Done: four minutes behind"}


@pytest.mark.parametrize("error", [TypeError("a bug"), ChatError("server error")])
@pytest.mark.parametrize("method", ["history", "active_threads"])
async def test_a_sweep_that_fails_is_a_trouble_of_its_place_until_it_works(
    hub, chat, clock, method, error
):
    await hub.start()
    await hub.stop()
    chat.write("in a thread", place=thread_of(chat.write("a topic", mention=False)))
    chat.write("elsewhere", place=RANDOM)
    chat.faults.fail(method, error, times=ALWAYS, place=GENERAL)
    await hub.start()
    await clock.advance(5 * MINUTE)
    assert (chat.texts(), troubles(hub)) == (["Done: elsewhere"], [("catch_up", GENERAL.key)])
    await chat.faults.mend()
    await clock.advance(2 * MINUTE)
    assert (chat.last.text, troubles(hub)) == ("Done: in a thread", [])


async def test_a_list_of_channels_that_breaks_is_a_trouble_until_it_works(hub, chat, clock):
    chat.faults.fail("channels", KeyError("id"))
    await hub.start()
    assert troubles(hub) == [("catch_up", "chat")]
    await clock.advance(MINUTE)
    assert troubles(hub) == []


@pytest.mark.parametrize("error", [Refused("the channel is gone"), PlatformDown("no login")])
async def test_a_place_that_is_gone_or_a_platform_that_is_down_is_no_trouble_of_the_place(
    hub, chat, clock, error
):
    chat.faults.fail("history", error, times=ALWAYS)
    await hub.start()
    await clock.advance(MINUTE)
    assert troubles(hub) == []


async def test_the_trouble_of_a_thread_ends_when_it_is_forgotten(hub, chat, clock):
    await hub.start(retention_days=1)
    thread = thread_of(await chat.say("!task mend it"))
    chat.faults.fail("history", TypeError("a bug"), times=ALWAYS, place=thread)
    await chat.reconnect()
    assert troubles(hub) == [("catch_up", thread.key)]
    await clock.leap(3 * DAY)  # the routine sweep of its channel finds it once more
    await clock.leap(3 * DAY)
    await clock.leap(2 * HOUR)
    await clock.advance(MINUTE)
    assert troubles(hub) == []


async def test_a_fault_of_the_database_in_a_sweep_ends_the_hub(hub, chat):
    await hub.start()
    chat.write("missed")
    chat.faults.hang("history", times=1)
    await chat.reconnect()
    hub.fail_writes(StoreError("the disk is full"))
    await chat.faults.mend()
    with pytest.raises(StoreError):
        await hub.exited()
