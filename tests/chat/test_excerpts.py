"""Finding a linked thread and reading a stretch of chat, with the real SDKs against stand-ins."""

import time

import pytest

from gateway.chat.slack import excerpts, links
from gateway.model.chat import Place
from gateway.model.chat_errors import Refused, RetryLater
from tests.chat.recording import connected
from tests.chat.test_platform_contract import discord, slack
from tests.standins.discord_permissions import READ_HISTORY, VIEW
from tests.standins.discord_world import GUILD

HOUR = 3600 * 10**6
on_slack = pytest.mark.parametrize("rig", [slack], indirect=True)
on_discord = pytest.mark.parametrize("rig", [discord], indirect=True)


@pytest.fixture(params=[slack, discord])
async def rig(request, tmp_path):
    standin, build = request.param()
    async with standin as chat, connected(chat, build(chat.env, tmp_path, 30.0)) as rig:
        yield rig


async def read(rig, place, after=0, before=None, limit=200):
    return await rig.platform.excerpt(place, after, before or time.time_ns() // 1000 + HOUR, limit)


def texts(excerpt):
    return [message.text for message in excerpt.messages]


async def test_a_channel_gives_its_latest_and_says_which_have_replies(rig):
    said = [await rig.chat.say(str(n), age=100 - n) for n in range(6)]
    await rig.chat.say("a reply", thread=said[4].id)
    whole = await read(rig, rig.channel)
    assert (texts(whole), whole.omits_earlier) == (list("012345"), False)
    assert whole.with_replies == {said[4].id}

    latest = await read(rig, rig.channel, limit=2)
    assert (texts(latest), latest.omits_earlier) == (["4", "5"], True)
    between = await read(rig, rig.channel, whole.messages[1].at, whole.messages[4].at)
    assert (texts(between), between.omits_earlier) == (["2", "3"], False)


async def test_a_thread_gives_its_first_message_and_its_latest(rig):
    root = await rig.chat.say("first", age=100)
    for number in range(5):
        await rig.chat.say(str(number), thread=root.id)
    for reference in (root.id, rig.chat.link_to_thread(root)):
        assert await rig.platform.thread_at(reference, rig.channel) == rig.thread(root)

    whole = await read(rig, rig.thread(root))
    assert (texts(whole), whole.omits_earlier) == (["first", *"01234"], False)
    latest = await read(rig, rig.thread(root), limit=2)
    assert (texts(latest), latest.omits_earlier) == (["first", "3", "4"], True)
    assert texts(await read(rig, rig.thread(root), after=whole.messages[3].at)) == ["3", "4"]


async def test_a_message_without_replies_is_a_thread_of_one(rig):
    await rig.chat.say("before", channel=rig.chat.dm)
    alone = await rig.chat.say("alone", channel=rig.chat.dm)
    place = await rig.platform.thread_at(rig.chat.link_in_dm(alone), rig.channel)
    assert place == Place(rig.platform.name, rig.chat.dm, alone.id)
    assert texts(await read(rig, place)) == ["alone"]


async def test_what_is_no_link_of_the_platforms_names_no_thread(rig):
    link = rig.chat.link_to_thread(await rig.chat.say("first"))
    elsewhere = link.replace(".com/", ".com.example.org/")
    for reference in (
        "",
        "general",
        "9" * 5_000,
        elsewhere,
        f"see {link}",
        link.rpartition("/")[0],
    ):
        assert await rig.platform.thread_at(reference, rig.channel) is None


async def test_a_thread_is_not_read_through_another_channels_link(rig):
    chat = rig.chat
    root = await chat.say("secret", channel=chat.other_channel)
    await chat.say("more", channel=chat.other_channel, thread=root.id)
    if rig.platform.name == "slack":
        with pytest.raises(Refused):
            await read(rig, await rig.platform.thread_at(chat.link_to_thread(root), rig.channel))
        return
    for target in (root.id, chat.other_channel, chat.dm):
        for reference in (target, f"https://discord.com/channels/1/{chat.channel}/{target}"):
            assert await rig.platform.thread_at(reference, rig.channel) is None


@pytest.mark.parametrize(
    "link",
    [
        "https://acme.slack.com/archives/C0OTHER/p1700000000000100",
        "https://acme.enterprise.slack.com/archives/C0OTHER/p1700000000000100/",
        "https://acme.slack.com/archives/C0OTHER/p1700000009000200?thread_ts=1700000000.000100&cid=C0OTHER",
        "https://app.slack.com/client/T0TEAM/C0GENERAL/thread/C0OTHER-1700000000.000100",
    ],
)
def test_slacks_links_as_people_paste_them(link):
    here = Place("slack", "C0GENERAL")
    assert links.thread_at(link, here) == Place("slack", "C0OTHER", "1700000000.000100")


@on_discord
async def test_discords_links_as_people_paste_them(rig):
    chat = rig.chat
    root = await chat.say("first")
    reply = await chat.say("second", thread=root.id)
    for link in (
        f"https://discord.com/channels/1/{chat.channel}/{root.id}",
        f"https://ptb.discord.com/channels/1/{root.id}/{reply.id}",
        f"https://discordapp.com/channels/1/{chat.channel}/threads/{root.id}",
    ):
        assert await rig.platform.thread_at(link, rig.channel) == rig.thread(root)


@on_discord
async def test_a_forum_has_posts_and_no_messages_of_its_own(rig):
    post = await rig.chat.say("first", channel=rig.chat.forum)
    await rig.chat.say("second", channel=rig.chat.forum, thread=post.id)
    place = await rig.platform.thread_at(rig.chat.link_to_thread(post), rig.channel)
    assert texts(await read(rig, place)) == ["first", "second"]
    assert texts(await read(rig, place.parent)) == []


@on_slack
async def test_slack_is_asked_for_only_so_many_pages_of_a_thread(rig):
    rig.chat.page_size = 2
    root = await rig.chat.say("first")
    for number in range(8):
        await rig.chat.say(str(number), thread=root.id)
    excerpt = await read(rig, rig.thread(root))
    assert (texts(excerpt), excerpt.omits_later) == (["first", *"012345"], True)
    rest = await read(rig, rig.thread(root), after=excerpt.messages[-1].at)
    assert (texts(rest), rest.omits_later) == (["6", "7"], False)


@on_slack
async def test_slacks_history_limit_is_left_to_catching_up(rig):
    assert excerpts.REQUESTS_PER_MINUTE + rig.platform.history_per_minute < 50
    await rig.chat.say("hello")
    for _ in range(excerpts.REQUESTS_PER_MINUTE):
        await read(rig, rig.channel)
    requests = len(rig.chat.calls)
    with pytest.raises(RetryLater):
        await read(rig, rig.channel)
    assert len(rig.chat.calls) == requests
    assert len(await rig.history(rig.channel)) == 1


async def test_a_dm_is_told_from_a_channel(rig):
    dm = Place(rig.platform.name, rig.chat.dm)
    views = [await rig.platform.view_of(place, rig.chat.alice) for place in (dm, rig.channel)]
    assert [view.is_dm for view in views] == [True, False]


@on_slack
async def test_those_of_other_workspaces_count_as_guests(rig):
    rig.chat.details[rig.chat.channel] = {"is_org_shared": True}
    rig.chat.channel_members[rig.chat.channel] = [rig.chat.alice, rig.chat.bot]
    assert await rig.platform.has_guests(rig.channel)


@pytest.mark.parametrize(
    ("for_everyone", "for_a_role", "hides_history"),
    [
        ({}, {}, False),
        ({"deny": VIEW}, {"allow": VIEW}, False),
        ({"deny": VIEW | READ_HISTORY}, {"allow": VIEW | READ_HISTORY}, False),
        ({"deny": VIEW | READ_HISTORY}, {"allow": VIEW}, True),
        ({"deny": READ_HISTORY}, {"allow": READ_HISTORY}, True),
        ({}, {"deny": READ_HISTORY}, True),
    ],
)
async def test_discord_can_show_a_channel_without_its_history(
    tmp_path, for_everyone, for_a_role, hides_history
):
    standin, build = discord()
    standin.overwrite(standin.channel, GUILD, **for_everyone)
    standin.overwrite(standin.channel, standin.group, **for_a_role)
    standin.overwrite(standin.channel, standin.bot, allow=VIEW | READ_HISTORY)
    async with standin as chat, connected(chat, build(chat.env, tmp_path, 30.0)) as rig:
        assert (await rig.platform.view_of(rig.channel, chat.bob)).hides_history is hides_history
