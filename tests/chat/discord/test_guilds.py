"""A stranger adds the bot to a server of their own."""

from functools import partial

import pytest
from structlog.testing import capture_logs

from gateway.model.chat import Place
from gateway.store import discord_guilds
from gateway.store.database import Database
from tests.chat.discord.conftest import stop
from tests.standins.chat import until
from tests.standins.discord_world import (
    CHANNEL,
    DM,
    FOREIGN_CHANNEL,
    FOREIGN_GUILD,
    FOREIGN_ROLE,
    GUILD,
)

HOME, ABROAD, DIRECT = (Place("discord", channel) for channel in (CHANNEL, FOREIGN_CHANNEL, DM))


@pytest.fixture
def advice():
    """How to admit each server that the log has warned of."""
    with capture_logs() as entries:
        yield lambda: [entry["to_admit_it"] for entry in entries if "to_admit_it" in entry]


async def test_only_the_servers_seen_first_count_even_after_a_restart(
    chat, start, heard, advice, tmp_path
):
    async with Database(tmp_path / "test.db") as db:
        first_seen = partial(db.write, discord_guilds.first_seen)
        bot = await start(heard, first_seen=first_seen)
        assert not (await bot.person(chat.bob, HOME)).is_guest
        await stop(bot)

        chat.add_bot_to_foreign_guild()
        bot = await start(heard, first_seen=first_seen)
        assert await until(advice) == [f"set DISCORD_GUILDS={GUILD},{FOREIGN_GUILD} and restart"]
        await heard.of(await chat.say("hi", user=chat.stranger, channel=FOREIGN_CHANNEL))
        for place in (ABROAD, DIRECT):
            stranger = await bot.person(chat.stranger, place)
            assert (stranger.of_other_server, stranger.groups) == (True, {FOREIGN_ROLE})

        chat.world.foreign_roles[chat.alice] = []
        for place in (HOME, ABROAD, DIRECT):
            assert not (await bot.person(chat.alice, place)).is_guest


async def test_named_servers_take_the_place_of_those_seen_first(chat, start, heard, advice):
    bot = await start(heard, guilds=[FOREIGN_GUILD])
    chat.add_bot_to_foreign_guild()
    await heard.of(await chat.say("hi", user=chat.stranger, channel=FOREIGN_CHANNEL))
    assert not (await bot.person(chat.stranger, ABROAD)).is_guest
    assert (await bot.person(chat.bob, HOME)).of_other_server
    assert await until(advice) == [f"set DISCORD_GUILDS={FOREIGN_GUILD},{GUILD} and restart"]
