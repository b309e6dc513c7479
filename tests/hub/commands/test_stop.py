"""The words that stop a turn, and what becomes of one that waits for a button."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, thread_of
from tests.hub.harness.runner import command
from tests.hub.harness.seams import Question, ToolRecord


@pytest.mark.parametrize(
    "text", ["please stop", "Stop it!", "stop, please", "*stop*", "/stop", "cancel", "cancel that"]
)
async def test_other_words_for_stop_count_while_the_authors_turn_runs(hub, chat, runner, text):
    await hub.start()
    await chat.say("slow")
    await chat.say(text, mention=False)
    await chat.say(text, by=BOB)
    await chat.say("stop the server")
    assert not runner.last.cancelled
    await chat.say(text)
    assert runner.runs[0].cancelled
    assert runner.texts() == ["slow", text, "stop the server"]


async def test_cancel_can_still_answer_a_question(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(Question("Retry or cancel?"))
    await chat.say("cancel")
    assert [decision.text for decision in runner.last.decisions] == ["cancel"]


async def test_the_requesters_stop_is_heard_in_a_muted_thread(hub, chat, runner):
    await hub.start()
    here = {"place": thread_of(await chat.say("!task slow")), "mention": False}
    await chat.say("!mute", **here)
    await chat.say("stop", by=BOB, **here)
    await chat.say("stop", addresses_other=True, **here)
    assert (runner.last.cancelled, len(chat.posts())) == (False, 1)
    await chat.say("stop", **here)
    assert runner.last.cancelled


async def interrupted(hub, chat, runner, *queued):
    """Returns the reply of a turn that waits for Continue."""
    await hub.start(admins=ALICE)
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(command("make deploy"), "allowed"),))
    for text in queued:
        await chat.say(text)
    await runner.last.lose()
    return next(post for post in chat.posts() if "Continue" in post.buttons)


async def is_listed(chat):
    return "let it go on" in await chat.ask("!status all")


async def test_stop_dismisses_a_turn_that_waits_for_a_button(hub, chat, runner):
    reply = await interrupted(hub, chat, runner)
    assert "alice" in await chat.ask("!stop", by=BOB)
    assert await is_listed(chat)
    assert "alice's request waits for a button" in await chat.ask("!status")
    assert (await chat.ask("stop")).startswith("Dismissed")
    assert "waits for a button" not in await chat.ask("!status")
    assert not await is_listed(chat)
    assert "was stopped" in await chat.press(reply, "Continue")
    assert await chat.ask("stop") == "Nothing is running here."
    assert len(runner.runs) == 1


async def test_it_is_listed_until_its_requester_goes_on(hub, chat, runner):
    reply = await interrupted(hub, chat, runner, "asked before")
    await chat.say("hello", by=BOB)
    assert await is_listed(chat)
    await chat.say("something else")
    assert not await is_listed(chat)
    assert await chat.press(reply, "Continue") == "Continuing."


async def test_it_is_not_listed_after_undo(hub, chat, runner):
    reply = await interrupted(hub, chat, runner)
    await chat.press(reply, "Undo")
    assert await is_listed(chat)  # nothing was reverted
    hub.sql("""UPDATE turns SET changed = '["a"]' WHERE command = 'undo'""")
    assert not await is_listed(chat)
