"""An upload is shared once, however late Slack shares it and whatever fails meanwhile."""

import asyncio

import pytest

from gateway.chat.slack import SlackPlatform, posting, uploads
from gateway.model.chat import Place, Post
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.runner import File
from tests.standins.chat import until
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack

POST = Post("", file=File("रिपोर्ट.csv", b"a,b"))
CHANNEL = Place("slack", FakeSlack.channel)


@pytest.fixture(autouse=True)
def history_does_not_lag(monkeypatch):
    monkeypatch.setattr(posting, "HISTORY_LAG_SECONDS", 0)


@pytest.fixture
async def chat():
    async with FakeSlack() as chat:
        yield chat


@pytest.fixture
async def start(chat):
    """Each call stands for a start of the daemon."""
    started = []

    async def start():
        url = chat.env["SLACK_API_URL"]
        started.append(SlackPlatform(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url))
        await started[-1].login()
        return started[-1]

    yield start
    for platform in started:
        await platform.close()


async def fail_once(chat, platform, fault):
    chat.faults.append(fault)
    with pytest.raises(ChatError):
        await platform.send(CHANNEL, POST, "k")


async def try_again(platform):
    """As the hub does."""
    return await platform.find(CHANNEL, POST, "k", 0) or await platform.send(CHANNEL, POST, "k")


def count(chat, method):
    return [name for name, _ in chat.calls].count(method)


def shared(chat):
    chat.share_uploads()
    return [post.files for post in chat.posts()]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("fault", ["commit_then_5xx", "commit_then_drop"])
async def test_a_late_share_is_waited_for(chat, start, fault, restarts):
    chat.holds_shares = True
    platform = await start()
    await fail_once(chat, platform, fault)
    retry = asyncio.create_task(try_again(await start() if restarts else platform))
    await until(lambda: retry.done() or count(chat, "files.info") >= 2)
    assert shared(chat) == [{"रिपोर्ट.csv": b"a,b"}]
    assert await retry == await platform.find(CHANNEL, POST, "k", 0)
    assert len(shared(chat)) == 1


@pytest.mark.parametrize("restarts", [False, True])
async def test_an_upload_that_slack_never_completed_is_not_waited_for(chat, start, restarts):
    platform = await start()
    await fail_once(chat, platform, "server_error")
    await try_again(await start() if restarts else platform)
    assert (len(shared(chat)), count(chat, "files.info")) == (1, 0)
    assert count(chat, "files.getUploadURLExternal") == 1 + restarts


async def test_a_late_share_is_not_doubled_without_the_scope_to_ask(chat, start):
    chat.holds_shares = True
    chat.scopes.remove("files:read")
    platform = await start()
    await fail_once(chat, platform, "commit_then_5xx")
    await try_again(platform)
    assert len(shared(chat)) == 1


async def test_nor_is_it_after_a_restart(chat, start, monkeypatch):
    monkeypatch.setattr(uploads, "_USUAL_SCAN_SECONDS", 1)
    chat.holds_shares = True
    chat.scopes.remove("files:read")
    await fail_once(chat, await start(), "commit_then_5xx")
    retry = asyncio.create_task(try_again(await start()))
    await until(lambda: retry.done() or count(chat, "files.list"))
    chat.share_uploads()
    await retry
    assert len(shared(chat)) == 1


async def test_a_file_that_slack_never_shares_is_sent_again(chat, start, monkeypatch):
    platform = await start()
    monkeypatch.setattr(uploads, "_LONGEST_SCAN_SECONDS", 0.1)
    chat.holds_shares = True
    await fail_once(chat, platform, "commit_then_5xx")
    await try_again(platform)
    assert count(chat, "files.getUploadURLExternal") == 2


async def test_a_refusal_on_the_second_try_is_not_taken_for_success(chat, start):
    chat.scopes.remove("files:read")
    platform = await start()
    await fail_once(chat, platform, "server_error")
    chat.refusals[chat.channel] = "file_type_not_allowed"
    with pytest.raises(Refused, match="file_type_not_allowed"):
        await try_again(platform)


async def test_an_equal_file_of_another_post_is_not_taken_for_this_one(chat, start):
    await (await start()).send(CHANNEL, POST, "another")
    await try_again(await start())
    assert len(shared(chat)) == 2


@pytest.mark.parametrize("fault", [None, "commit_then_drop"])
async def test_a_file_can_open_a_dm(chat, start, fault):
    platform = await start()
    dm = await platform.dm_with(chat.bob)
    chat.holds_shares = True
    chat.scopes.remove("files:read")
    if fault:
        chat.faults.append(fault)
        with pytest.raises(ChatError):
            await platform.send(dm, POST, "k")
        assert await platform.find(dm, POST, "k", 0) is None
    await platform.send(dm, POST, "k")
    assert shared(chat) == [{"रिपोर्ट.csv": b"a,b"}]
    assert chat.posts()[0].channel == "D0BOB"


async def test_a_rejected_caption_does_not_cost_the_file(chat, start):
    chat.rejected_blocks = {"context"}
    platform = await start()
    file_id = await platform.send(CHANNEL, POST, "k")
    assert shared(chat) == [{"रिपोर्ट.csv": b"a,b"}]
    assert await platform.find(CHANNEL, POST, "k", 0) == file_id
