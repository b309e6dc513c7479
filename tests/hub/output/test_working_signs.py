"""The platform's own sign that the bot is at work."""

import pytest

from tests.hub.harness.chat import GENERAL, RANDOM
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, Refused, RetryLater

ON, OFF = (GENERAL, True), (GENERAL, False)


@pytest.fixture(autouse=True)
def ten_second_sign(chat):
    chat.working_sign_seconds = 10


async def test_the_sign_shows_soon_is_renewed_in_time_and_is_cleared(hub, chat, clock, runner):
    await hub.start()
    await chat.say("slow")
    await chat.say("!status")
    await clock.advance(20)
    await runner.last.finish()
    await clock.advance(20)
    assert chat.working_signs == [ON, ON, ON, OFF]
    assert chat.faults.times_of("show_working") == pytest.approx([0.3, 7.8, 15.3, 20])


async def test_a_quick_answer_costs_no_request_for_a_sign(hub, chat, clock):
    await hub.start()
    assert await chat.ask("hello") == "Done: hello"
    await clock.advance(20)
    assert chat.faults.times_of("show_working") == []


async def test_there_is_no_sign_while_a_turn_waits_for_a_person_or_a_slot(hub, chat, clock, runner):
    runner.slots = 1
    await hub.start()
    await chat.say("slow")
    asking = runner.last
    waiting = await chat.say("never", place=RANDOM)
    await clock.advance(1)
    await chat.delete(waiting)
    await asking.ask(command("make"))
    await clock.advance(30)
    assert chat.working_signs == [ON, OFF]
    await chat.press(chat.last, "Allow")
    await clock.advance(1)
    assert chat.working_signs == [ON, OFF, ON]


async def test_a_platform_without_a_sign_is_not_asked(hub, chat, clock):
    chat.working_sign_seconds = 0
    await hub.start()
    await chat.say("slow")
    await clock.advance(1)
    assert chat.faults.times_of("show_working") == []


@pytest.mark.parametrize("error", [None, ChatError("server error"), ZeroDivisionError()])
async def test_a_sign_that_hangs_or_fails_delays_nothing(hub, chat, clock, runner, error):
    chat.faults.fail("show_working", error, times=ALWAYS)
    await hub.start()
    await chat.say("slow")
    await clock.advance(1)
    assert chat.faults.times_of("show_working") == [0.3]
    await runner.last.finish("All done.")
    assert chat.last.text.startswith("All done.")


async def test_a_rate_limit_holds_for_every_place(hub, chat, clock):
    chat.faults.fail("show_working", RetryLater(30))
    await hub.start()
    await chat.say("slow")
    await chat.say("slow", place=RANDOM)
    await clock.advance(31)
    assert chat.faults.times_of("show_working") == pytest.approx([0.3, 30.3, 30.3])


async def test_a_refused_sign_is_not_tried_again_for_that_turn(hub, chat, clock, runner):
    chat.faults.fail("show_working", Refused("missing scope"))
    await hub.start()
    await chat.say("slow")
    await clock.advance(60)
    await runner.last.finish()
    assert chat.faults.times_of("show_working") == [0.3]
    await chat.say("slow")
    await clock.advance(1)
    assert chat.working_signs == [ON]
