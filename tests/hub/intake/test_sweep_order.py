"""However often the connection drops, catch-up reaches every place."""

import pytest

from tests.hub.harness.chat import GENERAL, RANDOM, thread_of
from tests.hub.harness.clock import HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.seams import Place, Refused

SLACKS_PACE = 35  # requests a minute


async def pass_minutes(clock, count):
    for _ in range(count):
        await clock.leap(MINUTE)


async def start_with_53_channels(hub, chat, clock):
    """Returns the channel that catch-up reads last."""
    chat.history_per_minute = SLACKS_PACE
    chat.channels = [Place("chat", f"C{number:02}") for number in range(53)]
    await hub.start()
    await pass_minutes(clock, 4)
    await chat.reconnect()
    await pass_minutes(clock, 4)
    return chat.faults.places_of("history")[-1]


async def seconds_until_answered(chat, clock, interrupt, every):
    for second in range(0, 10 * MINUTE, 10):
        if second % every == 0:
            await interrupt()
        if chat.texts():
            return second
        await clock.leap(10)
    return None


@pytest.mark.parametrize("every", [HOUR, 90, 10])
async def test_reconnects_do_not_delay_the_last_of_53_channels(hub, chat, clock, every):
    chat.write("missed", place=await start_with_53_channels(hub, chat, clock))
    assert await seconds_until_answered(chat, clock, chat.reconnect, every) == 60


async def test_restarts_do_not_keep_catch_up_from_the_last_channel(hub, chat, clock):
    chat.write("missed", place=await start_with_53_channels(hub, chat, clock))
    assert await seconds_until_answered(chat, clock, hub.crash_and_restart, 30) == 30


@pytest.mark.parametrize(
    ("interruption", "every", "seconds"),
    [("reconnect", HOUR, 180), ("reconnect", 10, 240), ("restart", 30, 120)],
)
async def test_the_last_channel_is_searched_for_threads_though_each_round_begins_with_readings(
    hub, chat, clock, interruption, every, seconds
):
    last = await start_with_53_channels(hub, chat, clock)
    chat.write("missed", place=thread_of(chat.write("a topic", place=last, mention=False)))
    interrupt = chat.reconnect if interruption == "reconnect" else hub.crash_and_restart
    assert await seconds_until_answered(chat, clock, interrupt, every) == seconds


async def test_a_crash_between_reading_a_channel_and_searching_it_loses_no_thread(hub, chat, clock):
    chat.history_per_minute = 1
    chat.channels = [GENERAL]
    await hub.start(session_scope="thread")
    await hub.stop()
    chat.write("missed", place=thread_of(chat.write("a topic", mention=False)))
    await clock.leap(HOUR)
    await hub.start()
    await hub.crash_and_restart()
    assert chat.texts() == []
    await pass_minutes(clock, 1)
    assert chat.texts() == ["Done: missed"]


async def test_a_thread_opened_between_a_reading_and_its_search_is_heard_from_its_start(
    hub, chat, clock
):
    chat.history_per_minute = 1
    chat.channels = [GENERAL]
    await hub.start(session_scope="thread")
    thread = thread_of(chat.write("first"))
    chat.write("second", place=thread, mention=False)
    chat.write("third", place=thread)
    await pass_minutes(clock, 1)
    assert chat.texts() == ["Done: first", "Done: second", "Done: third"]


async def test_a_channel_that_is_refused_is_not_searched(hub, chat):
    chat.faults.fail("history", Refused("no access"), times=ALWAYS, place=RANDOM)
    await hub.start()
    assert set(chat.faults.places_of("active_threads")) == set(chat.channels) - {RANDOM}


async def test_a_waiting_turn_has_its_channel_searched_at_once_and_that_counts(hub, chat, clock):
    last = await start_with_53_channels(hub, chat, clock)
    chat.write("older", place=thread_of(chat.write("a topic", place=last, mention=False)))
    await chat.reconnect()
    await clock.leap(30)
    await chat.say("newer", place=last)
    assert chat.texts() == ["Done: older", "Done: newer"]
    await clock.leap(30)
    chat.faults.calls.clear()
    await clock.leap(30)
    assert len(chat.faults.places_of("active_threads")) == 2  # in place of those it took


async def test_channels_that_are_refused_do_not_stay_at_the_front(hub, chat, clock):
    last = await start_with_53_channels(hub, chat, clock)
    for channel in set(chat.channels) - {last}:
        chat.faults.fail("history", Refused("no access"), times=ALWAYS, place=channel)
    chat.write("missed", place=last)
    assert await seconds_until_answered(chat, clock, chat.reconnect, 90) == 60


async def test_after_a_whole_round_the_most_recently_active_channel_comes_first(hub, chat, clock):
    last = await start_with_53_channels(hub, chat, clock)
    await chat.say("hello", place=last)
    chat.write("missed", place=last)
    await chat.reconnect()
    assert chat.texts() == ["Done: hello", "Done: missed"]


async def test_busy_threads_do_not_keep_catch_up_from_a_quiet_one(hub, chat, clock):
    chat.history_per_minute = 6
    await hub.start(session_scope="thread")
    quiet, *busy = [thread_of(chat.write("a topic", mention=False)) for _ in range(14)]
    chat.write("missed", place=quiet)

    async def talk_and_reconnect():
        for thread in busy:
            chat.write("talk", place=thread, mention=False)
        await chat.reconnect()

    assert await seconds_until_answered(chat, clock, talk_and_reconnect, 60) is not None


async def test_a_sweep_that_hangs_does_not_hold_up_the_others(hub, chat, clock):
    await hub.start()
    await chat.say("first in line")
    chat.write("missed", place=RANDOM)
    chat.faults.hang("history", place=GENERAL)
    await chat.reconnect()
    await clock.advance(10)
    assert chat.texts(RANDOM) == ["Done: missed"]


async def test_a_turn_waits_for_a_sweep_that_began_after_the_last_connect(hub, chat, clock, runner):
    await hub.start()
    chat.faults.hang("active_threads", place=GENERAL, times=1, after_effect=True)
    await chat.reconnect()
    chat.write("older")
    await chat.say("newer")
    (first_sweep,) = [fault for fault in chat.faults._faults if fault.after_effect]
    chat.faults.hang("history", place=GENERAL)
    await chat.reconnect()
    first_sweep.mended.set()
    await clock.settle()
    assert runner.texts() == []
    await chat.faults.mend()
    assert runner.texts() == ["older", "newer"]


async def test_a_turn_waits_for_a_thread_that_an_earlier_round_found(hub, chat, clock, runner):
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    await hub.stop()
    chat.write("older", place=thread)
    await clock.leap(HOUR)
    chat.faults.hang("history", place=thread)
    await hub.start()
    await hub.crash_and_restart()
    await chat.say("newer")
    assert runner.texts() == []
    await chat.faults.mend()
    assert runner.texts() == ["older", "newer"]
