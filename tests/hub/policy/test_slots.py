"""The turns that may run at once are shared fairly between people."""

import pytest

from tests.hub.harness.chat import BOB, CAROL
from tests.hub.harness.runner import command


@pytest.fixture(autouse=True)
async def one_slot_and_a_thread_for_each_message(hub, runner):
    runner.slots = 1
    await hub.start(session_scope="thread")


async def test_no_more_turns_run_than_there_are_slots(chat, runner):
    runner.slots = 2
    for number in range(4):
        await chat.say(f"slow {number}")
    assert runner.texts() == ["slow 0", "slow 1"]
    await runner.last.finish()
    assert runner.texts() == ["slow 0", "slow 1", "slow 2"]


async def test_people_take_turns_however_much_one_has_queued(chat, runner):
    await chat.say("slow")
    for text in ("alice 1", "alice 2", "alice 3"):
        await chat.say(text)
    for text in ("bob 1", "bob 2"):
        await chat.say(text, by=BOB)
    await chat.say("carol 1", by=CAROL)
    await runner.last.finish()
    assert runner.texts()[1:] == ["bob 1", "carol 1", "alice 1", "bob 2", "alice 2", "alice 3"]


async def test_a_free_slot_goes_to_whoever_uses_fewest(chat, runner):
    runner.slots = 2
    await chat.say("slow alice 1")
    await chat.say("slow bob 1", by=BOB)
    await chat.say("slow alice 2")
    await chat.say("slow bob 2", by=BOB)
    await runner.last.finish()
    assert runner.texts() == ["slow alice 1", "slow bob 1", "slow bob 2"]


async def test_a_turn_that_waits_for_a_person_lends_its_slot_and_queues_first_for_it(chat, runner):
    await chat.say("slow and asking")
    asking = runner.last
    await chat.say("slow borrower")
    await asking.ask(command("touch a"))
    assert runner.texts() == ["slow and asking", "slow borrower"]
    await chat.press(chat.last, "Allow")
    await chat.say("third", by=BOB)
    assert not asking.decisions
    await runner.last.finish()
    assert len(asking.decisions) == 1
    assert len(runner.runs) == 2
    await asking.finish()
    assert runner.texts()[2:] == ["third"]


async def test_an_allowed_turn_shows_that_it_queues(chat, clock, runner):
    await chat.say("slow and asking")
    asking = runner.last
    await asking.ask(command("touch a"))
    card = chat.last
    await chat.say("slow borrower")
    await chat.press(card, "Allow")
    await clock.advance(10)
    (status,) = [status for status in chat.statuses() if status.place == card.place]
    assert status.text == "**Waiting:** number 1 in the queue."


async def test_a_blocked_turn_lends_its_slot(chat, runner):
    await chat.say("slow")
    await runner.last.show(blocked="Waiting for a worker.")
    assert await chat.ask("hello") == "Done: hello"


async def test_a_new_workers_slots_are_used_within_a_second(hub, chat, clock, runner):
    await hub.restart(temporal_address="localhost:7233")
    await chat.say("slow")
    await chat.say("waiting")
    runner.slots = 2
    await clock.advance(1)
    assert chat.texts() == ["Done: waiting"]


async def test_a_command_that_acts_at_once_needs_no_slot(chat):
    await chat.say("slow")
    assert await chat.ask("!skills") == "Done: skills"


async def test_a_turn_that_fails_or_is_rejected_gives_its_slot_back(chat, runner):
    await chat.say("slow")
    await chat.say("!review nobody")
    await chat.say("last")
    await runner.last.fail(KeyError("a bug"))
    assert runner.texts() == ["slow", "last"]


async def test_runs_that_outlived_the_hub_are_all_followed_and_use_up_the_slots(hub, chat, runner):
    runner.survives_restart, runner.slots = True, 2
    for text in ("slow 1", "slow 2", "waiting"):
        await chat.say(text)
    runner.slots = 1
    await hub.crash_and_restart()
    await runner.runs[1].finish()
    assert chat.texts() == ["Done: slow 2"]
    await runner.runs[0].finish()
    assert sorted(chat.texts()) == ["Done: slow 1", "Done: slow 2", "Done: waiting"]
