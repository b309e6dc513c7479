"""Commands at the top of a channel in which each thread is a conversation."""

import pytest

from tests.hub.harness.chat import BOB, DM, RANDOM, thread_of
from tests.hub.harness.runner import command


@pytest.fixture(autouse=True)
async def by_thread(hub):
    await hub.start(session_scope="thread")


def link(message):
    return f"(https://chat.example.com/{message.place.channel}/{message.id})"


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("text", ["stop", "!stop", "please stop"])
async def test_stop_ends_the_askers_one_turn_in_the_channel(chat, runner, text, is_private):
    asked = await chat.say("slow")
    await chat.say("slow, of bob's", by=BOB)
    await chat.say("slow, elsewhere", place=RANDOM)
    await chat.say("and then this", place=thread_of(asked))
    stop = await chat.say(text, is_private=is_private)
    assert [run.cancelled for run in runner.runs[:3]] == [True, False, False]
    (reply,) = [post.text for post in chat.posts() if post.reply_to == stop.id]
    assert reply.startswith("Stopped") and link(asked) in reply


async def test_stop_links_to_several_turns_and_ends_none(chat, runner):
    first, second = await chat.say("slow one"), await chat.say("slow two")
    reply = await chat.ask("stop")
    assert f"[slow one]{link(first)}" in reply and f"[slow two]{link(second)}" in reply
    assert not any(run.cancelled for run in runner.runs)


async def test_stop_does_not_quote_a_thread_that_may_be_private(chat):
    topic = await chat.say("a topic", mention=False)
    await chat.say("slow secret", place=thread_of(topic))
    await chat.say("slow two")
    reply = await chat.ask("stop")
    assert link(topic) in reply and "secret" not in reply


async def test_stop_leaves_a_colleagues_turn_and_a_later_one(chat, runner):
    await chat.say("slow", by=BOB)
    missed = chat.write("stop")
    await chat.say("slow")
    await chat.deliver(missed)
    assert chat.last.text.startswith("Nothing of yours is running in this channel.")
    assert not any(run.cancelled for run in runner.runs)


@pytest.mark.parametrize(
    "name",
    ["new", "compact", "deny", "log", "handoff", "resume", "steer", "diff", "undo", "review", "pr"],
)
async def test_a_command_for_a_thread_links_to_the_askers_latest(chat, runner, name):
    await chat.say("hello")
    latest = await chat.say("slow")
    await runner.last.ask(command("make"))
    await chat.say("hello", by=BOB)
    reply = await chat.ask(f"!{name} x")
    assert f"`!{name}` acts on the thread that it is sent in" in reply and link(latest) in reply
    assert len(runner.runs) == 3


async def test_status_says_that_it_describes_a_new_thread(chat):
    asked = await chat.say("slow")
    reply = await chat.ask("status")
    assert link(asked) in reply and "A new thread starts with" in reply
    assert "new thread" not in await chat.ask("status", place=thread_of(asked))


async def test_without_a_thread_there_is_no_link(chat):
    assert (await chat.ask("!new")).endswith("Send it in the thread that you mean.")


async def test_commands_that_prepare_a_thread_or_are_in_a_dm_go_on(chat):
    await chat.say("hello")
    await chat.say("!access read-only")
    assert chat.last.title == "!access read-only"
    assert (await chat.ask("!new", place=DM)).startswith("Forgotten")
    assert await chat.ask("!steer use the cache") == "Done: use the cache"
    assert not any("acts on the thread" in text for text in chat.texts())


@pytest.mark.parametrize("cause", ["setting", "no repository"])
async def test_commands_on_shared_files_go_on(hub, chat, runner, cause):
    await chat.say("hello")
    if cause == "setting":
        await hub.restart(session_scope="thread", worktrees="off")
    else:
        hub.sql("UPDATE conversations SET directory = '/files', branch = ''")
    await chat.say("!diff")
    assert len(runner.runs) == 2
