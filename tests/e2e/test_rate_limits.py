"""Many long turns at once, under the limits that Slack and Discord document."""

import asyncio

import pytest

from tests.e2e.harness import PATIENCE
from tests.standins import slack_rules
from tests.standins.discord import FakeDiscord
from tests.standins.script import Reply

pytestmark = pytest.mark.slow

TURNS = 20


def slack_edits(slack):
    return sum(method == "chat.update" for method, _ in slack.calls)


async def test_twenty_long_turns_on_each_platform_never_meet_a_limit(site, chat, model):
    words = [f"word{number} " for number in range(600)]
    model.reply = lambda request: Reply(words, delay=1)
    async with FakeDiscord() as discord:
        site.use("openai", SESSION_SCOPE="thread", MAX_CONCURRENT_TURNS=str(2 * TURNS))
        await site.start(**discord.env)
        await site.until(lambda: len(site.events("caught up")) == 2)
        for service in (chat, discord):
            service.limits = True
            await asyncio.gather(*(service.say("work") for _ in range(TURNS)))

        # Slack counts by the minute, so the turns go on until they have used more than that.
        _, edits_a_minute = slack_rules.METHODS["chat.update"]
        await site.until(lambda: slack_edits(chat) > edits_a_minute, timeout=2 * PATIENCE)
        for service in (chat, discord):
            statuses = [post for post in service.posts() if "Stop" in post.buttons]
            assert len(statuses) == TURNS and all(status.edits for status in statuses)

        words.clear()  # which ends every stream
        await site.idle()
        for service in (chat, discord):
            assert [post.pinged for post in service.posts()] == [[service.alice]] * TURNS
        assert (chat.throttled, discord.throttled) == (0, 0)
        await site.stop()
