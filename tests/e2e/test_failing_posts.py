"""One post that a platform will not take silences nothing."""

import json

import pytest

from tests.e2e.harness import on_both
from tests.standins.discord_api import Api
from tests.standins.discord_world import ApiError
from tests.standins.slack import FakeSlack
from tests.standins.slack_rules import SlackError

pytestmark = pytest.mark.slow

# Slack's code, and Discord's response.
FAULTS = {
    "refusal": ("msg_too_long", (400, 200000, "Message was blocked by automatic moderation")),
    "server error": ("internal_error", (500, 0, "Internal Server Error")),
}


@pytest.fixture(params=FAULTS)
def odd_posts_fail(request, monkeypatch):
    code, response = FAULTS[request.param]
    content, check_post = FakeSlack._content, Api._check_post

    def spoiled_content(slack, arguments):
        if "ODD" in json.dumps(arguments):
            raise SlackError(code)
        return content(slack, arguments)

    def spoiled_check(discord, channel, body, uploads):
        if "ODD" in json.dumps(body):
            raise ApiError(*response)
        check_post(discord, channel, body, uploads)

    monkeypatch.setattr(FakeSlack, "_content", spoiled_content)
    monkeypatch.setattr(Api, "_check_post", spoiled_check)


@on_both
async def test_a_notice_takes_its_place_and_later_posts_follow(site, chat, odd_posts_fail):
    await site.start(SESSION_SCOPE="channel")
    await chat.say("ODD")
    await chat.say("later")
    await site.until(lambda: site.posts("later"), timeout=240)
    await site.idle()
    notice, later = chat.posts()
    assert "could not be posted" in notice.text and notice.pinged == [chat.alice]
    assert "later" in later.text
    (kept,) = site.root.rglob("undelivered/*.md")
    assert "ODD" in kept.read_text() and kept.name in notice.text
