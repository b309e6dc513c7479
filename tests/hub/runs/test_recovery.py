"""What becomes of the turns that a stop, a crash or a lost host cuts short."""

from dataclasses import replace

import pytest

from tests.hub.harness.chat import RANDOM, Chat
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import (
    AgentSession,
    ChatError,
    Job,
    ToolKind,
    ToolRecord,
    ToolState,
    ToolStatus,
)

TWICE = "A restart interrupted this. That has now happened twice, so it waits for `Continue`."
UNDER_WAY = "What was under way may or may not have taken effect:"
LOST = "Worker one stopped responding."
DEPLOY = command("deploy")
DEPLOYED = ToolRecord(replace(DEPLOY, status=ToolStatus.DONE), "allowed", "bob")


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
async def test_a_turn_resumes_in_its_session_ahead_of_the_queue(hub, chat, runner, how):
    await hub.start()
    for text in ("slow", "waiting", "waiting longer"):
        await chat.say(text)
    session = AgentSession("claude", "begun")
    await runner.last.show(session=session, tools=(DEPLOYED,))
    await getattr(hub, how)()
    first, second = (run.spec for run in runner.runs)
    assert (first.interrupted, second.interrupted) == (None, (DEPLOYED,))
    assert (second.sessions, second.turn_id) == ((session,), first.turn_id)
    assert second.run_id != first.run_id
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", "Done: waiting", "Done: waiting longer"]


async def test_interrupted_turns_resume_side_by_side(hub, chat, runner):
    await hub.start()
    await chat.say("slow 1")
    await chat.say("slow 2", place=RANDOM)
    await hub.crash_and_restart()
    assert sorted(runner.texts()[2:]) == ["slow 1", "slow 2"]


async def test_the_agent_is_told_what_already_ran(hub, chat, agent):
    agent.wants = [command("make"), DEPLOY]
    await hub.start()
    await chat.say("ship it")
    await chat.press(chat.last, "Allow")
    agent.wants = []
    await hub.crash_and_restart()
    assert agent.requests[-1].session_id == "session-1"
    assert [line for line in agent.prompt.splitlines() if line.startswith("> ")] == [
        "> Bash (done): make",
        "> Bash (was waiting for approval and has not run; make the same call again if needed): "
        "deploy",
    ]
    assert chat.last.text == "Done: ship it"


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
@pytest.mark.parametrize(
    ("record", "shown"),
    [
        (ToolRecord(DEPLOY, "allowed"), "Run `deploy`"),
        (ToolRecord(ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=("a",))), "Edit `a`"),
        (ToolRecord(ToolState(id="1", name="mail", detail="to bob")), "Use mail with `to bob`"),
    ],
    ids=["command", "edit", "other"],
)
async def test_a_call_that_may_have_acted_waits_for_a_person(hub, chat, runner, record, shown, how):
    await hub.start()
    await chat.say("slow")
    await chat.say("next")
    await runner.last.show(tools=(record,))
    await getattr(hub, how)()
    paused = f"A restart interrupted this. {UNDER_WAY}\n\n- … {shown}"
    assert chat.texts() == [paused, "Done: next"]
    await chat.press(chat.posts()[0], "Continue")
    assert (runner.last.spec.text, runner.last.spec.interrupted) == ("slow", (record,))


@pytest.mark.parametrize(
    "record",
    [
        ToolRecord(DEPLOY, "waiting"),
        ToolRecord(DEPLOY, "denied"),
        ToolRecord(replace(DEPLOY, status=ToolStatus.FAILED), "allowed"),
        ToolRecord(ToolState(id="1", name="Read", kind=ToolKind.READ)),
    ],
    ids=["waiting", "denied", "failed", "read"],
)
async def test_a_call_that_cannot_be_acting_holds_nothing_up(hub, chat, runner, record):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(record,))
    await hub.crash_and_restart()
    assert (chat.texts(), runner.texts()) == ([], ["slow", "slow"])


