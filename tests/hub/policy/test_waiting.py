"""Only a working agent holds a slot, and the agents that wait are bounded too."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, thread_of
from tests.hub.harness.clock import HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import (
    ChatError,
    File,
    PermissionOption,
    Question,
    ToolRecord,
    ToolStatus,
)


@pytest.fixture(autouse=True)
async def one_slot_and_a_thread_for_each_message(hub, runner):
    runner.slots = 1
    await hub.start(session_scope="thread", allowed_backends="claude,codex")


def alive(runner):
    return [run for run in runner.runs if not run.end]


async def open_card(chat, runner, name):
    """Returns the turn's thread and its card."""
    message = await chat.say(f"slow {name}")
    tool_call = command(f"touch {name}")
    await runner.last.show(tools=(ToolRecord(tool_call, "waiting"),))
    await runner.last.ask(tool_call)
    return thread_of(message), chat.last


async def parked(chat, runner):
    """The thread and the card of a turn whose agent was ended to make room for a second."""
    first = await open_card(chat, runner, "first")
    await open_card(chat, runner, "second")
    assert runner.runs[0].cancelled
    return first


async def test_fifty_cards_keep_few_agents_and_once_allowed_work_within_the_limit(chat, runner):
    runner.slots = 8
    cards = [(await open_card(chat, runner, f"n{number}"))[1] for number in range(50)]
    assert len(alive(runner)) == 8
    assert all("Allow" in card.buttons for card in cards)

    for card in cards:
        await chat.press(card, "Allow")
    while alive(runner):
        assert len(alive(runner)) <= 16
        working = [run for run in alive(runner) if not run.progress.requests]
        assert len(working) <= 8
        run = working[0]
        if not run.decisions:  # it was resumed, and asks for the same
            await run.ask(run.spec.interrupted[0].call)
        assert [decision.allowed for decision in run.decisions] == [True]
        await run.finish()
    assert sorted(text for text in chat.texts() if text.startswith("Done")) == sorted(
        f"Done: slow n{number}" for number in range(50)
    )
    assert len(chat.texts()) == 100  # no second card, and no word of the parking


async def test_no_agent_starts_until_the_one_that_makes_room_has_ended(chat, runner):
    runner.stops_at_once = False
    await parked(chat, runner)
    await chat.say("third")
    assert len(runner.runs) == 2
    await runner.runs[0].finish("Stopped.", stopped=True)
    assert chat.last.text == "Done: third"


async def test_a_parked_turn_keeps_its_card_its_cost_and_its_waiting_tool_call(hub, chat, runner):
    runner.stops_at_once = False
    _, card = await parked(chat, runner)
    run = runner.runs[0]
    withdrawn = ToolRecord(command("touch first", status=ToolStatus.FAILED), "denied", "withdrawn")
    await run.show(requests=(), tools=(withdrawn,))
    await run.finish("Stopped.", stopped=True, charges=cost(0.5))
    await chat.press(card, "Allow")
    assert [record.verdict for record in runner.last.spec.interrupted] == ["waiting"]
    assert runner.last.spec.sessions[0].id == run.session.id
    assert hub.sql("SELECT sum(cost_usd) FROM ledger") == [(0.5,)]


async def test_an_answer_given_while_the_agent_is_being_ended_is_kept(chat, runner):
    runner.stops_at_once = False
    _, card = await parked(chat, runner)
    await chat.press(card, "Allow")
    await runner.runs[0].finish("Stopped.", stopped=True)
    assert not runner.runs[0].decisions
    await runner.last.ask(command("touch first"))
    assert runner.last.decisions[0].allowed


async def test_what_the_contract_reverted_at_parking_is_told(chat, runner):
    runner.stops_at_once = False
    thread, _ = await parked(chat, runner)
    await runner.runs[0].finish("Reverted: a.lock", stopped=True, is_error=True)
    assert "Reverted: a.lock" in chat.texts(thread)[-1]


async def test_a_parked_turn_sleeps_through_restarts(hub, chat, runner):
    _, card = await parked(chat, runner)
    for _ in range(3):
        await hub.crash_and_restart()
    assert runner.texts().count("slow first") == 1
    for run in alive(runner):
        await run.finish()
    await chat.press(card, "Allow")
    assert runner.texts().count("slow first") == 2


async def test_a_turn_is_parked_though_the_hub_dies_while_its_worker_ends_it(hub, chat, runner):
    runner.survives_restart = True
    runner.stops_at_once = False
    thread, card = await parked(chat, runner)
    first, second = runner.runs
    await hub.crash()
    first.conclude("Stopped.", stopped=True)
    await hub.start()
    await second.finish()
    assert "Stopped." not in chat.texts(thread)
    await chat.press(card, "Allow")
    await runner.last.ask(command("touch first"))
    assert runner.last.decisions[0].option is PermissionOption.ALLOW


async def test_a_parked_turns_card_expires(chat, clock, runner):
    _, card = await parked(chat, runner)
    await runner.last.finish()
    await clock.leap(4 * HOUR)
    assert "nobody answered" in card.footer
    await runner.last.ask(command("touch first"))
    assert runner.last.decisions[0].option is PermissionOption.DENY


async def test_a_new_session_says_what_becomes_of_a_parked_turn(chat, runner):
    thread, _ = await parked(chat, runner)
    assert "waits for an answer" in await chat.ask("!new", place=thread)


