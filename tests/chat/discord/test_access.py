"""Who a name is, who reads a place, whom a post notifies, and where the bot may post."""

import pytest
from structlog.testing import capture_logs

from gateway.model.chat import Button, Named, Place, Post, Reply
from gateway.model.chat_errors import Detour, NotAllowedHere, Refused
from gateway.model.runner import File
from gateway.text import one_line
from tests.standins import discord_permissions as p
from tests.standins import discord_world as w
from tests.standins.discord import FakeDiscord

CHANNEL = Place("discord", FakeDiscord.channel)
DM = Place("discord", FakeDiscord.dm)


def thread_of(thread_id):
    return Place("discord", CHANNEL.channel, thread_id)


@pytest.fixture
def settle(chat, heard):
    """Waits until the bot has had every event so far."""

    async def settle():
        await heard.of(await chat.say("next", channel=chat.dm))

    return settle


async def test_an_entry_is_a_person_a_role_or_nobody(chat, bot, heard):
    assert await bot.who_is(chat.alice, CHANNEL) == Named("alice", (chat.alice,))
    for entry in ("*", "U0123ABCD", "404", "9" * 30, "²", w.GUILD):
        assert await bot.who_is(entry, CHANNEL) is None
    assert await bot.who_is(chat.group, DM) == Named("oncall", (), is_group=True)
    await heard.of(await chat.say("hello", user=chat.bob))
    assert (await bot.who_is(chat.group, DM)).members == (chat.bob,)

    chat.world.roles[chat.bob] = []
    bot._people._recent.clear()  # as after a minute
    assert (await bot.who_is(chat.group, DM)).members == ()


@pytest.mark.parametrize("is_connected", [True, False])
async def test_who_reads_a_place(chat, start, heard, is_connected):
    chat.overwrite(chat.other_channel, w.GUILD, deny=p.VIEW)
    chat.overwrite(chat.other_channel, chat.bot, allow=p.VIEW)
    chat.overwrite(chat.forum, chat.group, deny=p.READ_HISTORY)
    chat.add_bot_to_foreign_guild()
    without_bob = thread_of(chat.open_private_thread(chat.bot, chat.alice))
    with_bob = thread_of(chat.open_private_thread(chat.bot, chat.bob))
    not_open_yet = thread_of((await chat.say("a task")).id)
    bot = await start(heard if is_connected else None)

    async def view(place, user=chat.bob):
        place = Place("discord", place) if isinstance(place, str) else place
        seen = await bot.view_of(place, user)
        return seen.name, seen.is_open_to_them, seen.is_public

    assert await view(CHANNEL) == await view(not_open_yet) == ("#dev", True, True)
    assert await view(CHANNEL, chat.stranger) == ("#dev", False, True)
    assert await view(CHANNEL, chat.guest) == ("#dev", False, True)
    assert await view(chat.other_channel) == ("a private channel", False, False)
    assert await view(chat.forum) == ("a private channel", False, False)
    assert await view(chat.forum, chat.other_bot) == ("#help", True, False)
    assert await view(with_bob) == ("a private thread in #dev", True, False)
    assert await view(without_bob) == ("a private thread in #dev", False, False)
    assert (await bot.view_of(with_bob, chat.bob)).is_private_thread
    assert not (await bot.view_of(not_open_yet, chat.bob)).is_private_thread
    assert await view(DM, chat.alice) == ("a DM", True, False)
    assert await view(DM) == ("a DM", False, False)
    assert await view("404") == ("a private channel", False, False)
    foreign = await bot.view_of(Place("discord", w.FOREIGN_CHANNEL), chat.bob)
    assert (foreign.is_open_to_them, foreign.space) == (False, w.FOREIGN_GUILD)


async def test_a_voice_channels_chat_is_only_for_those_who_may_connect(chat, start, heard):
    chat.world.channels[chat.channel] |= {"type": w.VOICE, "bitrate": 64000, "user_limit": 0}
    chat.overwrite(chat.channel, chat.group, allow=p.CONNECT)
    bot = await start(heard)
    views = [await bot.view_of(CHANNEL, user) for user in (chat.bob, chat.other_bot)]
    assert [(v.is_open_to_them, v.is_public) for v in views] == [(True, False), (False, False)]


async def test_manage_threads_opens_private_and_locked_threads(chat, bot, settle):
    place = thread_of(chat.open_private_thread(chat.bot, chat.alice))
    chat.archive(place.thread, archived=False, locked=True)
    for role in (chat.group, chat.bot_role):
        chat.overwrite(chat.channel, role, allow=p.MANAGE_THREADS)
    await settle()
    assert (await bot.view_of(place, chat.bob)).is_open_to_them
    await bot.check_posting(place)
    assert await bot.send(place, Post("Done."), "a")


async def test_someone_who_takes_no_dms(chat, bot):
    assert await bot.dm_with(chat.alice) == DM
    chat.world.closed_dms.add(chat.bob)
    with pytest.raises(NotAllowedHere, match="takes no DMs"):
        await bot.send(await bot.dm_with(chat.bob), Post("May I?"), "a")
    with pytest.raises(Refused):
        await bot.dm_with(chat.stranger)


async def test_an_ordinary_place_is_checked_without_a_request(chat, bot, heard):
    asked = await heard.of(await chat.say("a task"))
    chat.calls.clear()
    for place in (CHANNEL, thread_of(asked.id), DM):
        await bot.check_posting(place)
    assert chat.calls == []


