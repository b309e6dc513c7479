"""Buttons work from what is stored. Those of cards are in turns/test_approvals.py."""

import pytest

from gateway.hub.policy.rights import not_a_user
from tests.hub.harness.chat import ALICE, BOB, CAROL, GENERAL, RANDOM, thread_of
from tests.hub.harness.clock import DAY
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import cost
from tests.hub.harness.seams import AgentSession, ChatError, ErrorKind, File, Job, RepairTicket

MOVE = "Move to another worker"
MOVED = (
    "Moving away from worker `one`. The recap and the pushed branch come along; the agent's "
    "session, uploads, undo history and anything not pushed stay behind."
)
TOO_OLD = "That request is too old to act on. Send it again."
NOT_YOURS = "That is someone else's request. Only they or an admin can stop it."
FIX = "Fix what the review found."
FINDING = RepairTicket(issue_id="R1", kind="review", message="teh is a typo", file="a.txt", line=1)

also_after_a_crash = pytest.mark.parametrize("crash", [False, True])


async def running_turn(chat, clock):
    """Returns its status message."""
    await chat.say("slow")
    await clock.advance(4)
    return chat.statuses()[-1]


async def paused_turn(chat, runner):
    """Returns the reply that offers `Continue`."""
    await chat.say("slow")
    await runner.last.finish("Out of steps.", is_error=True, error_kind=ErrorKind.MAX_TURNS)
    return chat.last


async def blocked_turn(chat, clock, runner):
    """Returns the status message of a turn whose conversation lives on a worker that is away."""
    runner.survives_restart = True
    runner.outcome = {"host": "one"}
    await chat.say("first")
    await chat.say("slow")
    await runner.last.show(host="one", blocked="Waiting for worker one.")
    await clock.advance(4)
    return chat.statuses()[-1]


async def review(chat, runner, **details):
    """Returns the command's message, and the review that offers `Fix these`."""
    runner.slow_jobs = {Job.REVIEW}
    message = await chat.say("!review", **details)
    await runner.last.finish("One finding.", tickets=(FINDING,))
    return message, chat.last


@also_after_a_crash
async def test_stop_ends_a_running_turn(hub, chat, clock, runner, crash):
    runner.survives_restart = True
    await hub.start()
    status = await running_turn(chat, clock)
    if crash:
        await hub.crash_and_restart()
    assert await chat.press(status, "Stop") == ""
    (reply,) = chat.posts()
    assert (reply.text, reply.footer) == ("Stopped.", "Stopped by alice · claude · 4.0 s")
    assert chat.statuses() == []
    assert await chat.press(status, "Stop") == "That has ended already."


async def test_stop_on_a_waiting_turn_ends_that_turn_alone(hub, chat, clock, runner):
    await hub.start()
    await chat.say("slow")
    waiting = await chat.say("waiting")
    await clock.advance(5)
    await chat.press(chat.statuses()[1], "Stop")
    assert (chat.last.footer, chat.last.reply_to) == ("Stopped by alice", waiting.id)
    await runner.last.finish()
    assert chat.texts() == ["Stopped.", "Done: slow"]


async def test_stop_is_for_the_requester_and_admins(hub, chat, clock, runner):
    await hub.start(allowed_users=f"{ALICE},{BOB}", admins=CAROL)
    status = await running_turn(chat, clock)
    assert await chat.press(status, "Stop", by=BOB) == f"{NOT_YOURS} Ask alice or carol."
    assert not runner.last.cancelled
    assert await chat.press(status, "Stop", by=CAROL) == ""
    assert chat.last.footer == "Stopped by carol · claude · 4.0 s"


@also_after_a_crash
async def test_move_runs_the_turn_again_with_no_host_and_no_session(
    hub, chat, clock, runner, crash
):
    await hub.start()
    status = await blocked_turn(chat, clock, runner)
    if crash:
        await hub.crash_and_restart()
    assert await chat.press(status, MOVE, by=BOB) == f"{NOT_YOURS} Ask alice."
    assert await chat.press(status, MOVE) == ""
    _, before, after = (run.spec for run in runner.runs)
    assert (before.host, len(before.sessions)) == ("one", 1)
    assert (after.host, after.sessions, after.history) == ("", (), before.history)
    await runner.last.finish(host="two", session=AgentSession("claude", "moved"))
    await chat.say("next")
    assert chat.texts() == ["Done: first", MOVED, "Done: slow", "Done: next"]
    assert (runner.last.spec.host, runner.last.session.id) == ("two", "moved")


async def test_a_move_goes_through_if_the_run_is_lost_meanwhile(hub, chat, clock, runner):
    runner.stops_at_once = False
    await hub.start()
    await chat.press(await blocked_turn(chat, clock, runner), MOVE)
    await hub.crash_and_restart()
    await runner.last.lose("Worker one stopped responding.")
    await runner.last.finish()
    assert chat.texts() == ["Done: first", MOVED, "Done: slow"]


