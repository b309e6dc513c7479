"""`!stop` waits behind nothing, and the other instant commands keep their order."""

import pytest

from tests.hub.harness.chat import BOB
from tests.hub.harness.seams import Job


@pytest.fixture(autouse=True)
async def started(hub):
    await hub.start()


@pytest.mark.parametrize("interruption", ["!stop", "!steer the other way"])
async def test_an_interruption_overtakes_a_slow_command(chat, runner, interruption):
    runner.slow_jobs = {Job.DIFF}
    await chat.say("slow")
    turn = runner.last
    await chat.say("!diff")
    diff = runner.last
    await chat.say(interruption)
    assert turn.cancelled and not diff.cancelled
    await diff.finish()
    assert "Done: diff" in chat.texts()


async def test_a_stop_overtakes_a_command_whose_author_cannot_be_looked_up(chat, runner):
    await chat.say("slow")
    chat.faults.hang("person", times=1)
    await chat.say("!status", by=BOB)
    await chat.say("!stop")
    assert runner.last.cancelled


async def test_a_command_after_a_stop_sees_the_turn_ended(chat, runner):
    runner.stops_at_once = False
    await chat.say("slow")
    await chat.say("!stop")
    await chat.say("!status")
    assert chat.texts() == []
    await runner.last.finish("Stopped.", stopped=True)
    assert "nothing running" in chat.last.text
