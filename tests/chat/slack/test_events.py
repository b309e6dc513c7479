"""Which of Slack's events reach the listener, and how soon."""

import asyncio
import time

import pytest
from structlog.testing import capture_logs

from gateway.chat.slack import socket_mode
from gateway.model.chat import Button, Place
from gateway.model.chat_errors import ChatError
from tests.chat.slack.test_slack import calls
from tests.standins.chat import until


def through_an_app(user, text):
    return {"user": user, "bot_id": "B0APP", "bot_profile": {"name": "relay"}, "text": text}


async def test_the_mention_that_invites_the_bot_is_heard_however_old(chat, rig):
    chat.errors["conversations.history"] += ["access_denied"] * 2
    seen = await chat.invite_by_mention("hello")
    message = await rig.arrival(seen)
    assert (message.text, message.addressed) == ("hello", True)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_without_app_mention_the_inviting_mention_is_found_in_history(chat, rig, in_thread):
    chat.events = set()
    await chat.say("long ago", age=3600)
    root = await chat.say("a topic", mention=False)
    chat.events = {"message.channels"}
    await rig.arrival(await chat.invite_by_mention("hello", thread=root.id if in_thread else ""))
    assert [message.text for message in rig.heard.messages] == ["hello"]


async def test_of_two_copies_of_a_mention_the_whole_one_counts_though_it_is_second(chat, rig):
    fields = {"user": chat.alice, "text": f"<@{chat.bot}> see", "ts": "1700000000.000100"}
    fields["channel"] = chat.channel
    chat.emit({**fields, "type": "app_mention"})
    chat.emit({**fields, "type": "message", "files": [chat.add_file("a.txt", b"a", "")]})
    await until(lambda: not chat.unacked)
    assert [len(message.files) for message in rig.heard.messages] == [1]


@pytest.mark.parametrize("under_the_bot", [False, True])
async def test_a_mention_that_is_edited_in_is_an_edit(chat, rig, under_the_bot):
    chat.duplicates = True
    thread = (await rig.reply("done"))[0].id if under_the_bot else ""
    seen = await chat.say("fix it", mention=False, thread=thread)
    await chat.edit(seen, f"<@{chat.bot}> fix it")
    await until(lambda: not chat.unacked)
    assert [(m.text, m.addressed, m.only_by_thread) for m in rig.heard.edits] == [
        ("fix it", True, False)
    ]
    assert [message.id for message in rig.heard.messages].count(seen.id) == 1


async def test_a_person_who_writes_through_an_app_is_a_person_and_a_bot_is_not(chat, rig):
    mention = f"<@{chat.bot}> go"
    said = [
        await chat.say_raw(through_an_app(chat.alice, mention)),
        await chat.say_raw(through_an_app(chat.other_bot, mention)),
        await chat.say_raw(through_an_app("U0UNKNOWN", mention)),
        await chat.say_raw(through_an_app(chat.alice, mention) | {"subtype": "bot_message"}),
        await chat.say_raw(through_an_app(chat.alice, "with no mention")),
    ]
    expected = ["", "relay", "relay", "relay", ""]
    assert [(await rig.arrival(seen)).bot_name for seen in said] == expected
    assert [message.bot_name for message in await rig.history(rig.channel)] == expected
    in_dm = await chat.say_raw(through_an_app(chat.alice, "go"), channel=chat.dm)
    assert (await rig.arrival(in_dm)).bot_name == ""


async def test_a_post_through_an_app_outlasts_a_failed_look_up(chat, rig):
    chat.retry_delays = (0.2,) * 100
    chat.errors["users.info"].append("internal_error")
    seen = await chat.say_raw(through_an_app(chat.alice, f"<@{chat.bot}> go"))
    assert (await rig.arrival(seen)).bot_name == ""

    chat.events = set()
    await chat.say_raw(through_an_app(chat.bob, f"<@{chat.bot}> go"))
    chat.errors["users.info"].append("internal_error")
    with pytest.raises(ChatError):
        await rig.history(rig.channel)


