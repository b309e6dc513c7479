"""The buttons under a usage limit, an outage or a lost login."""

import pytest

from gateway.model.runner import AgentSession
from tests.hub.harness.chat import ALICE, BOB, GUEST, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE, START
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import ErrorKind, ToolRecord, ToolStatus

WAIT, SWITCH = "Wait for the reset", "Continue on codex"
CHOSEN = "Someone has chosen what to do already."
RAN = ToolRecord(command("make deploy", status=ToolStatus.DONE), "allowed")


@pytest.fixture(autouse=True)
async def two_backends_and_one_slot(hub, runner):
    runner.slots = 1
    await hub.start(allowed_backends="claude,codex")


async def fail(chat, runner, kind=ErrorKind.RATE_LIMIT, resets_in=2 * HOUR, **outcome):
    """Ends the latest run with this error, and returns the reply."""
    resets_at = int(START.timestamp()) + resets_in if resets_in else 0
    outcome = {"resets_at": resets_at, "alternatives": ("codex",), "tools": (RAN,), **outcome}
    await runner.last.finish("No.", is_error=True, error_kind=kind, **outcome)
    return next(post for post in reversed(chat.posts()) if post.text == "No.")


async def limited(chat, runner, **details):
    await chat.say("slow")
    return await fail(chat, runner, **details)


@pytest.mark.parametrize(
    ("kind", "resets_in", "offered"),
    [
        (ErrorKind.RATE_LIMIT, HOUR, [WAIT, SWITCH]),
        (ErrorKind.RATE_LIMIT, 0, ["Try again", "Try again in an hour", SWITCH]),
        (ErrorKind.UNAVAILABLE, 0, ["Try again", SWITCH]),
        (ErrorKind.AUTH, 0, ["Try again", SWITCH]),
        (ErrorKind.FAILED, 0, []),
    ],
)
async def test_each_error_offers_what_can_help(chat, runner, kind, resets_in, offered):
    assert (await limited(chat, runner, kind=kind, resets_in=resets_in)).buttons == offered


async def test_a_wait_of_days_outlives_restarts_and_runs_once(hub, chat, runner, clock):
    reply = await limited(chat, runner, resets_in=3 * DAY)
    assert "by itself" in await chat.press(reply, WAIT)
    assert await chat.press(reply, WAIT, by=BOB) == CHOSEN
    await hub.crash_and_restart()
    await clock.advance(5)
    (status,) = chat.statuses()
    assert "usage limit" in status.text and "18 Jan at 12:01 UTC" in status.text

    await clock.leap(3 * DAY)
    await hub.restart()
    assert len(runner.runs) == 1
    await clock.advance(MINUTE)
    assert (runner.texts(), runner.last.spec.interrupted) == (["slow", "slow"], (RAN,))
    await runner.last.finish()
    await hub.restart()
    await clock.leap(DAY)
    assert (chat.texts(), len(runner.runs)) == (["No.", "Done: slow"], 2)
    assert "is old" in await chat.press(reply, WAIT)


async def test_later_messages_go_past_a_turn_that_waits(chat, runner, clock):
    await chat.press(await limited(chat, runner), WAIT)
    assert await chat.ask("next") == "Done: next"
    assert await chat.ask("elsewhere", place=chat.channels[1]) == "Done: elsewhere"
    await chat.say("slow too")
    await clock.leap(3 * HOUR)
    assert runner.last.spec.text == "slow too"
    await runner.last.finish()
    assert runner.last.spec.text == "slow"


@pytest.mark.parametrize("how", ["command", "button"])
async def test_a_wait_can_be_stopped_and_its_changes_undone(chat, runner, clock, how):
    await chat.press(await limited(chat, runner, changed=("a.py",)), WAIT)
    await clock.advance(5)
    await (chat.say("!stop") if how == "command" else chat.press(chat.statuses()[0], "Stop"))
    await clock.leap(DAY)
    assert (chat.texts(), chat.last.buttons, len(runner.runs)) == (["No.", "Stopped."], ["Undo"], 1)


