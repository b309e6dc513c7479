"""A slow turn has one status message, edited within a budget and removed at its end."""

from dataclasses import replace
from itertools import pairwise

import pytest

from gateway.hub.output import status_messages
from tests.hub.harness.chat import BOB, DM, GENERAL, RANDOM, Chat
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, Fatal, Refused, RetryLater, ToolRecord, ToolStatus


def shown(chat):
    """Each status message's text, by the request that it belongs to."""
    return {status.title: status.text for status in chat.statuses()}


@pytest.fixture
async def status(hub, chat, clock):
    """The status message of a turn that has run for four seconds."""
    await hub.start()
    await chat.say("slow")
    await clock.advance(4)
    (message,) = chat.statuses()
    return message


async def test_a_quick_turn_has_no_status_message(hub, chat, clock, runner):
    await hub.start()
    await chat.say("slow")
    await clock.advance(2.9)
    await runner.last.finish()
    await clock.advance(10)
    assert len(chat.faults.times_of("send")) == 1


async def test_it_notifies_nobody_and_goes_when_the_answer_comes(hub, chat, runner, status):
    assert (status.text, status.footer, status.buttons) == ("**Working**", "3.0 s", ["Stop"])
    assert (status.place, status.notify, status.reply_to) == (GENERAL, "", "")
    await runner.last.finish()
    assert (chat.statuses(), chat.texts()) == ([], ["Done: slow"])
    assert hub.sql("SELECT count(*) FROM outbox") == [(0,)]


async def test_it_shows_the_step_the_latest_calls_and_the_end_of_the_text(clock, runner, status):
    done = [replace(command(f"step {n}"), status=ToolStatus.DONE) for n in range(3)]
    calls = [*done, replace(command("make"), status=ToolStatus.FAILED), command("make test")]
    text = "early " + "x" * 395 + "\nlate"
    await runner.last.show(step="Round *1*", tools=tuple(map(ToolRecord, calls)), text=text)
    await clock.advance(3)
    assert status.text == (
        "**Round \\*1\\***\n\n"
        "- ✓ Run `step 1`\n- ✓ Run `step 2`\n- ✗ Run `make`\n- … Run `make test`\n\n"
        f"> …{'x' * 395} late"
    )


async def test_it_says_when_the_turn_waits_for_an_answer(clock, runner, status):
    await runner.last.ask(command("touch a"))
    await clock.advance(3)
    assert status.text == "**Waiting for an answer**"


@pytest.mark.parametrize(
    ("host", "buttons"), [("", ["Stop"]), ("one", ["Stop", "Move to another worker"])]
)
async def test_a_blocked_turn_can_move_if_it_has_a_host(clock, runner, status, host, buttons):
    await runner.last.show(host=host, blocked="Waiting for a worker.")
    await clock.advance(3)
    assert (status.text, status.buttons) == ("Waiting for a worker.", buttons)
    await runner.last.show(blocked="")
    await clock.advance(3)
    assert (status.text, status.buttons) == ("**Working**", ["Stop"])


async def test_news_is_shown_every_three_seconds_and_the_time_every_fifteen(
    chat, clock, runner, status
):
    for number in range(7):
        await runner.last.show(step=f"Step {number}")
        await clock.advance(1)
    await clock.advance(35)
    assert chat.faults.times_of("edit") == [6, 9, 12, 27, 42]
    assert (status.text, status.footer) == ("**Step 6**", "42 s")


async def test_waiting_turns_show_their_place(hub, chat, clock, runner):
    runner.slots = 1
    await hub.start()
    for text in ("slow", "behind it", "!undo"):
        await chat.say(text)
    await chat.say("slow of alice", place=DM)
    await chat.say("slow of bob", by=BOB, place=RANDOM)
    await clock.advance(10)
    assert shown(chat) == {
        "slow": "**Working**",
        "!undo": "**Waiting:** 1 request is ahead in this conversation.",
        "behind it": "**Waiting:** 2 requests are ahead in this conversation.",
        "slow of bob": "**Waiting:** number 1 in the queue.",
        "slow of alice": "**Waiting:** number 2 in the queue.",
    }