async def test_a_call_that_a_person_has_seen_to_is_not_raised_again(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(DEPLOY),))
    await hub.crash_and_restart()
    await chat.press(chat.last, "Continue")
    await hub.crash_and_restart()
    assert (len(chat.posts()), len(runner.runs)) == (1, 3)


async def test_a_decision_is_stored_before_the_run_hears_it(hub, chat, runner):
    runner.hears_answers = False
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(DEPLOY, "waiting"),))
    await runner.last.ask(DEPLOY)
    await chat.press(chat.last, "Allow")
    await hub.crash_and_restart()
    assert chat.texts()[1:] == [f"A restart interrupted this. {UNDER_WAY}\n\n- … Run `deploy`"]


async def test_two_crashes_wait_for_a_person_who_resets_the_count(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(DEPLOYED,))
    await hub.crash_and_restart()
    await hub.crash_and_restart()
    (paused,) = chat.posts()
    assert (paused.text, paused.buttons, len(runner.runs)) == (TWICE, ["Continue", "Undo"], 2)
    assert await chat.ask("next") == "Done: next"
    await chat.press(paused, "Continue")
    await hub.crash_and_restart()
    await runner.last.finish()
    assert runner.last.spec.interrupted == (DEPLOYED,)
    assert chat.texts() == [TWICE, "Done: next", "Done: slow"]


async def test_orderly_stops_neither_count_as_crashes_nor_cancel_one(hub, chat, runner):
    await hub.start(shutdown_grace_seconds=0)
    await chat.say("slow")
    await hub.restart()
    await hub.crash_and_restart()
    await hub.restart()
    await hub.restart()
    assert (chat.texts(), len(runner.runs)) == ([], 5)
    await hub.crash_and_restart()
    assert chat.texts() == [TWICE]


async def test_an_undo_runs_again_unasked_and_so_finishes(hub, chat, runner):
    runner.slow_jobs = {Job.UNDO}
    await hub.start()
    await chat.say("!undo")
    await hub.restart()
    first, second = (run.spec for run in runner.runs)
    assert (chat.texts(), second.job, second.turn_id) == ([], Job.UNDO, first.turn_id)


async def test_a_turn_that_was_being_stopped_is_not_resumed(hub, chat, runner):
    runner.stops_at_once = False
    await hub.start()
    await chat.say("slow")
    await chat.say("next")
    await chat.say("!stop")
    await hub.crash_and_restart()
    replies = {post.text: post.footer for post in chat.posts()}
    assert (len(chat.posts()), runner.texts()) == (2, ["slow", "next"])
    assert replies == {
        "Stopped.": "Stopped by alice",
        "Done: next": "claude · 0.0 s",
    }


async def test_a_correction_outlives_a_crash(hub, chat, runner):
    runner.stops_at_once = False
    await hub.start()
    for text in ("slow", "next", "!steer the other way"):
        await chat.say(text)
    await hub.crash_and_restart()
    assert chat.texts() == ["Stopped.", "Done: the other way", "Done: next"]


async def test_a_command_that_was_cut_short_is_carried_out(hub, chat, runner):
    runner.slow_jobs = {Job.DIFF}
    await hub.start()
    await chat.say("!diff")
    runner.slow_jobs = set()
    await hub.crash_and_restart()
    assert chat.texts() == ["Done: diff"]


async def test_an_interrupted_turn_that_waits_again_cannot_be_edited_away(hub, chat, runner):
    await hub.start()
    message = await chat.say("slow")
    chat.faults.hang("person")
    await hub.crash_and_restart()
    await chat.edit(message, "changed")
    await chat.delete(message)
    await chat.faults.mend()
    assert runner.texts() == ["slow", "slow"]


