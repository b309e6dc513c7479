"""From "remind me" to the reminder."""

import json

import pytest

from tests.e2e.harness import on_both

pytestmark = pytest.mark.slow


@on_both
async def test_a_reminder_is_proposed_confirmed_and_posted(site, chat, model):
    await site.use("anthropic").start()
    call = {"kind": "reminder", "text": "Water the plants, @everyone", "at": "12s"}
    await chat.say(f"remind me in a moment\nTOOL: schedule {json.dumps(call)}")
    card = await site.card("Confirm")
    assert not card.pinged and site.sql("SELECT * FROM schedules") == []
    await chat.click(card, "Confirm")
    await site.post("Nothing is scheduled yet")

    (reminder,) = await site.until(
        lambda: [post for post in site.posts("Water the plants") if post.id != card.id]
    )
    assert reminder.pinged == [chat.alice]
    assert "Scheduled for" in chat.look(card).text
    assert len(model.requests) == 2  # the reminder itself called no model
