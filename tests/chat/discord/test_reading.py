import asyncio
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.discord.ids import last_id_by, time_of
from gateway.model.chat import MAX_FILE_BYTES, Place, Post
from gateway.model.chat_errors import Refused
from tests.files import downloaded
from tests.standins.chat import until
from tests.standins.discord import FakeDiscord as Ids

CHANNEL = Place("discord", Ids.channel)


@pytest.mark.parametrize(
    ("typed", "text", "addressed", "addresses_other"),
    [
        (f"<@{Ids.bot}> fix it", "fix it", True, False),
        (f"<@!{Ids.bot}>  fix  it", "fix  it", True, False),
        (f"please <@&{Ids.bot_role}> fix it", "please fix it", True, False),
        (f"<@&{Ids.group}> fix it", None, False, True),
        (f"<@{Ids.bob}> lunch?", None, False, True),
        ("@everyone fix it", None, False, False),
        (f"type `<@{Ids.bot}>` first", None, False, False),
    ],
)
async def test_mentions(chat, bot, heard, start, typed, text, addressed, addresses_other):
    live = await heard.of(await chat.say(typed, mention=False))
    assert live.text == (text or typed)
    assert (live.addressed, live.addresses_other) == (addressed, addresses_other)
    assert [m async for m in (await start()).history(CHANNEL, 0)] == [live]


async def test_an_event_and_its_author_need_no_request(chat, bot, heard):
    root = await chat.say("root")
    chat.calls.clear()
    message = await heard.of(await chat.say("hi", user=chat.bob, thread=root.id))
    await heard.of(root)
    assert message.place == Place("discord", chat.channel, root.id)
    assert (await bot.person(chat.bob, message.place)).groups == {chat.group}
    assert chat.calls == []


async def test_replies(chat, bot, heard):
    await bot.send(CHANNEL, Post("the answer"), "a")
    to_bot = await heard.of(await chat.say("why?", mention=False, reply_to=chat.posts()[0]))
    assert to_bot.replies_to == chat.posts()[0].id
    assert (to_bot.addressed, to_bot.quoted) == (True, "threadhand: the answer")

    files = [("shot.png", b"png", "image/png")]
    shot = await chat.say("broken", user=chat.bob, mention=False, files=files)
    to_bob = await heard.of(await chat.say("yes", mention=False, reply_to=shot))
    assert (to_bob.addressed, to_bob.addresses_other, to_bob.quoted) == (False, True, "bob: broken")
    assert to_bob.quoted_authors == (chat.bob,)
    assert (to_bob.files[0].is_quoted, to_bob.files[0].quoted_author) == (True, chat.bob)
    chat.expire_urls()
    assert (await downloaded(bot, to_bob, to_bob.files[0])).data == b"png"


async def test_embeds_components_and_forwards_become_text(chat, bot, heard):
    embed = {"title": "Disk full", "fields": [{"name": "host", "value": "db1"}]}
    box = {"type": 17, "components": [{"type": 10, "content": "since noon"}]}
    alert = await chat.say("", user=chat.other_bot, mention=False, embeds=[embed], components=[box])
    message = await heard.of(alert)
    assert (message.text, message.bot_name) == ("Disk full\nhost: db1\nsince noon", "monitor")

    original = chat.world.view(chat.world.messages[alert.id]) | {"content": "look"}
    reference = {"type": 1, "message_id": alert.id, "channel_id": chat.channel}
    forward = await chat.say(
        "", mention=False, message_reference=reference, message_snapshots=[{"message": original}]
    )
    assert (await heard.of(forward)).quoted == f"Forwarded: look\n{message.text}"

    link = await chat.say("https://example.com", embeds=[embed])
    assert (await heard.of(link)).text == "https://example.com"


async def test_a_link_preview_is_no_edit_and_a_pin_no_message(chat, bot, heard):
    seen = await chat.say("https://example.com")
    chat.gateway.dispatch("MESSAGE_UPDATE", chat.world.event(chat.world.messages[seen.id]))
    await chat.say("", mention=False, type=6)
    await chat.edit(seen, "changed")
    await chat.delete(seen)
    assert await until(lambda: heard.deletions) == [(CHANNEL, seen.id)]
    assert [m.text for m in heard.edits] == ["changed"]
    assert [m.id for m in heard.messages] == [seen.id]


async def test_readable(chat, start):
    text = (
        f"<@{chat.bob}> <@!{chat.stranger}> <@&{chat.group}> <#{chat.channel}> <#5> "
        f"<a:party:1> </new:2> <t:0:R> <t:{10**19}> `<@{chat.bob}>` &amp;"
    )
    assert await (await start()).readable(text, CHANNEL) == (
        "@bob @stranger @oncall #dev <#5> "
        f":party: /new 1970-01-01 00:00 UTC <t:{10**19}> `<@{chat.bob}>` &amp;"
    )


