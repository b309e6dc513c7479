"""From "remind me" to the reminder."""

import json

import pytest

from tests.e2e.harness import on_both

pytestmark = pytest.mark.slow


def leave(chat, user):
    if hasattr(chat, "add_user"):
        chat.add_user(user, "bob", deleted=True)
    else:
        del chat.world.roles[user]


@on_both
async def test_a_reminder_outlasts_a_kill_and_a_leavers_is_paused(site, chat, model):
    site.use("anthropic", ALLOWED_USERS=f"{chat.alice},{chat.bob}", OPS_CHANNEL=chat.other_channel)
    await site.start()
    for user, text in {chat.alice: "Water the plants, @everyone", chat.bob: "Feed the cat"}.items():
        call = {"kind": "reminder", "text": text, "at": "1h"}
        await chat.say(f"remind me later\nTOOL: schedule {json.dumps(call)}", user=user)
        card = await site.card("Confirm")
        assert not card.pinged
        await chat.click(card, "Confirm", user=user)
        await site.until(lambda card=card: "Scheduled for" in chat.look(card).text)
    await site.idle()

    await site.kill()
    leave(chat, chat.bob)
    site.sql("UPDATE schedules SET instant = created_at, next_at = created_at")
    await site.start()
    reminder = await site.post("Reminder:")
    assert "Water the plants" in reminder.text and reminder.pinged == [chat.alice]
    notice = await site.card("Resume")
    assert "Feed the cat" in notice.text and "Its owner has left" in notice.text
    report = await site.post("A reminder of bob")
    assert report.channel == chat.other_channel and "cat" not in report.text
    await site.idle()
    assert len(site.posts("Reminder:")) == 1
    assert len(model.requests) == 4  # two for each proposal, and none for a reminder