async def test_the_cost_of_an_interrupted_run_stays_in_the_ledger(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(charges=cost(0.25))
    await runner.last.show(charges=cost(0.5))
    await hub.crash_and_restart()
    await runner.last.finish(charges=cost(1))
    assert hub.sql("SELECT cost_usd FROM ledger ORDER BY cost_usd") == [(0.5,), (1,)]


async def test_a_new_run_posts_its_own_notices(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(notices=("Of the first run.",))
    await hub.crash_and_restart()
    await runner.last.show(notices=("Of the second run.",))
    assert chat.texts() == ["Of the first run.", "Of the second run."]


async def test_a_run_that_outlives_the_hub_is_followed_and_nothing_repeats(hub, chat, runner):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    await runner.last.show(notices=("First.",), tools=(ToolRecord(DEPLOY),), charges=cost(1))
    await hub.crash_and_restart()
    await hub.crash()
    await runner.last.finish(notices=("First.", "Second."))
    await hub.start()
    assert (chat.texts(), len(runner.runs)) == (["First.", "Second.", "Done: slow"], 1)
    assert hub.sql("SELECT cost_usd FROM ledger") == [(1,)]


async def test_a_lost_host_is_told_and_twice_waits_for_a_person(hub, chat, runner):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    await runner.last.lose(LOST)
    assert (chat.texts(), len(runner.runs)) == ([LOST], 2)
    await runner.last.lose(LOST)
    assert chat.texts()[1:] == [f"{LOST} That has now happened twice, so it waits for `Continue`."]


async def test_a_host_that_is_lost_during_a_call_waits_for_a_person(hub, chat, runner):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(DEPLOY),))
    await runner.last.lose(LOST)
    assert chat.texts() == [f"{LOST} {UNDER_WAY}\n\n- … Run `deploy`"]


async def test_a_run_that_never_reached_a_host_starts_again_without_a_word(hub, chat, runner):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    for _ in range(3):
        await runner.last.lose()
    assert (chat.texts(), len(runner.runs)) == ([], 4)


async def test_a_stop_lets_running_turns_finish_and_starts_no_other(hub, chat, clock, runner):
    await hub.start(shutdown_grace_seconds=8)
    await chat.say("slow")
    await hub.begin_to_stop()
    await chat.say("too late", place=RANDOM)
    await clock.advance(2)
    await runner.last.finish()
    await clock.advance(1)
    await hub.exited()
    assert chat.texts() == ["Done: slow"]
    await hub.start()
    assert chat.texts() == ["Done: slow", "Done: too late"]


async def test_a_stop_waits_no_longer_than_the_grace_period(hub, chat, clock):
    await hub.start(shutdown_grace_seconds=2)
    await chat.say("slow")
    await hub.begin_to_stop()
    await clock.advance(1.9)
    assert hub.running
    await clock.advance(0.2)
    await hub.exited()


async def test_a_stop_waits_for_unsent_replies(hub, chat, clock):
    await hub.start()
    chat.faults.fail("send", ChatError("server error"), times=2)
    await chat.say("hello")
    await hub.stop()
    assert (chat.texts(), clock.monotonic()) == (["Done: hello"], 2)


async def test_a_stop_waits_neither_for_a_card_nor_for_a_run_that_outlives_it(
    hub, chat, clock, runner
):
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(DEPLOY)
    await hub.restart()
    runner.survives_restart = True
    await hub.stop()
    assert (clock.monotonic(), runner.last.cancelled) == (0, False)


async def test_the_work_of_a_platform_that_is_switched_off_waits_for_it(hub, chat, clock, runner):
    other = Chat(clock, "other")
    hub.chats = [chat, other]
    await hub.start(shutdown_grace_seconds=0)
    other.faults.hang("send")
    await other.say("unsent")
    await other.say("slow")
    hub.chats = [chat]
    await hub.restart()
    await other.faults.mend()
    assert await chat.ask("hello") == "Done: hello"
    hub.chats = [chat, other]
    await hub.restart()
    await runner.last.finish()
    assert other.texts() == ["Done: unsent", "Done: slow"]