async def test_runs_that_wait_for_a_directory_count_towards_a_persons_limit(hub, chat, runner):
    await hub.restart(max_queued_per_user=2, max_concurrent_turns=1)
    for number in range(10):
        await chat.say(f"slow {number}")
        await runner.last.show(blocked="Waiting for another turn in this directory.")
    assert len(runner.runs) == 4
    assert "MAX_QUEUED_PER_USER" in chat.last.text


async def test_a_parked_turn_stays_ahead_of_its_conversation(chat, runner):
    thread, card = await parked(chat, runner)
    await chat.say("!undo", place=thread)
    assert len(runner.runs) == 2
    await chat.press(card, "Allow")
    assert runner.last.spec.text == "slow first"


@pytest.mark.parametrize("how", ["command", "button"])
async def test_a_parked_turn_can_be_stopped(chat, clock, runner, how):
    thread, card = await parked(chat, runner)
    await chat.say("next", place=thread)
    if how == "command":
        await chat.say("!stop", place=thread)
    else:
        await clock.advance(10)
        status = next(status for status in chat.statuses() if status.place == thread)
        assert "Waiting for an answer" in status.text
        await chat.press(status, "Stop")
    assert "Withdrawn" in card.footer
    assert "Done: next" in chat.texts(thread)


async def test_a_parked_question_is_answered_in_words_and_the_next_run_is_told(chat, runner):
    thread = thread_of(await chat.say("slow"))
    await runner.last.ask(Question("Which colour?"))
    card = chat.last
    await open_card(chat, runner, "second")
    await chat.say("blue", place=thread)
    (answer,) = runner.last.spec.answers
    assert (answer.question.text, answer.decision.text) == ("Which colour?", "blue")
    await runner.last.finish()
    assert "answered: blue" in card.footer


async def test_an_allowed_tool_call_that_waits_for_a_slot_survives_a_crash(hub, chat, runner):
    _, card = await open_card(chat, runner, "first")
    await chat.say("slow borrower")
    await chat.press(card, "Allow")
    runner.slots = 2
    await hub.crash_and_restart()
    (resumed,) = [run for run in runner.runs[2:] if run.spec.text == "slow first"]
    await resumed.ask(command("touch first"))
    assert resumed.decisions[0].allowed


async def test_a_run_with_one_card_open_and_another_tool_call_running_keeps_its_slot(chat, runner):
    await chat.say("slow")
    run = runner.last
    await run.show(tools=(ToolRecord(command("make"), "allowed"),))
    await run.ask(command("touch a"))
    await chat.say("next")
    assert len(runner.runs) == 1
    await run.show(tools=(ToolRecord(command("make", status=ToolStatus.DONE), "allowed"),))
    assert chat.last.text == "Done: next"


async def test_a_run_that_sits_out_its_model_lends_its_slot_only_to_other_backends(chat, runner):
    other = thread_of(await chat.say("!backend codex"))
    await chat.say("slow")
    limited = runner.last
    await limited.show(is_retrying=True)
    await chat.say("same backend")
    await chat.say("slow on codex", place=other)
    assert runner.texts() == ["slow", "slow on codex"]

    await limited.show(is_retrying=False, slot_request="slot-1")
    assert limited.progress.slot_request
    await runner.last.finish()
    assert not limited.progress.slot_request
    assert len(runner.runs) == 2
    await limited.finish()
    assert chat.last.text == "Done: same backend"


@pytest.mark.parametrize("method", ["person", "readable", "download"])
async def test_a_turn_that_waits_for_its_platform_lends_its_slot(chat, clock, runner, method):
    chat.faults.hang(method, times=2 if method == "person" else 1)  # greeting looks up, too
    await chat.say("slow stuck", files=[File("a.txt", b"a")])
    await chat.say("slow healthy", by=BOB)
    await clock.advance(1)
    assert runner.texts() == ["slow healthy"]
    await chat.faults.mend()
    assert runner.texts() == ["slow healthy"]
    await runner.last.finish()
    assert runner.texts() == ["slow healthy", "slow stuck"]


async def test_a_turn_that_is_stopped_while_it_waits_for_its_platform_frees_its_queue(chat, runner):
    chat.faults.hang("person", times=2)
    thread = thread_of(await chat.say("stuck"))
    await chat.say("!stop", place=thread)
    assert await chat.ask("next", place=thread) == "Done: next"


async def test_someone_who_cannot_be_looked_up_does_not_hold_up_the_others(chat, clock):
    thread = thread_of(await chat.say("hello"))
    chat.broken_profiles.add(BOB)
    await chat.say("from bob", by=BOB, place=thread)
    await chat.say("from alice", by=ALICE, place=thread)
    await clock.advance(2 * MINUTE)
    paused, answer = chat.posts(thread)[-2:]
    assert answer.text == "Done: from alice"
    chat.broken_profiles.clear()
    await chat.press(paused, "Continue")
    assert chat.last.text == "Done: from bob"


async def test_a_general_outage_of_look_ups_pauses_nobody(chat, clock):
    thread = thread_of(await chat.say("hello"))
    chat.faults.fail("person", ChatError("503"), times=ALWAYS)
    await chat.say("from bob", by=BOB, place=thread)
    await chat.say("from alice", by=ALICE, place=thread)
    await clock.advance(10 * MINUTE)
    await chat.faults.mend()
    await clock.advance(MINUTE)
    assert chat.texts(thread)[1:] == ["Done: from bob", "Done: from alice"]