async def test_pastes_and_files_of_one_name_arrive_after_their_urls_expire(chat, bot, heard):
    paste = b"x" * 110_000
    files = [("message.txt", paste, ""), ("a.txt", b"1", "text/plain"), ("a.txt", b"2", "")]
    message = await heard.of(await chat.say("", files=files))
    assert (message.text, message.addressed) == ("", True)
    assert [file.is_paste for file in message.files] == [True, False, False]
    chat.expire_urls()
    assert [(await downloaded(bot, message, f)).data for f in message.files] == [paste, b"1", b"2"]


async def test_downloads_that_cannot_work_say_why(chat, bot, heard):
    seen = await chat.say("", files=[("shot.png", b"png", "image/png")])
    message = await heard.of(seen)
    [file] = message.files
    with pytest.raises(Refused, match="25 MiB"):
        await downloaded(bot, message, replace(file, size=MAX_FILE_BYTES + 1))
    chat.world.blobs[file.id] = b"<!DOCTYPE html>"
    with pytest.raises(Refused, match="web page"):
        await downloaded(bot, message, file)
    chat.expire_urls()
    chat.world.messages[seen.id]["attachments"].clear()
    with pytest.raises(Refused, match="removed"):
        await downloaded(bot, message, file)


async def test_a_forum_post_is_a_thread(chat, bot, heard):
    first = await chat.say("help me", channel=chat.forum)
    message = await heard.of(first)
    forum = Place("discord", chat.forum)
    assert message.place == Place("discord", chat.forum, first.id)
    await bot.react(message)
    await bot.send(message.place, Post("sure"), "a")
    later = await heard.of(await chat.say("thanks", channel=chat.forum, thread=first.id))
    assert chat.look(first).reactions == ["👀"]
    assert [m.text for m in await bot.above(later, 0, 1)] == ["help me", "sure"]
    assert forum in await bot.channels()
    assert await bot.active_threads(forum, 0) == [message.place]
    assert [m async for m in bot.history(forum, 0)] == []


@pytest.mark.parametrize("connected", [True, False])
async def test_archived_threads_are_caught_up(chat, start, heard, connected):
    old, quiet, active = [await chat.say("root", age=100) for _ in range(3)]
    await chat.say("long ago", thread=quiet.id, age=50)
    cursor = time_of(int((await chat.say("cursor")).id))
    for root in (old, active):
        await chat.say("missed", thread=root.id)
    chat.archive(old.id)
    chat.archive(quiet.id)
    bot = await start(heard if connected else None)
    threads = await bot.active_threads(CHANNEL, cursor)
    assert [thread.thread for thread in threads] == [active.id, old.id]
    assert [m.text async for m in bot.history(threads[1], cursor)] == ["missed"]


async def test_a_message_in_a_thread_that_was_never_announced_keeps_its_turn(chat, bot, heard):
    root = await chat.say("root")
    chat.world.open_thread(chat.channel, root.id, "silent", chat.alice)
    inside = await chat.say("one", thread=root.id)
    await heard.of(await chat.say("two"))
    assert heard.order == ["connected", "root", "one", "two"]
    assert (await heard.of(inside)).place.thread == root.id


@pytest.mark.parametrize("connected", [True, False])
async def test_people_in_dms(chat, start, heard, connected):
    bot = await start(heard if connected else None)
    dm = Place("discord", chat.dm)
    bob, stranger = await bot.person(chat.bob, dm), await bot.person(chat.stranger, dm)
    assert (bob.name, bob.groups, bob.outsider) == ("bob", {chat.group}, False)
    assert (stranger.name, stranger.outsider) == ("stranger", True)
    guest = await bot.person(chat.guest, dm)
    assert (guest.outsider, guest.has_left, stranger.has_left) == (True, False, True)


async def test_a_lost_role_is_noticed(chat, start, heard, monkeypatch):
    monkeypatch.setattr("gateway.chat.discord.people.FRESH_SECONDS", 0)
    bot = await start(heard)
    assert (await bot.person(chat.bob, CHANNEL)).groups
    chat.world.roles[chat.bob] = []
    assert not (await bot.person(chat.bob, CHANNEL)).groups


async def test_look_ups_of_one_person_at_once_share_a_request(chat, start, heard):
    bot = await start(heard)
    await asyncio.gather(*(bot.person(chat.bob, CHANNEL) for _ in range(3)))
    assert sum(call.name == "member" for call in chat.calls) == 1


async def test_channels_holds_the_dms_of_named_people_and_nothing_hidden(chat, start, heard):
    hidden = {"id": chat.bot, "type": 1, "allow": "0", "deny": "1024"}
    chat.world.channels[chat.other_channel]["permission_overwrites"] = [hidden]
    bot = await start(heard, dm_users=[chat.alice, chat.group, "*", "U123"])
    for _ in range(2):
        assert {p.channel for p in await bot.channels()} == {chat.channel, chat.forum, chat.dm}
    assert sum(call.name == "open_dm" for call in chat.calls) == 2


@given(st.integers(1_500_000_000 * 10**6, 4_000_000_000 * 10**6))
def test_a_cursor_falls_exactly_between_two_ids(at):
    assert time_of(last_id_by(at)) <= at < time_of(last_id_by(at) + 1)
