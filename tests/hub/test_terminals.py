"""A terminal has a hub of its own, on the database that the daemon and other terminals use."""

import pytest

from tests.hub.harness.chat import GUEST, Chat
from tests.hub.harness.console import Console
from tests.hub.harness.hub import Hub
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ErrorKind, PullState

ENDED_LONG_AGO = -1000


@pytest.fixture
async def open_terminal(tmp_path, clock, runner, hub):
    """Returns the terminal's hub and its chat."""
    runner.survives_restart = True  # the hubs share it, so none may clear it away
    hubs = []

    async def open_one(drift=0, **variables):
        chat = Chat(clock, "terminal", first_id=100 * len(hubs))
        hubs.append(terminal := Hub(tmp_path, clock, chat, runner))
        terminal.console = Console(drift)
        await terminal.start(**variables)
        return terminal, chat

    yield open_one
    for terminal in hubs:
        await terminal.close()


async def test_the_daemon_counts_its_pull_request_in_silence(open_terminal, hub, chat, runner):
    pull = hub.forge.add(12)
    runner.outcome = {"published": pull.push("ours")}
    terminal, terminal_chat = await open_terminal()
    await terminal_chat.say("!pr")
    pull.change(state=PullState.MERGED)
    await hub.start()
    assert hub.sql("SELECT state FROM pull_requests") == [("merged",)]
    assert (chat.posts(), terminal.forge.asked) == ([], [])


async def test_it_offers_no_wait_that_nobody_would_see(open_terminal, runner):
    _, chat = await open_terminal()
    await chat.say("slow")
    await runner.last.finish(is_error=True, error_kind=ErrorKind.RATE_LIMIT, resets_at=2**31)
    assert chat.last.buttons == ["Try again"]


async def test_its_user_has_every_right(open_terminal, runner):
    _, chat = await open_terminal(allowed_users="", allowed_channels="CELSE", self_approval=False)
    await chat.say("slow", by=GUEST)
    await runner.last.ask(command("touch a"))
    assert await chat.press(chat.last, "Allow", by=GUEST) == ""
    assert await chat.ask("!lift install", by=GUEST) == (
        "Lifted until 00:00 UTC: the daily budget of this install."
    )


async def test_it_follows_its_turns_with_no_status_message_and_no_history(
    open_terminal, clock, runner
):
    terminal, chat = await open_terminal()
    request = await chat.say("slow")
    await runner.last.show(step="Thinking")
    await clock.advance(20)
    assert (terminal.console.steps[-1], chat.posted) == ("Thinking", {})
    await runner.last.finish()
    mistyped = await chat.say("!stauts")
    assert terminal.console.results == [
        (request.id, "answered", "Done: slow"),
        (mistyped.id, "error", None),
    ]
    assert chat.faults.times_of("history") == []


async def test_long_answers_and_notices_are_not_made_into_files(open_terminal, runner):
    _, chat = await open_terminal()
    await chat.say("slow")
    await runner.last.finish("a" * 13_000, notices=("n" * 13_000,))
    assert "".join(chat.texts()) == "n" * 13_000 + "a" * 13_000


async def test_a_message_after_a_handoff_is_refused_and_does_not_wait(open_terminal, runner):
    _, chat = await open_terminal()
    await chat.say("!handoff")
    assert await chat.ask("hello") == (
        "The session was handed off to a terminal. `!resume` takes it back."
    )
    await chat.say("!resume")
    assert len(runner.runs) == 1


async def test_closing_it_ends_its_run_and_abandons_its_queue(open_terminal, runner):
    terminal, chat = await open_terminal()
    await chat.say("slow")
    await chat.say("waiting")
    await terminal.stop()
    assert runner.last.cancelled
    assert terminal.sql("SELECT result FROM turns") == [("abandoned",), ("abandoned",)]


async def test_two_terminals_take_turns_in_one_conversation(open_terminal, clock, runner):
    _, first = await open_terminal()
    _, second = await open_terminal(drift=1)
    await first.say("slow")
    await second.say("hello")
    await clock.advance(1)
    assert runner.texts() == ["slow"]
    await runner.last.finish()
    await clock.advance(1)
    assert (first.texts(), second.texts()) == (["Done: slow"], ["Done: hello"])
    assert runner.last.session.id == "session-1"


async def test_the_turn_of_a_killed_terminal_holds_up_no_other(open_terminal):
    _, chat = await open_terminal()
    killed, its_chat = await open_terminal(drift=ENDED_LONG_AGO)
    await its_chat.say("slow")
    await killed.crash()
    assert await chat.ask("hello") == "Done: hello"


@pytest.mark.parametrize(("drift", "state"), [(0, "running"), (ENDED_LONG_AGO, "done")])
async def test_the_daemon_clears_away_the_turns_of_dead_terminals_alone(
    open_terminal, hub, runner, drift, state
):
    terminal, chat = await open_terminal(drift)
    await chat.say("slow")
    await terminal.crash()
    await hub.start()
    assert (hub.sql("SELECT state FROM turns"), len(runner.runs)) == ([(state,)], 1)


async def test_a_denial_is_for_the_card_that_the_terminal_asks_about(open_terminal, runner):
    _, chat = await open_terminal()
    await chat.say("slow")
    await runner.last.ask(command("touch a"))
    await runner.last.ask(command("touch b"))
    first, second = chat.posts()
    await chat.say("no, use staging")
    assert (first.footer, second.buttons) == ("Denied by alice: use staging", ["Allow", "Deny"])
