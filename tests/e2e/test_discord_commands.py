"""Slash commands, and places where the bot may not post, through the daemon."""

import pytest

from tests.standins.discord_permissions import SEND

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_private_command_leaves_no_trace_in_its_channel(site, chat):
    await site.start(SESSION_SCOPE="thread")
    await chat.slash("help")
    await site.until(lambda: any("!status" in post.text for post in chat.private_posts()))
    assert (chat.posts(), chat.world.threads(archived=False)) == ([], [])
    assert site.sql("SELECT thread FROM places WHERE thread != ''") == []

    asked = await chat.slash("task", "say hello")
    await site.until(lambda: any(post.thread == asked.id and post.pinged for post in chat.posts()))
    assert chat.world.channels[asked.id]["name"] == "say hello"


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_each_place_that_takes_no_post_has_its_detour(site, chat):
    await site.start()
    locked = await chat.say("!task first")
    await site.post("first")
    chat.archive(locked.id, archived=False, locked=True)
    answer = await site.ask("in a locked thread", "in a locked thread", thread=locked.id)
    assert (answer.channel, answer.thread) == (chat.channel, "")

    chat.overwrite(chat.other_channel, chat.bot, deny=SEND)
    asked = await chat.slash("task", "only threads", channel=chat.other_channel)
    await site.until(lambda: [post for post in site.replies() if post.thread == asked.id])
    answer = await site.ask("read-only", "read-only", channel=chat.other_channel)
    assert answer.channel == chat.other_channel and answer.thread

    private = chat.open_private_thread(chat.bot, chat.alice)
    chat.archive(private, archived=False, locked=True)
    assert (await site.ask("a secret", "Not started", thread=private)).channel == chat.dm
    assert site.posts("a secret") == []


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_private_answer_comes_by_dm_after_a_kill(site, chat):
    await site.start()
    chat.faults = ["server_error"] * 50
    await chat.slash("usage")
    await site.until(lambda: len(chat.faults) < 50)
    await site.kill()
    chat.faults = []
    await site.start()
    await site.idle()
    assert [post.channel for post in chat.posts()] == [chat.dm] * 2
    assert len(site.posts("Nothing was spent")) == 1


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_refused_command_leaves_no_trace_in_its_channel(site, chat):
    await site.start(ALLOWED_USERS=chat.alice)
    await chat.slash("task", "any words", user=chat.bob)
    await site.until(lambda: any("not allowed" in post.text for post in chat.private_posts()))
    await site.idle()
    assert (chat.posts(), chat.world.threads(archived=False)) == ([], [])
