"""The card for an ignored file outlives the run that asked."""

import pytest

from tests.standins.model import Reply

pytestmark = pytest.mark.slow


async def test_the_card_for_an_ignored_file_holds_through_a_kill_and_parking(site, chat, model):
    site.make_repository({".gitignore": ".env\n"})
    (site.workspace / ".env").write_text("A=1\n")
    model.reply = lambda request: Reply("Here it is.\nATTACH: .env")
    site.use("openai", MAX_CONCURRENT_TURNS="1", SESSION_SCOPE="thread", WORKTREES="off")
    await site.start()
    await chat.say("send it")
    first = await site.card()
    await site.kill()
    await site.start()
    await site.until(lambda: len(model.requests) == 2)
    await chat.say("to me too")
    await site.until(lambda: site.events("turn parked") and len(site.posts("May the agent")) == 2)

    await chat.click(first, "Allow")
    await chat.click(site.posts("May the agent")[1], "Deny")
    await site.until(lambda: len(site.posts("Here it is.")) == 2)
    await site.idle()
    assert len(site.posts("May the agent")) == 2 and len(site.posts("was not attached")) == 1
    assert [post.files for post in chat.posts() if post.files] == [{".env": b"A=1\n"}]
    decided = site.sql("SELECT verdict FROM tool_calls WHERE verdict != 'waiting' ORDER BY turn")
    assert decided == [("allowed",), ("denied",)]
