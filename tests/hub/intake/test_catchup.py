"""What was written while the hub could not hear is answered once, and in order."""

import pytest

from tests.hub.harness.chat import DM, GENERAL, RANDOM, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.seams import ChatError, Fatal, Place, Refused, RetryLater

OUTAGE = ChatError("server error")


async def open_threads(chat, count):
    """Threads of the bot's own, oldest first, each of which has gone quiet and been read."""
    threads = []
    for number in range(count):
        threads.append(thread_of(await chat.say(f"!task number {number}")))
        await chat.clock.leap(10 * MINUTE)
        await chat.reconnect()
    return threads


def threads_read(chat):
    return [place for place in chat.faults.places_of("history") if place.thread]


async def test_the_first_start_replays_nothing_and_nor_does_the_next(hub, chat):
    thread = thread_of(chat.write("before the first start"))
    chat.write("in its thread", place=thread)
    await hub.start()
    await hub.restart()
    assert chat.texts() == []


async def test_messages_written_while_away_are_answered_once(hub, chat):
    await hub.start(session_scope="thread")
    old = thread_of(await chat.say("old thread"))
    strangers = thread_of(await chat.say("a thread between people", mention=False))
    await chat.say("first", place=DM, mention=False)
    await hub.stop()
    new = thread_of(chat.write("new thread"))
    chat.write("in the new thread", place=new, mention=False)
    chat.write("reply 1", place=old, mention=False)
    chat.write("reply 2", place=old, mention=False)
    chat.write("unknown thread", place=strangers)
    chat.write("second", place=DM, mention=False)
    chat.write("side talk", mention=False)
    await hub.start()
    await chat.say("reply 3", place=old, mention=False)
    await hub.restart()
    assert chat.texts(old) == ["Done: old thread", *(f"Done: reply {n}" for n in (1, 2, 3))]
    assert chat.texts(new) == ["Done: new thread", "Done: in the new thread"]
    assert chat.texts(strangers) == ["Done: unknown thread"]
    assert chat.texts(DM) == ["Done: first", "Done: second"]
    assert len(chat.posts()) == 9


async def test_failed_and_empty_turns_do_not_run_again_on_reconnects(hub, chat, runner):
    await hub.start()
    chat.disconnect()
    await chat.say("slow and failing")
    await chat.say("slow and empty")
    assert runner.runs == []
    await chat.reconnect()
    await runner.last.finish("It broke.", is_error=True)
    await runner.last.finish("")
    for _ in range(5):
        await chat.reconnect()
    assert chat.texts() == ["It broke.", "The agent finished without an answer."]
    assert len(runner.runs) == 2


async def test_a_channel_that_the_bot_joined_while_away_is_read(hub, chat):
    await hub.start()
    await hub.stop()
    joined = Place("chat", "CJOINED")
    chat.channels.append(joined)
    chat.write("hello", place=joined)
    await hub.start()
    assert chat.texts(joined) == ["Done: hello"]


async def test_a_known_channel_is_read_though_the_platform_does_not_list_it(hub, chat):
    chat.unlisted.add(DM)
    await hub.start()
    await chat.say("one", place=DM)
    await hub.stop()
    chat.write("two", place=DM)
    await hub.start()
    assert chat.texts() == ["Done: one", "Done: two"]


async def test_channels_that_are_not_served_are_not_read(hub, chat):
    await hub.start()
    await chat.say("hello", place=RANDOM)
    chat.faults.calls.clear()
    await hub.restart(allowed_channels=GENERAL.channel)
    assert chat.faults.places_of("history") == [GENERAL]


async def test_a_live_message_waits_for_older_ones_in_its_place(hub, chat):
    await hub.start()
    await hub.stop()
    chat.write("older")
    chat.faults.hang("history", place=GENERAL)
    await hub.start()
    await chat.say("newer")
    await chat.say("elsewhere", place=RANDOM)
    assert chat.texts() == ["Done: elsewhere"]
    await chat.faults.mend()
    assert chat.texts(GENERAL) == ["Done: older", "Done: newer"]


async def test_a_channels_conversation_waits_for_the_threads_that_share_it(hub, chat, runner):
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    await hub.stop()
    chat.write("older, in a thread", place=thread)
    chat.write("newer")
    chat.faults.hang("history", place=thread)
    await hub.start()
    assert runner.texts() == []
    await chat.faults.mend()
    assert runner.texts() == ["older, in a thread", "newer"]


async def test_a_message_in_an_unknown_thread_waits_for_the_older_ones_there(hub, chat):
    await hub.start(session_scope="thread")
    thread = thread_of(await chat.say("a topic", mention=False))
    await hub.stop()
    chat.write("older", place=thread)
    chat.faults.hang("active_threads")
    await hub.start()
    await chat.say("newer", place=thread)
    await chat.faults.mend()
    assert chat.texts() == ["Done: older", "Done: newer"]