@pytest.mark.parametrize(
    ("denied", "where", "reason", "detour"),
    [
        (p.VIEW, "channel", "View Channel", Detour.DM),
        (p.SEND, "channel", "Send Messages permission$", Detour.THREAD),
        (p.SEND | p.OPEN_THREADS, "channel", "Send Messages", Detour.DM),
        (p.OPEN_THREADS, "new thread", "Create Public Threads", Detour.CHANNEL),
        (p.SEND_IN_THREADS, "new thread", "in Threads", Detour.CHANNEL),
        (p.SEND_IN_THREADS, "thread", "in Threads", Detour.CHANNEL),
        (p.SEND_IN_THREADS | p.SEND, "thread", "in Threads", Detour.DM),
        (p.SEND_IN_THREADS, "private thread", "in Threads", Detour.DM),
        (p.OPEN_THREADS, "lost thread", "Create Public Threads", Detour.DM),
        (0, "locked thread", "locked", Detour.CHANNEL),
        (0, "locked private thread", "locked", Detour.DM),
    ],
)
async def test_a_place_that_takes_no_post(chat, bot, settle, denied, where, reason, detour):
    place = CHANNEL
    if "private" in where:
        place = thread_of(chat.open_private_thread(chat.bot, chat.alice))
    elif where == "lost thread":  # deleted while the bot was away, so it may have been private
        place = thread_of(chat.world.snowflake())
    elif where != "channel":
        place = thread_of((await chat.say("a task")).id)
        if where != "new thread":
            await chat.say("more", thread=place.thread)
    if "locked" in where:
        chat.archive(place.thread, archived=False, locked=True)
    chat.overwrite(chat.channel, chat.bot_role, deny=denied)
    await settle()

    for attempt in (
        lambda: bot.check_posting(place),
        lambda: bot.send(place, Post("Done."), "a"),
        lambda: bot.send(place, Post("", file=File("a.txt", b"x")), "b"),
    ):
        with pytest.raises(NotAllowedHere, match=reason) as refusal:
            await attempt()
        assert refusal.value.detour is detour
    assert chat.posts() == []


async def test_a_private_thread_that_the_bot_is_not_in(chat, bot):
    with pytest.raises(NotAllowedHere) as refusal:
        await bot.send(thread_of(chat.open_private_thread(chat.alice)), Post("Done."), "a")
    assert refusal.value.detour is Detour.DM


async def test_people_and_roles_are_notified_and_nobody_else(chat, bot, settle):
    chat.add_bot_to_foreign_guild()
    await settle()
    others = (chat.group, "*", "U0123ABCD", chat.bob, chat.alice, w.GUILD, w.FOREIGN_ROLE)
    [post] = bot.split(Reply(f"Ask <@{chat.guest}>?", notify=chat.alice, also_notify=others))
    await bot.send(CHANNEL, post, "a")
    allowed = chat.calls[-1].body["allowed_mentions"]
    assert list(map(str, allowed["users"] + allowed["roles"])) == [chat.alice, chat.bob, chat.group]
    await bot.send(DM, post, "b")

    in_channel, in_dm = chat.posts()
    # A phone's notification shows the start of the text.
    assert in_channel.text.startswith(f"<@{chat.alice}> <@{chat.bob}> <@&{chat.group}> Ask")
    assert (in_channel.pinged, allowed["parse"]) == ([chat.alice, chat.bob, chat.group], [])
    assert in_dm.text.startswith(f"<@{chat.alice}> <@{chat.bob}> Ask")


async def test_a_crowd_is_notified_within_the_length_of_a_message(chat, bot):
    crowd = tuple(str(2**62 + number) for number in range(130))
    card = Reply("x" * 4000, "f" * 200, chat.alice, buttons=(Button("Go", "a"),), also_notify=crowd)
    for number, post in enumerate(bot.split(card)):
        await bot.send(CHANNEL, post, f"k{number}")
    assert [one for post in chat.posts() for one in post.pinged] == [chat.alice, *crowd]


async def test_a_role_that_cannot_be_mentioned_is_reported_once(chat, start, heard):
    chat.world.mentionable.clear()
    bot = await start(heard)
    with capture_logs() as logs:
        for key in "ab":
            await bot.send(CHANNEL, Post("May I?", also_notify=(chat.group,)), key)
    assert [log["role"] for log in logs if "role" in log] == ["oncall"]


async def test_typing(chat, bot):
    await bot.show_working(CHANNEL, True)
    await bot.show_working(CHANNEL, False)
    assert [call.path for call in chat.calls if call.name == "typing"] == [
        f"/channels/{chat.channel}/typing"
    ]
    await bot.show_working(thread_of((await chat.say("its thread is not open yet")).id), True)


@pytest.mark.parametrize(
    ("title", "name"),
    [
        (
            f"ask <@{w.BOB}> or <@&{w.GROUP}> in <#{w.OTHER_CHANNEL}> <a:wave:12> <#404>",
            "ask @bob or @oncall in #ops :wave: #channel",
        ),
        (one_line(f"ask <@{w.BOB}> and <@{w.ALICE}>", 45), "ask @bob and …"),
        ("is a <b or <#c?", "is a <b or <#c?"),
    ],
)
async def test_a_threads_title_has_names(chat, bot, title, name):
    asked = await chat.say("a task")
    await bot.send(thread_of(asked.id), Post("Done.", title=title), "a")
    assert chat.world.channels[asked.id]["name"] == name


async def test_no_role_is_brought_into_a_private_thread(chat, bot):
    card = Post("May I?", also_notify=(chat.group, chat.alice))
    await bot.send(thread_of(chat.open_private_thread(chat.bot, chat.alice)), card, "a")
    await bot.send(thread_of((await chat.say("a task")).id), card, "b")
    assert [post.pinged for post in chat.posts()] == [[chat.alice], [chat.alice, chat.group]]
