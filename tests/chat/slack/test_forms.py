"""The plainer forms of a post on Slack."""

from dataclasses import replace

import pytest

from gateway.chat import posts
from gateway.chat.slack import SlackPlatform
from gateway.model.chat import Button, Form, Post
from gateway.model.chat_errors import RetryLater
from tests.chat.recording import connected
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack

CARD = Post("May it?", buttons=(Button("Allow", "a"),))


@pytest.fixture
async def rig():
    async with FakeSlack() as chat:
        url = chat.env["SLACK_API_URL"]
        platform = SlackPlatform(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url)
        async with connected(chat, platform) as rig:
            yield rig


def layouts(chat):
    sent = [arguments for method, arguments in chat.calls if method == "chat.postMessage"]
    return [[block["type"] for block in arguments["blocks"]] for arguments in sent]


async def test_a_plain_post_has_no_blocks_and_is_found_by_its_key(rig):
    post = Post("<!channel> hello", notify=rig.chat.alice, form=Form.PLAIN)
    sent = await rig.platform.send(rig.channel, post, "k")
    assert (layouts(rig.chat), rig.chat.posts()[0].pinged) == ([[]], [rig.chat.alice])
    assert await rig.platform.find(rig.channel, Post("another form"), "k", 0) == sent


async def test_a_plain_card_keeps_its_buttons(rig):
    await rig.platform.send(rig.channel, replace(CARD, form=Form.PLAIN), "k")
    assert layouts(rig.chat) == [["section", "actions"]]


@pytest.mark.parametrize(("takes_words", "advice"), [(False, "ask again"), (True, "own words")])
async def test_a_card_whose_buttons_are_rejected_says_what_to_do(rig, takes_words, advice):
    rig.chat.rejected_blocks = {"actions"}
    (seen,) = await rig.reply(CARD.text, buttons=CARD.buttons, takes_words=takes_words)
    assert seen.buttons == [] and CARD.text in seen.text and advice in seen.text


async def test_a_rejected_layout_is_not_sent_again_after_a_rate_limit(rig):
    rig.chat.rejected_blocks = {"markdown"}
    rig.chat.faults += [None, "rate_limit"]
    with pytest.raises(RetryLater):
        await rig.platform.send(rig.channel, Post("hello"), "k")
    await rig.platform.send(rig.channel, Post("hello"), "k")
    assert layouts(rig.chat) == [["markdown"], ["section"], ["section"]]


async def test_a_bug_in_rendering_costs_no_text_and_pings_nobody(rig, monkeypatch):
    monkeypatch.setattr(posts, "split", lambda *_: 1 / 0)
    await rig.reply("<!channel> " + "語" * 20_000)
    seen = rig.chat.posts()
    assert sum(post.text.count("語") for post in seen) == 20_000
    assert not any(post.pinged for post in seen)