async def test_a_waiting_turn_keeps_its_message_and_its_time_starts_with_its_run(
    chat, clock, runner, status
):
    await chat.say("slow, the second")
    await clock.advance(40)
    waiting = chat.statuses()[1]
    assert (len(waiting.versions), waiting.footer) == (1, "")
    await runner.last.finish()
    await clock.advance(1)
    assert (chat.statuses(), waiting.text, waiting.footer) == ([waiting], "**Working**", "0.5 s")


async def test_a_turn_says_that_it_waits_for_a_terminal(hub, chat, clock):
    await hub.start()
    await chat.say("!handoff")
    await chat.say("hello")
    await clock.advance(4)
    assert shown(chat) == {
        "hello": "**Waiting.** The session was handed off to a terminal. `!resume` takes it back."
    }


async def test_a_turn_that_waits_for_history_can_be_seen_and_deleted(hub, chat, clock):
    chat.faults.hang("history")
    await hub.start()
    message = await chat.say("hello")
    await clock.advance(4)
    assert shown(chat) == {"hello": "**Waiting** to start."}
    await chat.delete(message)
    assert chat.posted == {}


async def test_all_share_one_budget_and_each_gets_its_turn(hub, chat, clock, runner):
    chat.edits_per_minute = 30
    await hub.start(session_scope="thread")
    for number in range(5):
        await chat.say(f"slow {number}")
    for second in range(32):
        for run in runner.runs:
            run.update(step=f"Second {second}")
        await clock.advance(1)
    times = sorted(chat.faults.times_of("send") + chat.faults.times_of("edit"))
    assert {later - earlier for earlier, later in pairwise(times)} == {2}
    assert [len(status.versions) for status in chat.statuses()] == [3] * 5


async def test_running_turns_get_the_budget_before_waiting_ones(hub, chat, clock):
    await hub.start()
    await chat.say("slow")
    await chat.say("waiting")
    await clock.advance(0.5)
    await chat.say("slow elsewhere", place=RANDOM)
    await clock.advance(6)
    assert [status.title for status in chat.statuses()] == ["slow", "slow elsewhere", "waiting"]


async def test_each_platform_shows_its_own_turns(hub, chat, clock):
    hub.chats.append(other := Chat(clock, "other"))
    await hub.start()
    await chat.say("slow here")
    await other.say("slow there")
    await clock.advance(19)
    assert [status.footer for status in chat.statuses() + other.statuses()] == ["18 s", "18 s"]


async def test_a_rate_limit_pauses_the_edits(chat, clock, runner, status):
    chat.faults.fail("edit", RetryLater(10))
    await runner.last.show(step="Thinking")
    await clock.advance(13)
    assert (chat.faults.times_of("edit"), status.text) == ([6, 16], "**Thinking**")


@pytest.mark.parametrize("error", [ChatError("server error"), KeyError("a bug")])
async def test_an_edit_that_fails_is_made_up_for(chat, clock, runner, status, error):
    chat.faults.fail("edit", error)
    await runner.last.show(step="Thinking")
    await clock.advance(6)
    assert (chat.faults.times_of("edit"), status.text) == ([6, 9], "**Thinking**")


async def test_a_status_message_that_someone_deleted_is_left_alone(chat, clock, runner, status):
    await chat.delete(status)
    await clock.advance(60)
    await runner.last.finish()
    assert (chat.faults.times_of("edit"), chat.texts()) == ([18], ["Done: slow"])


async def test_a_revoked_token_met_in_an_edit_ends_the_hub(hub, chat, clock, status):
    chat.faults.fail("edit", Fatal("the token was revoked"))
    await clock.advance(15)
    with pytest.raises(Fatal, match="revoked"):
        await hub.exited()