async def test_an_answer_that_comes_before_the_move_stands(hub, chat, clock, runner):
    runner.stops_at_once = False
    await hub.start()
    await chat.press(await blocked_turn(chat, clock, runner), MOVE)
    await runner.last.finish()
    assert chat.texts() == ["Done: first", "Done: slow"]


async def test_move_between_two_runs_asks_for_another_press(hub, chat, clock, runner):
    await hub.start()
    status = await blocked_turn(chat, clock, runner)
    runner.slots = 1
    await chat.say("slow, with the only slot", place=RANDOM)
    await runner.runs[1].lose()
    assert (
        await chat.press(status, MOVE) == "It is about to start again. Press it again in a moment."
    )


@also_after_a_crash
async def test_continue_runs_the_turn_again_once(hub, chat, runner, crash):
    await hub.start()
    reply = await paused_turn(chat, runner)
    assert reply.buttons == ["Continue"]
    if crash:
        await hub.crash_and_restart()
    assert await chat.press(reply, "Continue", by=BOB) == "Continuing."
    assert await chat.press(reply, "Continue") == "That was continued already."
    await runner.last.finish()
    assert await chat.press(reply, "Continue") == "That was continued already."
    assert chat.texts() == ["Out of steps.", "Done: slow"]
    first, second = (run.spec for run in runner.runs)
    assert (second.author, second.turn_id, second.interrupted) == ("alice", first.turn_id, ())
    assert [session.id for session in second.sessions] == ["session-1"]
    assert (chat.last.notify, chat.last.reply_to) == (ALICE, reply.reply_to)


async def test_a_continued_turn_goes_ahead_of_the_queue(hub, chat, runner):
    await hub.start()
    reply = await paused_turn(chat, runner)
    await chat.say("slow, the second")
    await chat.say("third")
    await chat.press(reply, "Continue")
    await runner.last.finish()
    await runner.last.finish()
    assert runner.texts() == ["slow", "slow, the second", "slow", "third"]


@also_after_a_crash
async def test_lift_is_for_admins_and_runs_the_turn(hub, chat, runner, crash):
    runner.outcome = {"charges": cost(1)}
    await hub.start(budget_daily_usd=1, admins=BOB)
    await chat.say("one")
    await chat.say("two")
    refusal = chat.last
    if crash:
        await hub.crash_and_restart()
    only_admins = "Only an admin can lift a budget. Ask bob."
    assert await chat.press(refusal, "Lift for today") == only_admins
    assert runner.texts() == ["one"]
    for _ in range(2):
        assert await chat.press(refusal, "Lift for today", by=BOB) == "Lifted until 00:00 UTC."
    await chat.say("three")
    assert runner.texts() == ["one", "two", "three"]


@also_after_a_crash
async def test_take_it_back_ends_a_handoff(hub, chat, crash):
    await hub.start()
    message = await chat.say("!handoff")
    handoff = chat.last
    await chat.say("waiting")
    if crash:
        await hub.crash_and_restart()
    assert chat.texts() == ["Done: handoff"]
    assert await chat.press(handoff, "Take it back", by=BOB) == ""
    assert await chat.press(handoff, "Take it back") == ""
    assert chat.texts()[1:] == [
        "Taken back by bob. If the agent is still open in the terminal, close it there.",
        "Done: waiting",
        "Nobody has this conversation in a terminal.",
    ]
    assert chat.posts()[1].reply_to == message.id


@also_after_a_crash
async def test_fix_these_happens_once(hub, chat, runner, crash):
    await hub.start()
    _, findings = await review(chat, runner)
    assert findings.buttons == ["Fix these"]
    if crash:
        await hub.crash_and_restart()
    assert await chat.press(findings, "Fix these") == "On it. The answer will appear here."
    await hub.restart()
    assert await chat.press(findings, "Fix these", by=BOB) == "Someone has asked for that already."
    assert chat.texts() == ["One finding.", f"Done: {FIX}"]
    assert chat.last.buttons == []


async def test_the_presser_is_the_requester_of_the_fix(hub, chat, runner):
    runner.outcome = {"charges": cost(0.5)}
    await hub.start()
    message, findings = await review(chat, runner)
    await chat.press(findings, "Fix these", by=BOB)
    assert (chat.last.place, chat.last.reply_to, chat.last.notify) == (GENERAL, message.id, BOB)
    assert runner.last.spec.author == "bob"
    assert hub.sql("SELECT author, cost_usd FROM ledger") == [(BOB, 0.5)]


async def test_the_fix_carries_the_findings_and_nothing_else_of_the_command(hub, chat, runner):
    await hub.start()
    await chat.say("write it")
    _, findings = await review(chat, runner, files=[File("a.txt", b"a")], quoted="bob: look")
    await chat.press(findings, "Fix these")
    spec = runner.last.spec
    assert (spec.job, spec.text, spec.tickets) == (Job.PROMPT, FIX, (FINDING,))
    assert (spec.files, spec.context, runner.last.session.id) == ((), (), "session-1")
    await chat.say("next")
    assert runner.last.spec.tickets == ()


