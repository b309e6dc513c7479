"""Odd payloads that once did harm, through the real SDKs and the real hub."""

from random import Random

import pytest

from tests.chat.fuzzing.discord import discord_trial
from tests.chat.fuzzing.slack import slack_trial
from tests.standins import discord_world as w
from tests.standins.chat import until

ENDLESS_POLL = {
    "question": {"text": "Lunch?"},
    "answers": [{"answer_id": 1, "poll_media": {"text": "Yes"}}],
    "expiry": None,
    "allow_multiselect": False,
}


def answer_to(chat, text):
    return until(lambda: next((p for p in chat.posts() if f"Done: {text}" in p.text), None))


def skips(trial):
    return [entry for entry in trial.logs if entry["event"].startswith("skipped")]


async def test_another_bots_attachment_with_a_number_for_a_title_is_read(tmp_path):
    async with slack_trial(tmp_path, Random()) as trial:
        chat = trial.chat
        await chat.drop()
        await chat.say_raw({"bot_id": "B1", "text": "", "attachments": [{"title": 500}]})
        await trial.say_unannounced("missed")
        answer = await answer_to(chat, "missed")
        place = next(p for p in await trial.platform.channels() if p.channel == answer.channel)
        assert "500" in [message.text async for message in trial.platform.history(place, 0)]


@pytest.mark.parametrize(
    ("fields", "read"),
    [
        ({"attachments": [None, {"title": 500, "fields": 3}]}, "look\n500"),
        (
            {"blocks": [{"type": "rich_text", "elements": [{"text": "lo"}, {"type": "user"}]}]},
            "look",
        ),
        ({"files": [{"id": None}], "thread_ts": {}}, "look"),
    ],
)
async def test_a_slack_mention_with_an_odd_part_is_answered(tmp_path, fields, read):
    async with slack_trial(tmp_path, Random()) as trial:
        chat = trial.chat
        mention = {"type": "message", "user": chat.alice, "text": f"<@{chat.bot}> look"}
        chat.emit(mention | {"ts": f"{chat.now() / 10**6:.6f}", "channel": chat.channel} | fields)
        await answer_to(chat, read)


async def test_a_slack_message_without_an_id_is_logged_once_and_acknowledged(tmp_path):
    async with slack_trial(tmp_path, Random()) as trial:
        chat = trial.chat
        chat.emit({"type": "message", "channel": chat.channel, "user": chat.bob, "ts": None})
        await until(lambda: not chat.unacked)
        assert len(skips(trial)) == 1


async def test_an_odd_guest_flag_makes_nobody_a_member(tmp_path):
    async with slack_trial(tmp_path, Random()) as trial:
        trial.chat.users[trial.chat.guest]["is_restricted"] = {"since": 1}
        await trial.chat.say("let me in", user=trial.chat.guest)
        await until(lambda: "not allowed" in trial.chat.posts()[-1].text)


async def test_catch_up_passes_a_poll_without_an_expiry(tmp_path):
    async with discord_trial(tmp_path, Random()) as trial:
        chat = trial.chat
        await chat.drop()
        await chat.say("vote", poll=ENDLESS_POLL)
        await chat.say("missed")
        await answer_to(chat, "vote\n[poll: Lunch?] Yes")
        await answer_to(chat, "missed")


async def test_a_live_poll_without_an_expiry_is_answered_and_costs_no_login(tmp_path):
    async with discord_trial(tmp_path, Random()) as trial:
        await trial.chat.say("vote", poll=ENDLESS_POLL)
        await answer_to(trial.chat, "vote")
        assert trial.chat.gateway.identifies == 1


async def test_catch_up_passes_more_than_a_page_of_unreadable_messages(tmp_path):
    async with discord_trial(tmp_path, Random()) as trial:
        chat = trial.chat
        for _ in range(210):
            stored = chat.world.store(chat.channel, chat.bob, "odd", chat.world.snowflake())
            chat.in_history[stored["id"]] = stored | {"author": None}
        await trial.say_unannounced("missed")
        await chat.drop()
        await answer_to(chat, "missed")
        assert len(skips(trial)) >= 210


async def test_an_event_without_its_server_does_not_turn_a_channel_into_a_dm(tmp_path):
    async with discord_trial(tmp_path, Random()) as trial:
        chat, world = trial.chat, trial.chat.world
        trial.platform._directory._infos.clear()
        talk = world.store(chat.channel, chat.bob, "side talk", world.snowflake())
        chat.gateway.dispatch("MESSAGE_CREATE", world.view(talk))
        await chat.say("next")
        await answer_to(chat, "next")
        assert not [post for post in chat.posts() if "side talk" in post.text]


async def test_a_member_whose_flags_cannot_be_read_is_an_outsider(tmp_path):
    async with discord_trial(tmp_path, Random()) as trial:
        chat, world = trial.chat, trial.chat.world
        chat.odd_members[chat.guest] = member = world.member(chat.guest) | {"flags": None}
        asked = world.store(chat.channel, chat.guest, f"<@{chat.bot}> hi", world.snowflake())
        event = world.view(asked) | {"guild_id": w.GUILD, "member": member}
        chat.gateway.dispatch("MESSAGE_CREATE", event)
        await until(lambda: "not allowed" in chat.posts()[-1].text)
