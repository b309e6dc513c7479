"""The daemon, when a stranger adds its bot to a server of their own."""

import pytest

from tests.standins.discord_world import FOREIGN_CHANNEL, FOREIGN_GUILD, GUILD

pytestmark = pytest.mark.slow

JOINED = "the bot is in a Discord server whose members `*` does not mean"


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_star_does_not_mean_a_server_that_comes_later(site, chat):
    await site.start()
    await site.until(lambda: site.sql("SELECT id FROM discord_guilds") == [(GUILD,)])
    chat.add_bot_to_foreign_guild()
    await site.until(lambda: site.events(JOINED))
    stranger = {"user": chat.stranger, "channel": FOREIGN_CHANNEL}
    await site.ask("hello", "You are not allowed", **stranger)

    await site.stop()
    await site.start(DISCORD_GUILDS=f"{GUILD},{FOREIGN_GUILD}")
    await site.ask("hello again", "hello again", **stranger)
