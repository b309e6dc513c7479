"""Slash commands, through the daemon."""

import pytest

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