async def test_an_unknown_reset_can_be_waited_for_from_the_press(chat, runner, clock):
    reply = await limited(chat, runner, resets_in=0)
    await clock.leap(5 * HOUR)
    await chat.press(reply, "Try again in an hour")
    await clock.leap(HOUR - MINUTE)
    assert len(runner.runs) == 1
    await clock.leap(2 * MINUTE)
    assert len(runner.runs) == 2


async def test_a_reset_that_has_passed_is_not_waited_for(chat, runner, clock):
    reply = await limited(chat, runner)
    await clock.leap(2 * DAY)
    assert (await chat.press(reply, WAIT)).startswith("Trying again.")
    assert len(runner.runs) == 2


@pytest.mark.parametrize("waited_first", [False, True])
async def test_another_backend_goes_on_with_the_request(chat, runner, clock, waited_first):
    await chat.say("earlier")
    await chat.say("!model strong")
    reply = await limited(chat, runner)
    assert runner.last.spec.alternatives == ("codex",)
    if waited_first:
        await chat.press(reply, WAIT)
    assert await chat.press(reply, SWITCH, by=BOB) == ""
    spec = runner.last.spec
    assert (spec.backend, spec.tier, spec.author) == ("codex", "default", "alice")
    assert (spec.text, spec.interrupted, spec.history[0].request) == ("slow", (RAN,), "earlier")
    assert chat.last.text.startswith("bob switched this conversation to codex")

    assert "is old" in await chat.press(reply, SWITCH)
    await runner.last.finish()
    await clock.leap(DAY)
    await chat.say("next")
    assert [run.spec.backend for run in runner.runs] == ["claude", "claude", "codex", "codex"]


async def test_the_other_backend_reads_the_thread_too(chat, runner):
    thread = thread_of(await chat.say("the disk is full", by=BOB, mention=False))
    await chat.say("slow", place=thread)
    await chat.press(await fail(chat, runner, session=AgentSession("claude", "s1")), SWITCH)
    assert [quote.text for quote in runner.last.spec.context] == ["the disk is full"]


async def test_an_admin_who_is_no_user_may_not_choose_the_backend(hub, chat, runner):
    await hub.restart(allowed_users=ALICE, admins=BOB)
    reply = await limited(chat, runner)
    assert "not allowed to use" in await chat.press(reply, SWITCH, by=BOB)
    assert "by itself" in await chat.press(reply, WAIT, by=BOB)


async def test_buttons_are_old_after_another_failure_or_a_new_session(chat, runner):
    first = await limited(chat, runner, kind=ErrorKind.UNAVAILABLE)
    await chat.press(first, "Try again")
    second = await fail(chat, runner, kind=ErrorKind.UNAVAILABLE)
    assert "is old" in await chat.press(first, "Try again")
    await chat.say("!new")
    assert "is old" in await chat.press(second, SWITCH)
    assert runner.texts().count("slow") == 2


async def test_a_failed_turn_waits_for_nobody_once_its_requester_has_gone_on(chat, runner):
    await limited(chat, runner)
    await chat.say("meanwhile", by=BOB)
    assert "slow" in await chat.ask("!status all")
    await chat.say("once more")
    assert "slow" not in await chat.ask("!status all")


async def test_rights_settings_and_budgets_hold_at_the_press(hub, chat, runner):
    reply = await limited(chat, runner, charges=cost(2))
    await hub.restart(allowed_users=ALICE, allowed_backends="claude", budget_user_daily_usd=1)
    assert "not allowed to use" in await chat.press(reply, WAIT, by=GUEST)
    assert "no longer allowed" in await chat.press(reply, SWITCH)
    await hub.restart(allowed_backends="claude,codex")
    await chat.press(reply, SWITCH)
    assert chat.last.text.startswith("**Not started.**") and len(runner.runs) == 1
