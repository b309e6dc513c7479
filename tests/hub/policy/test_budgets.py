"""Daily budgets warn once, hold turns back, and can be lifted until midnight."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, GENERAL, GROUP, RANDOM
from tests.hub.harness.clock import DAY, HOUR
from tests.hub.harness.runner import cost
from tests.hub.harness.seams import Job

INSTALL = "The daily budget of this install"
CHANNEL = "This channel's daily budget"
PERSON = "Your daily budget"
ONE_DOLLAR = {
    INSTALL: {"budget_daily_usd": 1},
    CHANNEL: {"channels": {GENERAL: {"budget": 1}}},
    PERSON: {"budget_user_daily_usd": 1},
}


def running_low(title, spent):
    return f"**Running low.** {title} is at ${spent} of $1.00, and resets at 00:00 UTC."


def used_up(title, spent="1.00"):
    return (
        f"**Budget used up.** {title} is at ${spent} of $1.00, and resets at 00:00 UTC. "
        "Until then, new requests need an admin to lift it."
    )


def not_started(title, spent="1.00"):
    return (
        f"**Not started.** {title} is at ${spent} of $1.00, and resets at 00:00 UTC. "
        "An admin can lift it for today."
    )


async def spend(chat, runner, dollars, **details):
    await chat.say("slow", **details)
    await runner.last.finish(charges=cost(dollars))


async def test_a_budget_warns_once_then_refuses_until_an_admin_lifts_it(hub, chat, runner):
    await hub.start(budget_user_daily_usd=1, admins=GROUP)
    for dollars in (0.75, 0.05, 0.25):
        await spend(chat, runner, dollars)
    await chat.say("held back")
    refusal = chat.last
    assert chat.texts() == [
        "Done: slow",
        "Done: slow",
        running_low(PERSON, "0.80"),
        "Done: slow",
        used_up(PERSON, "1.05"),
        not_started(PERSON, "1.05"),
    ]
    assert refusal.buttons == ["Lift for today", "Continue"]
    assert await chat.ask("of bob", by=BOB) == "Done: of bob"
    assert await chat.ask("!lift me") == ("Only an admin can lift a budget. Ask bob.")
    await chat.press(refusal, "Continue")
    assert chat.last.text == not_started(PERSON, "1.05")
    assert await chat.ask(f"!lift <@{ALICE}>", by=BOB) == (
        "Lifted until 00:00 UTC: the daily budget of alice."
    )
    await chat.press(refusal, "Continue")
    assert chat.texts()[10:] == ["Done: held back"]


@pytest.mark.parametrize(
    ("title", "for_bob_here", "for_alice_elsewhere"),
    [(INSTALL, False, False), (CHANNEL, False, True), (PERSON, True, False)],
)
async def test_whom_each_budget_holds_back(
    hub, chat, runner, title, for_bob_here, for_alice_elsewhere
):
    await hub.start(**ONE_DOLLAR[title])
    await spend(chat, runner, 1)
    assert await chat.ask("hello") == not_started(title)
    expected = {True: "Done: hello", False: not_started(title)}
    assert await chat.ask("hello", by=BOB) == expected[for_bob_here]
    assert await chat.ask("hello", place=RANDOM) == expected[for_alice_elsewhere]


async def test_only_work_for_an_agent_is_held_back(hub, chat, runner):
    await hub.start(budget_daily_usd=1)
    await spend(chat, runner, 1)
    for text in ("!compact", "!review", "!skill greet"):
        assert await chat.ask(text) == not_started(INSTALL)
    for text in ("!undo", "!pr", "!diff", "!handoff"):
        await chat.say(text)
    assert [run.spec.job for run in runner.runs[1:]] == [
        Job.UNDO,
        Job.PUBLISH,
        Job.DIFF,
        Job.HANDOFF,
    ]


async def test_a_run_may_spend_what_the_tightest_budget_has_left(hub, chat, runner):
    await hub.start(budget_daily_usd=10, budget_user_daily_usd=8)
    await spend(chat, runner, 5, by=BOB)
    await spend(chat, runner, 1)
    await spend(chat, runner, None, by=BOB)
    await chat.say("hello")
    assert [run.spec.budget_usd for run in runner.runs] == [8, 5, 3, 4]


async def test_what_a_running_turn_has_spent_counts_already_and_once(hub, chat, runner):
    await hub.start(budget_daily_usd=10)
    await chat.say("slow")
    await runner.last.show(charges=cost(1))
    await runner.last.show(charges=cost(3))
    await chat.say("beside it", place=RANDOM)
    await runner.runs[0].finish()
    await chat.say("after it")
    assert [run.spec.budget_usd for run in runner.runs] == [10, 7, 7]


async def test_a_budget_and_its_warning_start_afresh_at_midnight(hub, chat, clock, runner):
    await hub.start(budget_daily_usd=1)
    await spend(chat, runner, 1)
    await clock.leap(12 * HOUR - 1)
    assert await chat.ask("slow") == not_started(INSTALL)
    await clock.advance(1)
    await chat.press(chat.last, "Continue")
    await runner.last.finish(charges=cost(0.9))
    assert chat.texts()[3:] == ["Done: slow", running_low(INSTALL, "0.90")]


@pytest.mark.parametrize(
    ("title", "word", "whose"),
    [
        (INSTALL, "Install", "this install"),
        (CHANNEL, "channel", "this channel"),
        (PERSON, "me", "alice"),
        (PERSON, ALICE, "alice"),
    ],
)
async def test_a_lift_lasts_for_the_day(hub, chat, clock, runner, title, word, whose):
    await hub.start(admins=ALICE, **ONE_DOLLAR[title])
    await spend(chat, runner, 1)
    assert (
        await chat.ask(f"!lift {word}") == f"Lifted until 00:00 UTC: the daily budget of {whose}."
    )
    await hub.restart()
    assert (await chat.ask("hello"), runner.last.spec.budget_usd) == ("Done: hello", None)
    await clock.leap(DAY)
    await spend(chat, runner, 1)
    assert await chat.ask("hello") == not_started(title)


async def test_lifting_one_budget_leaves_the_others(hub, chat, runner):
    await hub.start(admins=BOB, budget_daily_usd=1, budget_user_daily_usd=1)
    await spend(chat, runner, 1)
    await chat.say("hello")
    await chat.press(chat.last, "Lift for today", by=BOB)
    assert chat.texts()[1:] == [
        used_up(INSTALL),
        used_up(PERSON),
        not_started(INSTALL),
        not_started(PERSON),
    ]
    await chat.press(chat.last, "Lift for today", by=BOB)
    assert chat.last.text == "Done: hello"


async def test_lift_takes_a_mention_with_a_numeric_id(hub, chat):
    await hub.start(admins=ALICE)
    assert await chat.ask("!lift <@123456789012345678>") == (
        "Lifted until 00:00 UTC: the daily budget of `123456789012345678`."
    )


async def test_lift_has_to_be_told_which_budget(hub, chat):
    await hub.start(admins=ALICE)
    hint = "Say which: `!lift install`, `!lift channel`, or mention a person."
    assert [await chat.ask(text) for text in ("!lift", "!lift bob")] == [hint, hint]