async def test_a_message_in_an_unknown_channel_waits_for_the_list_of_channels(hub, chat):
    await hub.start()
    await hub.stop()
    joined = Place("chat", "CJOINED")
    chat.channels.append(joined)
    chat.write("older", place=joined)
    chat.faults.hang("channels")
    await hub.start()
    await chat.say("newer", place=joined)
    await chat.say("in a known channel")
    assert chat.texts() == ["Done: in a known channel"]
    await chat.faults.mend()
    assert chat.texts(joined) == ["Done: older", "Done: newer"]


async def test_a_waiting_turn_does_not_start_before_the_first_connection(hub, chat):
    await hub.start()
    chat.faults.hang("person")
    await chat.say("stored")
    await hub.crash()
    await chat.faults.mend()
    chat.disconnect()
    await hub.start()
    assert chat.texts() == []
    await chat.reconnect()
    assert chat.texts() == ["Done: stored"]


async def test_commands_new_threads_and_interrupted_turns_wait_for_no_history(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    chat.faults.hang("history")
    await hub.crash_and_restart()
    await runner.last.finish()
    await chat.say("!model cheap")
    await chat.say("!task mend it")
    assert chat.texts() == [
        "Done: slow",
        "The model is `cheap` from the next turn.",
        "Done: mend it",
    ]


async def test_a_turn_stops_waiting_for_history_after_ninety_seconds(hub, chat, clock):
    chat.faults.hang("history")
    await hub.start()
    await chat.say("hello")
    await clock.leap(89)
    assert chat.texts() == []
    await clock.advance(2)
    assert chat.texts() == ["Done: hello"]


async def test_threads_are_read_at_the_platforms_pace_and_the_latest_first(hub, chat, clock):
    await hub.start()
    threads = await open_threads(chat, 9)
    chat.history_per_minute = 4
    chat.faults.calls.clear()
    await hub.restart()
    assert threads_read(chat) == threads[::-1][:4]
    assert len(chat.faults.places_of("active_threads")) == 1  # after reading all three channels
    await clock.leap(59)
    assert len(threads_read(chat)) == 4
    await clock.advance(1)
    assert len(threads_read(chat)) == 8
    await clock.leap(MINUTE)
    assert threads_read(chat) == threads[::-1]
    assert len(chat.faults.places_of("active_threads")) == 3


async def test_the_place_of_a_waiting_turn_is_read_ahead_of_the_line_and_once(hub, chat, clock):
    await hub.start()
    oldest, *_ = await open_threads(chat, 5)
    chat.history_per_minute = 2
    chat.faults.calls.clear()
    await hub.restart()
    assert oldest not in threads_read(chat)
    assert await chat.ask("hurry", place=oldest) == "Done: hurry"
    for _ in range(3):
        await clock.leap(MINUTE)
    assert (len(threads_read(chat)), threads_read(chat).count(oldest)) == (5, 1)


async def test_a_thread_between_people_is_not_read_again_once_it_is_quiet(hub, chat, clock):
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    await chat.say("a reply", place=thread, mention=False)
    await clock.leap(HOUR)
    await chat.reconnect()
    await chat.reconnect()
    assert threads_read(chat) == [thread]


async def test_a_thread_that_was_idle_for_the_retention_time_is_no_longer_read(hub, chat, clock):
    await hub.start(retention_days=2)
    (thread,) = await open_threads(chat, 1)
    await clock.leap(3 * DAY)
    await clock.leap(2 * HOUR)
    chat.faults.calls.clear()
    await chat.reconnect()
    assert threads_read(chat) == []
    await hub.stop()
    chat.write("it stirs", place=thread, mention=False)
    await hub.start()
    assert chat.texts(thread) == ["Done: number 0", "Done: it stirs"]


async def test_a_message_is_found_though_our_clock_is_minutes_ahead(hub, chat, clock):
    await hub.start()
    await clock.leap(HOUR)
    await hub.restart()
    await hub.stop()
    chat.write("four minutes behind", at=clock.now() - 4 * MINUTE * 10**6)
    chat.write("behind the cursor", at=clock.now() - 6 * MINUTE * 10**6)
    await hub.start()
    assert chat.texts() == ["Done: four minutes behind"]


async def test_a_message_that_shares_its_time_with_the_last_one_read_is_found(hub, chat):
    await hub.start()
    first = await chat.say("side talk", mention=False)
    await chat.reconnect()
    chat.write("hello", at=first.at)
    await chat.reconnect()
    assert chat.texts() == ["Done: hello"]


async def test_a_live_message_does_not_move_the_cursor_past_an_unread_one(hub, chat, clock):
    await hub.start()
    await hub.stop()
    chat.write("older")
    await clock.leap(HOUR)
    chat.faults.hang("history")
    await hub.start()
    await chat.say("newer")
    await hub.crash()
    await chat.faults.mend()
    await hub.start()
    assert chat.texts() == ["Done: older", "Done: newer"]


async def test_a_crash_between_a_channel_and_its_threads_loses_no_thread(hub, chat, clock):
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    await hub.stop()
    chat.write("in the thread", place=thread)
    await clock.leap(HOUR)
    chat.faults.hang("history", place=thread)
    await hub.start()
    await hub.crash()
    await chat.faults.mend()
    await hub.start()
    assert chat.texts() == ["Done: in the thread"]


async def test_a_reconnect_during_a_sweep_reads_finished_places_again(hub, chat):
    await hub.start()
    await chat.say("one")
    chat.faults.hang("history", place=RANDOM)
    await chat.reconnect()
    chat.disconnect()
    await chat.say("two")
    await chat.reconnect()
    await chat.clock.advance(5)  # the unfinished one comes first
    assert chat.texts() == ["Done: one", "Done: two"]


@pytest.mark.parametrize("method", ["channels", "history", "active_threads"])
async def test_passing_errors_and_rate_limits_are_waited_out(hub, chat, clock, method):
    await hub.start()
    await hub.stop()
    joined = Place("chat", "CJOINED")
    chat.channels.append(joined)
    chat.write("hello", place=thread_of(chat.write("a topic", place=joined, mention=False)))
    place = None if method == "channels" else joined
    chat.faults.fail(method, OUTAGE, times=4, place=place)
    chat.faults.fail(method, RetryLater(1), times=6, place=place)
    await hub.start()
    await clock.advance(13)
    assert chat.texts() == []
    await clock.advance(1)
    assert chat.texts() == ["Done: hello"]


async def test_a_place_that_keeps_failing_is_tried_again_alone_after_a_minute(hub, chat, clock):
    await hub.start()
    await hub.stop()
    chat.write("older")
    await clock.leap(HOUR)
    chat.faults.fail("history", OUTAGE, times=ALWAYS, place=GENERAL)
    await hub.start()
    await chat.say("newer")
    await clock.advance(10)
    assert chat.texts() == ["Done: newer"]
    await chat.faults.mend()
    chat.faults.calls.clear()
    await clock.leap(55)
    assert chat.faults.places_of("history") == []
    await clock.leap(5)
    assert chat.texts() == ["Done: newer", "Done: older"]
    assert chat.faults.places_of("history") == [GENERAL]
    assert chat.faults.places_of("channels") == []


async def test_a_list_of_channels_that_keeps_failing_is_asked_for_again(hub, chat, clock):
    chat.faults.fail("channels", OUTAGE, times=5)
    await hub.start()
    chat.write("hello")
    await clock.advance(10)
    assert chat.texts() == []
    await clock.leap(MINUTE)
    assert chat.texts() == ["Done: hello"]


@pytest.mark.parametrize("method", ["channels", "history"])
async def test_a_refusal_holds_up_no_turn_and_is_not_tried_again_soon(hub, chat, clock, method):
    chat.faults.fail(method, Refused("a scope is missing"), times=ALWAYS)
    await hub.start()
    assert await chat.ask("hello") == "Done: hello"
    await clock.leap(HOUR)
    assert set(chat.faults.times_of(method)) == {0}


@pytest.mark.parametrize("method", ["listen", "channels", "history", "active_threads"])
async def test_a_revoked_token_ends_the_hub(hub, chat, method):
    chat.faults.fail(method, Fatal("the token was revoked"))
    await hub.start()
    with pytest.raises(Fatal, match="revoked"):
        await hub.exited()


async def test_one_place_that_always_fails_does_not_end_the_routine_sweeps(hub, chat, clock):
    chat.faults.fail("history", ChatError("internal_error"), times=ALWAYS, place=RANDOM)
    await hub.start()
    await clock.advance(5 * MINUTE)
    chat.write("missed")
    await clock.leap(6 * HOUR)
    await clock.advance(5 * MINUTE)
    assert chat.texts() == ["Done: missed"]


async def test_history_is_read_every_six_hours_on_a_connection_that_never_drops(hub, chat, clock):
    await hub.start()
    chat.write("its event was lost")
    await clock.leap(6 * HOUR - 1)
    assert chat.texts() == []
    await clock.advance(1)
    assert chat.texts() == ["Done: its event was lost"]


async def test_a_stop_that_is_found_late_does_not_hit_a_later_turn(hub, chat, runner):
    await hub.start()
    chat.write("!stop")
    await chat.say("slow")
    await chat.reconnect()
    assert chat.texts() == ["Nothing is running here."]
    assert not runner.last.cancelled
