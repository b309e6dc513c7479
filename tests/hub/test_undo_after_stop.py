"""However a turn is cut short, `Undo` takes back its changes. The host and git are real."""

import asyncio
import os

import pytest

from tests.host.scripted import Scripted, bash, sh, shell, then_hang
from tests.hub.harness.chat import thread_of
from tests.hub.harness.seams import BackendEventResult, ErrorKind


@pytest.fixture
def start(hub, agent, tmp_path):
    async def start_with(*steps, **settings):
        sh(hub.workspace, "git init -q; echo old > a; git add a; git commit -qm first")
        hub.agent = Scripted(*steps)
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        await hub.start(**{"agent_access": "full", "environ": environ, **settings})

    return start_with


async def until(condition):
    """Git runs in real time, which the manual clock knows nothing of."""
    async with asyncio.timeout(30):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


async def post_with(chat, words):
    return (await until(lambda: [post for post in chat.posts() if words in post.text]))[-1]


async def edit(request, on_event, authorize):
    assert (await authorize(bash("1", "echo new > a"))).allowed
    sh(request.directory, "echo new > a")


def is_edited(hub):
    return (hub.workspace / "a").read_text() == "new\n"


async def assert_undoes(hub, chat, reply):
    assert is_edited(hub)
    await chat.press(reply, "Undo")
    undone = await post_with(chat, "Undid that turn")
    assert not is_edited(hub)
    assert "operator for the patch `undo-" in undone.text


@pytest.mark.parametrize("how", ["command", "button"])
async def test_after_a_stop(hub, chat, clock, start, how):
    await start(then_hang(edit))
    await chat.say("go")
    await until(lambda: is_edited(hub))
    await clock.advance(5)
    await (chat.say("!stop") if how == "command" else chat.press(chat.statuses()[0], "Stop"))
    await assert_undoes(hub, chat, await post_with(chat, "Stopped."))
    assert len(chat.posts()) == 2


@pytest.mark.parametrize("kind", [ErrorKind.TIMEOUT, ErrorKind.FAILED, ErrorKind.RATE_LIMIT])
async def test_after_an_error(hub, chat, start, kind):
    await start(shell("echo new > a", BackendEventResult("No.", None, True, kind)))
    await chat.say("go")
    await assert_undoes(hub, chat, await post_with(chat, "> No."))


async def test_after_a_stop_of_a_turn_whose_run_was_lost(hub, chat, clock, start):
    await start(then_hang(edit))
    await chat.say("go")
    await until(lambda: is_edited(hub))
    await hub.crash()
    hub.sql("UPDATE turns SET stop_note = 'Stopped by alice'")
    await hub.start()
    stopped = await post_with(chat, "Stopped.")
    await chat.press(stopped, "Undo")
    warning = await post_with(chat, "Nothing is undone yet.")
    assert "already" in await chat.press(stopped, "Undo")  # half of a double press confirms nothing
    await assert_undoes(hub, chat, warning)
    assert await chat.press(warning, "Undo") == "That was undone already."


async def test_after_a_stop_of_a_parked_turn(hub, chat, start):
    async def edit_and_ask(request, on_event, authorize):
        if not is_edited(hub):
            sh(request.directory, "echo new > a")
        await authorize(bash("2", "make deploy"))

    settings = {"max_concurrent_turns": 1, "session_scope": "thread", "worktrees": "off"}
    await start(edit_and_ask, edit_and_ask, agent_access="ask", **settings)
    first = await chat.say("one")
    await post_with(chat, "make deploy")
    second = await chat.say("two")
    await until(lambda: hub.sql("SELECT 1 FROM turns WHERE parked"))
    await chat.say("!stop", place=thread_of(first))
    stopped = await post_with(chat, "Stopped.")
    await chat.say("!stop", place=thread_of(second))
    await assert_undoes(hub, chat, stopped)


async def test_a_stop_from_elsewhere_in_the_conversation_is_answered_there(hub, chat, runner):
    await hub.start()
    thread = thread_of(await chat.say("hello"))
    await chat.say("slow")
    await chat.say("!stop", place=thread)
    assert chat.texts(thread)[-1] == "Stopped. Your next message carries on from there."
    assert await chat.ask("!stop") == "Nothing is running here."


async def test_a_stop_that_comes_too_late_says_so(hub, chat, runner):
    runner.stops_at_once = False
    await hub.start()
    await chat.say("slow")
    await chat.say("!stop")
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", "That ended before it could be stopped."]