async def test_a_status_message_that_hangs_delays_no_answer_and_is_still_removed(
    hub, chat, clock, runner
):
    await hub.start()
    chat.faults.hang("send", times=1)
    await chat.say("slow")
    await clock.advance(20)
    await runner.last.finish()
    assert chat.texts() == ["Done: slow"]
    await chat.faults.mend()
    assert (len(chat.faults.times_of("send")), chat.statuses()) == (2, [])


async def test_a_status_message_refused_in_both_forms_is_not_sent_again(hub, chat, clock, runner):
    await hub.start()
    chat.faults.spoil("send", Refused("it is not allowed"), lambda post: post.buttons)
    await chat.say("slow")
    await clock.advance(20)
    await runner.last.finish()
    assert (chat.faults.times_of("send"), chat.texts()) == ([3, 3, 20], ["Done: slow"])


async def test_a_crash_leaves_the_turn_its_one_status_message(hub, chat, clock, runner, status):
    await hub.crash_and_restart()
    await runner.last.show(step="Resumed")
    await clock.advance(4)
    assert (chat.statuses(), status.text) == ([status], "**Resumed**")
    await chat.press(status, "Stop")
    assert (chat.statuses(), chat.texts()) == ([], ["Stopped."])


async def test_a_crash_does_not_strand_a_status_message(hub, chat, runner, status):
    chat.faults.fail("delete", ChatError("server error"), times=ALWAYS)
    await runner.last.finish()
    await hub.crash()
    await chat.faults.mend()
    assert chat.statuses() == [status]
    await hub.start()
    assert (chat.statuses(), chat.texts()) == ([], ["Done: slow"])


async def test_a_turn_that_is_continued_gets_a_new_status_message(hub, chat, clock, runner, status):
    await runner.last.show(tools=(ToolRecord(command("deploy")),))
    await hub.crash_and_restart()
    assert chat.statuses() == []
    await chat.press(chat.last, "Continue")
    await clock.advance(4)
    assert shown(chat) == {"slow": "**Working**"}


async def test_an_edit_that_hangs_stalls_no_other_status_message(chat, clock, runner, status):
    chat.faults.hang("edit", place=GENERAL)
    await runner.last.show(step="Hanging")
    await chat.say("slow elsewhere", place=RANDOM)
    await clock.advance(5)
    await runner.last.show(step="Thinking")
    await clock.advance(4)
    assert shown(chat) == {"slow": "**Working**", "slow elsewhere": "**Thinking**"}
    assert chat.faults.times_of("edit", GENERAL) == [6]


async def test_an_edit_that_keeps_failing_is_tried_less_and_less_often(chat, clock, runner, status):
    chat.faults.fail("edit", ChatError("server error"), times=ALWAYS)
    await runner.last.show(step="Thinking")
    await clock.advance(120)
    *_, earlier, later = chat.faults.times_of("edit")
    assert later - earlier == 30


async def test_a_bug_in_one_status_message_spoils_no_other(
    chat, clock, runner, status, monkeypatch
):
    monkeypatch.setattr(status_messages, "activity", lambda progress: {"": "Fine"}[progress.step])
    await runner.last.show(step="Odd")
    await chat.say("slow elsewhere", place=RANDOM)
    await clock.advance(5)
    assert shown(chat) == {"slow": "**Working**", "slow elsewhere": "Fine"}


async def test_an_answered_run_that_waits_for_its_worker_no_longer_asks_for_an_answer(
    hub, chat, clock, runner
):
    runner.hears_answers = False
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(command("make"))
    await clock.advance(4)
    (status,) = chat.statuses()
    assert status.text.startswith("**Waiting for an answer")
    await chat.press(chat.last, "Allow")
    await runner.last.show(step="Waiting for a free slot on worker one")
    await clock.advance(4)
    assert status.text == "**Waiting for a free slot on worker one**"