async def test_a_reply_that_is_also_sent_to_the_channel_is_a_reply_to_the_bot(chat, rig):
    (own,) = await rig.reply("done")
    fields = {"subtype": "thread_broadcast", "user": chat.bob, "text": "one more thing"}
    message = await rig.arrival(await chat.say_raw(fields, thread=own.id))
    assert (message.place, message.addressed) == (rig.thread(own), True)


@pytest.mark.parametrize("user", ["USLACK", "USLACKBOT"])
async def test_slacks_own_notices_are_a_bots(chat, rig, user):
    seen = await chat.say_raw({"user": user, "text": "You were added"}, channel=chat.dm)
    assert (await rig.arrival(seen)).bot_name


async def test_a_group_dm_is_heard_and_listed_like_a_channel(chat, rig):
    chat.channels["C0THREE"], chat.details["C0THREE"] = "mpdm-alice--bob-1", {"is_mpim": True}
    message = await rig.hear("lunch?", channel="C0THREE", mention=False)
    assert not (message.direct or message.addressed)
    assert message.place in await rig.platform.channels()
    chat.scopes.remove("mpim:read")
    assert message.place not in await rig.platform.channels()
    assert Place("slack", chat.dm) in await rig.platform.channels()


async def test_a_slow_click_is_acknowledged_and_then_carried_out(chat, rig, monkeypatch):
    monkeypatch.setattr(socket_mode, "_PRESS_SECONDS", 0.05)
    may_finish = asyncio.Event()

    async def slowly(press):
        await may_finish.wait()
        return "Done at last."

    rig.heard.pressed = slowly
    (card,) = await rig.reply("May it?", buttons=(Button("Allow", "a"),))
    await chat.click(card, "Allow")
    await until(lambda: not chat.unacked_clicks)
    may_finish.set()
    assert await until(lambda: chat.notes) == [(chat.alice, "Done at last.")]


async def test_a_refresh_opens_the_new_socket_first_and_misses_nothing(chat, rig):
    (card,) = await rig.reply("May it?", buttons=(Button("Allow", "a"),))
    with capture_logs() as logs:
        old = chat.ask_for_refresh()
        await chat.click(card, "Allow")  # behind the request, on the old socket
        await until(lambda: len(chat.sockets) == 2 and rig.heard.presses, timeout=5)
        for text in ("on one socket", "on the other"):
            await rig.hear(text)
        await until(lambda: not chat.unacked and not chat.unacked_clicks)
        await old.ws.close()
        await rig.hear("on the new one")
    assert rig.heard.connections == 1 and rig.platform.ready
    assert [entry for entry in logs if entry["log_level"] == "warning"] == []


async def test_a_refresh_that_leaves_a_gap_counts_as_a_new_connection(chat, rig):
    chat.errors["apps.connections.open"] += ["internal_error"] * 2
    opened = len(calls(chat, "apps.connections.open"))
    old = chat.ask_for_refresh()
    await until(lambda: len(calls(chat, "apps.connections.open")) > opened)
    await old.ws.close()
    await until(lambda: rig.heard.connections == 2)


async def test_new_sockets_that_fail_during_a_refresh_are_not_opened_in_a_rush(chat, rig):
    old = chat.ask_for_refresh()
    closed_at = []
    while len(closed_at) < 3:
        await until(lambda: len(chat.sockets) == 2)
        (new,) = set(chat.sockets) - {old}
        chat.sockets.remove(new)
        new.outbox.put_nowait('{"type": "disconnect", "reason": "too_many_websockets"}')
        closed_at.append(time.monotonic())
    assert closed_at[-1] - closed_at[0] >= 2 * socket_mode._FIRST_PAUSE
    await rig.hear("still heard")
    assert rig.heard.connections == 1
