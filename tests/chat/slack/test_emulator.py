"""The real `SlackPlatform` against a third party's Slack, with only our manifest's scopes.

The emulator cannot check:
- anything that comes over a socket: events, button presses, the App Home, the app token;
- user groups, guests, the list of the bot's channels (so finding a DM), or the thinking status;
- blocks and Markdown, which it stores unread, nor who is notified;
- limits of size or rate, or read-only, thread-only and locked places;
- a range of history, since it ignores `oldest` and `latest`, or `latest_reply`;
- any delay: history and uploads show at once, and metadata comes back without being asked for.
"""

import pytest

from gateway.chat.slack import SlackPlatform, posting
from gateway.chat.slack.api import SlackApi
from gateway.chat.slack.trial import SlackTrial
from gateway.model.chat import Button, Place, Post, Reply
from gateway.model.chat_errors import ChatError, Detour, NotAllowedHere, Refused
from gateway.model.runner import File
from tests.files import downloaded
from tests.slack_emulator import APP_TOKEN, BOT_TOKEN
from tests.slack_emulator import slack_emulator as slack_emulator

pytestmark = pytest.mark.slow

UPLOAD = Post("", file=File("रिपोर्ट.csv", b"a,b\n1,2\n"))


@pytest.fixture
async def platform(slack_emulator, monkeypatch):
    monkeypatch.setattr(posting, "HISTORY_LAG_SECONDS", 0)
    platform = SlackPlatform(
        bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=slack_emulator.api_url, named_people=()
    )
    await platform.login()
    yield platform
    await platform.close()


@pytest.fixture
async def channel(slack_emulator):
    return Place("slack", await slack_emulator.new_channel("work"))


@pytest.fixture
async def thread(slack_emulator, channel):
    text = f"<@{slack_emulator.bot}> is a &lt; b?"
    root = await slack_emulator.as_alice("chat.postMessage", channel=channel.channel, text=text)
    return Place("slack", channel.channel, root["ts"])


async def history(platform, place):
    return [message async for message in platform.history(place, 0)]


async def test_a_post_is_found_by_its_key_edited_and_deleted(platform, channel, thread):
    (post,) = platform.split(Reply("**May** it?", footer="1 s", buttons=(Button("Allow", "a"),)))
    for place in (channel, thread):
        before = await history(platform, place)
        sent = await platform.send(place, post, "k")
        assert await platform.find(place, post, "k", 0) == sent
        assert await platform.find(place, post, "another", 0) is None
        assert sent.replace(".", "") in await platform.link_to(channel, sent)

        await platform.edit(place, sent, Post("Allowed"))
        edited = (await history(platform, place))[-1]
        assert (edited.id, edited.place, edited.own, edited.text) == (sent, place, True, "Allowed")
        assert await platform.find(place, post, "k", 0) == sent

        for _ in range(2):
            await platform.delete(place, sent)
        assert await history(platform, place) == before


async def test_what_people_wrote_is_read_and_marked(slack_emulator, platform, channel, thread):
    where = {"channel": channel.channel, "thread_ts": thread.thread}
    for text in ("one", "two"):
        await slack_emulator.as_alice("chat.postMessage", text=text, **where)

    (root,) = await history(platform, channel)
    assert (root.addressed, root.own) == (True, False)
    assert await platform.readable(root.text, channel) == "is a < b?"
    one, two = await history(platform, thread)
    assert [each.id for each in await platform.above(two, 0, 5)] == [root.id, one.id]

    for _ in range(2):
        await platform.react(root)
    read = await slack_emulator.as_alice("conversations.history", channel=channel.channel)
    assert [each["users"] for each in read["messages"][0]["reactions"]] == [[slack_emulator.bot]]


async def test_an_upload_is_found_by_its_key_and_comes_back_whole(platform, thread):
    sent = [await platform.send(thread, UPLOAD, key) for key in "ab"]
    assert [await platform.find(thread, UPLOAD, key, 0) for key in "abc"] == [*sent, None]
    message, _ = await history(platform, thread)
    fetched = await downloaded(platform, message, message.files[0])
    assert (fetched.name, fetched.data) == (UPLOAD.file.name, UPLOAD.file.data)


async def test_an_upload_whose_answer_was_lost_is_not_shared_again(platform, thread, monkeypatch):
    get = SlackApi.get

    async def lose_the_answer(api, method, **arguments):
        answer = await get(api, method, **arguments)
        if method == "files.completeUploadExternal":
            raise ChatError("the connection was lost")
        return answer

    with monkeypatch.context() as patch, pytest.raises(ChatError, match="lost"):
        patch.setattr(SlackApi, "get", lose_the_answer)
        await platform.send(thread, UPLOAD, "k")
    sent = await platform.send(thread, UPLOAD, "k")
    assert [message.files[0].id for message in await history(platform, thread)] == [sent]


async def test_people_and_channels_are_looked_up(slack_emulator, platform, channel):
    alice, bob = await slack_emulator.id_of("alice"), await slack_emulator.id_of("bob")
    person = await platform.person(alice, channel)
    assert (person.name, person.is_guest) == ("alice", False)
    assert (await platform.person("U0UNKNOWN", channel)).is_guest
    assert (await platform.who_is(bob, channel)).name == "bob"
    assert await platform.readable(f"<@{bob}> <#{channel.channel}>", channel) == "@bob #work"

    private = Place("slack", await slack_emulator.new_channel("secret", is_private=True))
    asked = [(channel, bob), (private, alice), (private, bob)]
    views = [await platform.view_of(place, user) for place, user in asked]
    assert [(view.name, view.is_open_to_them, view.is_public) for view in views] == [
        ("#work", True, True),
        ("#secret", True, False),
        ("a private channel", False, False),
    ]


async def test_closed_places_are_refused_with_a_detour(slack_emulator, platform, channel):
    await slack_emulator.as_alice("conversations.archive", channel=channel.channel)
    private = await slack_emulator.new_channel("secret", is_private=True, with_bot=False)
    for closed in (channel.channel, private, "C0GONE"):
        for post in (Post("hello"), UPLOAD):
            with pytest.raises(NotAllowedHere) as refusal:
                await platform.send(Place("slack", closed), post, "k")
            assert refusal.value.detour is Detour.DM


async def test_doctor_tries_a_channel_and_leaves_it_as_it_was(platform, channel, monkeypatch):
    monkeypatch.setattr(SlackTrial, "preview_seconds", 0)
    before = await history(platform, channel)
    report = await platform.try_channel(channel.channel)
    assert [check for check in report.checks if check.state == "fail"] == []
    assert await history(platform, channel) == before


async def test_another_persons_message_cannot_be_changed(platform, channel, thread):
    with pytest.raises(Refused, match="cant_update_message"):
        await platform.edit(channel, thread.thread, Post("mine now"))
    with pytest.raises(Refused, match="cant_delete_message"):
        await platform.delete(channel, thread.thread)