async def test_the_agent_reads_the_findings(hub, chat, runner, agent):
    hub.agent = None  # a real review needs a repository with changes
    await hub.start()
    _, findings = await review(chat, runner)
    hub.agent = agent
    await hub.restart()
    await chat.press(findings, "Fix these", by=BOB)
    assert agent.prompt == (
        "Fix these specific issues only:\n"
        "- [R1] (review) a.txt:1: teh is a typo\n"
        "Do not refactor, and do not add new features.\n\n"
        f"bob: {FIX}"
    )


async def test_the_fix_stays_in_the_thread_that_the_review_opened(hub, chat, runner):
    await hub.start(session_scope="thread")
    message, findings = await review(chat, runner)
    await chat.press(findings, "Fix these")
    assert chat.texts(thread_of(message)) == ["One finding.", f"Done: {FIX}"]
    assert runner.runs[0].spec.conversation == runner.last.spec.conversation


async def test_a_waiting_fix_keeps_its_place_whatever_becomes_of_the_command(hub, chat, runner):
    await hub.start()
    message, findings = await review(chat, runner)
    await chat.say("slow")
    await chat.say("before")
    await chat.press(findings, "Fix these")
    await chat.say("after")
    await chat.edit(message, "something else")
    await chat.delete(message)
    await hub.crash_and_restart()
    await runner.last.finish()
    assert runner.texts()[-3:] == ["before", FIX, "after"]
    assert runner.runs[-2].spec.tickets == (FINDING,)


async def test_the_fix_of_an_old_review_is_not_stale(hub, chat, clock, runner):
    await hub.start()
    _, findings = await review(chat, runner)
    await clock.leap(2 * DAY)
    await chat.press(findings, "Fix these")
    assert chat.texts() == ["One finding.", f"Done: {FIX}"]


async def test_a_press_by_someone_who_may_not_use_the_bot_does_nothing(hub, chat, runner):
    await hub.start(allowed_users=ALICE)
    reply = await paused_turn(chat, runner)
    refusal = not_a_user(BOB)
    assert await chat.press(reply, "Continue", by=BOB) == refusal
    assert len(runner.runs) == 1


async def test_a_press_from_another_channel_does_nothing(hub, chat, runner):
    await hub.start()
    assert await chat.press(await paused_turn(chat, runner), "Continue", place=RANDOM) == TOO_OLD


async def test_a_button_of_a_pruned_turn_does_nothing(hub, chat, clock, runner):
    await hub.start(retention_days=2)
    reply = await paused_turn(chat, runner)
    await clock.leap(3 * DAY)
    assert await chat.press(reply, "Continue") == TOO_OLD


async def test_a_button_from_another_database_does_nothing(hub, chat, runner, tmp_path):
    await hub.start()
    old = await paused_turn(chat, runner)
    await hub.restart(data_dir=tmp_path / "fresh")
    await paused_turn(chat, runner)
    assert await chat.press(old, "Continue") == TOO_OLD


async def test_a_press_does_not_wait_long_for_a_look_up_that_fails(hub, chat, runner):
    await hub.start()
    reply = await paused_turn(chat, runner)
    chat.faults.fail("person", ChatError("server error"), times=ALWAYS)
    unchecked = "Could not check who you are just now. Press it again."
    assert await chat.press(reply, "Continue") == unchecked
    await chat.faults.mend()
    chat.faults.fail("person", ChatError("server error"))
    assert await chat.press(reply, "Continue") == "Continuing."


async def test_what_is_said_between_a_review_and_its_fix_reaches_the_next_request(
    hub, chat, runner
):
    await hub.start()
    thread = thread_of(await chat.say("a topic", by=BOB, mention=False))
    _, findings = await review(chat, runner, place=thread)
    await chat.say("the typo is on purpose", by=BOB, place=thread, mention=False)
    await chat.press(findings, "Fix these")
    await chat.say("anything else?", place=thread)
    assert [quote.text for quote in runner.last.spec.context] == ["the typo is on purpose"]


async def test_an_admin_who_may_not_use_the_bot_does_not_use_up_the_fix(hub, chat, runner):
    await hub.start(allowed_users=ALICE, admins=BOB)
    _, findings = await review(chat, runner)
    assert await chat.press(findings, "Fix these", by=BOB) == (not_a_user(BOB))
    assert await chat.press(findings, "Fix these") == "On it. The answer will appear here."


async def test_someone_whose_own_budget_is_spent_does_not_use_up_the_fix(hub, chat, runner):
    await hub.start(budget_user_daily_usd=1)
    await chat.say("slow", by=BOB)
    await runner.last.finish(charges=cost(1))
    _, findings = await review(chat, runner)
    assert "Your daily budget is at $1.00" in await chat.press(findings, "Fix these", by=BOB)
    assert await chat.press(findings, "Fix these") == "On it. The answer will appear here."
