"""Those who can answer a card are reminded of it once, half-way to its expiry."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL
from tests.hub.harness.clock import HOUR
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, Place, Question

TOUCH = command("touch a")


def reminders(chat):
    posts = [post for post in chat.posts() if post.text.startswith("**Still waiting")]
    return [(post.place, post.notify, post.also_notify) for post in posts]


@pytest.mark.parametrize(
    ("subject", "approvers", "place", "expected"),
    [
        (TOUCH, BOB, GENERAL, (GENERAL, "", (BOB,))),
        (TOUCH, BOB, DM, (Place("chat", "DBOB1"), BOB, ())),
        (TOUCH, f"{ALICE},{BOB}", GENERAL, (GENERAL, ALICE, ())),
        (Question("Which?"), BOB, GENERAL, (GENERAL, ALICE, ())),
    ],
)
async def test_whoever_was_told_is_reminded_once_through_restarts(
    hub, chat, clock, runner, subject, approvers, place, expected
):
    await hub.start(approvers=approvers)
    await chat.say("slow", place=place)
    await runner.last.ask(subject)
    await clock.leap(2 * HOUR - 60)
    await hub.restart()
    await runner.last.ask(subject)
    assert reminders(chat) == []
    await clock.advance(61)
    first_line, *_, heading = chat.last.text.splitlines()
    assert first_line == "**Still waiting:** a card above, for alice's request. It expires in 2 h."
    assert heading == f"- {chat.texts()[0].splitlines()[0]}"
    await hub.crash_and_restart()
    await runner.last.ask(subject)
    await clock.leap(HOUR)
    assert reminders(chat) == [expected]


async def test_one_reminder_stands_for_all_of_a_turns_cards(hub, chat, clock, runner):
    await hub.start(approvers=BOB, approval_timeout_seconds=600)
    await chat.say("slow")
    for number in range(3):
        await runner.last.ask(command(f"touch {number}"))
        await clock.advance(10)
    await clock.advance(400)
    assert reminders(chat) == [(GENERAL, "", (BOB,))]
    assert "3 cards above" in chat.last.text
    assert "The first expires in 5 min." in chat.last.text


async def test_a_parked_turns_card_is_reminded_of(hub, chat, clock, runner):
    runner.slots = 1
    await hub.start(approvers=BOB, session_scope="thread", max_queued_per_user=50)
    while not hub.sql("SELECT 1 FROM turns WHERE state = 'waiting' AND run_id != ''"):
        await chat.say("slow")
        await runner.last.ask(TOUCH)
    await hub.restart()
    parked = chat.posts()[0].place
    await clock.leap(3 * HOUR)
    assert reminders(chat).count((parked, "", (BOB,))) == 1


@pytest.mark.parametrize("answered_after", [HOUR, 2 * HOUR + 1])
async def test_no_reminder_comes_after_an_answer(hub, chat, clock, runner, answered_after):
    await hub.start(approvers=BOB)
    await chat.say("slow")
    await runner.last.ask(TOUCH)
    card = chat.last
    chat.faults.fail("send", ChatError("down"), times=ALWAYS)
    await clock.leap(answered_after)
    await chat.press(card, "Allow", by=BOB)
    await chat.faults.mend()
    await clock.leap(3 * HOUR)
    await clock.advance(120)
    assert reminders(chat) == []
