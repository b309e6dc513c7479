"""Whom a post on Slack notifies, what it shows, and where it is refused."""

import pytest

from gateway.chat.slack import SlackPlatform
from gateway.model.chat import Detour, NotAllowedHere, Place, Post, Refused
from gateway.model.runner import File
from tests.chat.recording import connected
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack

LAYOUTS = {"markdown": set(), "sections": {"markdown"}, "text": {"markdown", "section"}}
UPLOAD = Post("", file=File("a.txt", b"text"))


@pytest.fixture
async def chat():
    async with FakeSlack() as chat:
        yield chat


@pytest.fixture
async def rig(chat):
    url = chat.env["SLACK_API_URL"]
    platform = SlackPlatform(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url)
    async with connected(chat, platform) as rig:
        yield rig


@pytest.fixture(params=LAYOUTS)
def every_layout(request, chat):
    chat.rejected_blocks = LAYOUTS[request.param]


@pytest.mark.usefixtures("every_layout")
async def test_only_slacks_people_and_groups_are_notified_as_well(chat, rig):
    others = ("*", "123456789012345678", "here", "U1><!channel")
    entries = (chat.bob, *others, chat.group, chat.alice)
    (seen,) = await rig.reply("May it?", notify=chat.alice, also_notify=entries)
    assert seen.pinged == [chat.alice, chat.bob, chat.group]
    assert f"<!subteam^{chat.group}>" in seen.text and seen.text.count(chat.alice) == 1


async def test_an_upload_notifies_them_too_and_a_dm_does_not(chat, rig):
    (upload,) = await rig.reply("", files=(UPLOAD.file,), also_notify=(chat.group,))
    (in_dm,) = await rig.reply("hi", Place("slack", chat.dm), also_notify=(chat.group,))
    assert (upload.pinged, in_dm.pinged) == ([chat.group], [])


async def test_a_crowd_to_notify_does_not_cost_the_longest_post_its_layout(chat, rig):
    crowd = tuple(f"S{number:010}" for number in range(300))
    await rig.reply("x" * 11_500, footer="y" * 200, also_notify=crowd)
    assert [method for method, _ in chat.calls].count("chat.postMessage") == 1


@pytest.mark.parametrize("post", [Post("hello"), UPLOAD], ids=["text", "upload"])
@pytest.mark.parametrize(
    ("code", "in_thread", "detour"),
    [
        ("restricted_action", True, Detour.DM),
        ("restricted_action_read_only_channel", False, Detour.DM),
        ("not_in_channel", False, Detour.DM),
        ("channel_not_found", False, Detour.DM),
        ("is_archived", True, Detour.DM),
        ("posting_to_channel_denied", True, Detour.DM),
        ("restricted_action_thread_only_channel", False, Detour.THREAD),
        ("restricted_action_non_threadable_channel", True, Detour.CHANNEL),
        ("restricted_action_thread_locked", True, Detour.CHANNEL),
        ("cannot_reply_to_message", True, Detour.CHANNEL),
    ],
)
async def test_a_refused_place_names_a_detour_that_works(chat, rig, post, code, in_thread, detour):
    thread = rig.thread(await chat.say("root"))
    chat.refusals[chat.channel] = code
    with pytest.raises(NotAllowedHere) as refusal:
        await rig.platform.send(thread if in_thread else rig.channel, post, "k")
    assert (refusal.value.detour, chat.posts()) == (detour, [])

    places = {"thread": thread, "channel": rig.channel, "dm": Place("slack", chat.dm)}
    await rig.platform.send(places[detour], post, "k")
    assert len(chat.posts()) == 1


async def test_a_detour_never_leads_back_to_the_refused_place(chat, rig):
    chat.errors["chat.postMessage"].append("cannot_reply_to_message")
    with pytest.raises(NotAllowedHere) as refusal:
        await rig.reply("hello")
    assert refusal.value.detour is Detour.DM


async def test_what_administrators_have_suspended_gets_no_detour(chat, rig):
    chat.refusals[chat.channel] = "ekm_access_denied"
    with pytest.raises(Refused) as refusal:
        await rig.reply("hello")
    assert not isinstance(refusal.value, NotAllowedHere)
