"""Threads, buttons and slash commands against an emulator that we did not write."""

import asyncio
from contextlib import asynccontextmanager

import discord
import pytest
import simcord

from gateway.chat.discord import DiscordPlatform
from gateway.model.chat import Button, Place, Post, Press, Reply
from gateway.model.chat_errors import Detour, NotAllowedHere
from gateway.model.menu import MenuCommand, Option, Privacy
from gateway.model.runner import File
from tests.standins.chat import until

COMMANDS = [
    MenuCommand("steer", "Correct the turn", (Option("text", "What to do", is_required=True),)),
    MenuCommand("status", "What runs", (Option("show", "What", choices=("all",)),), Privacy.ALWAYS),
]


@pytest.fixture
def make(tmp_path):
    def make():
        platform = DiscordPlatform(token="dummy", state_dir=tmp_path, commands=COMMANDS)
        platform._client.stay_connected = asyncio.Event().wait  # simcord feeds events in itself
        return platform

    return make


@asynccontextmanager
async def listening(env, platform, heard):
    with env.time_context():
        task = asyncio.create_task(platform.listen(heard))
        await until(lambda: platform._client._subscribers)
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


def populate(env):
    guild = env.create_guild()
    return guild.create_text_channel("dev"), guild.add_member(env.create_user("alice"))


async def test_a_thread(make, heard):
    bot = make()
    async with simcord.run(bot._client) as env, listening(env, bot, heard):
        channel, alice = populate(env)
        await alice.send(channel, f"<@{bot._client.own_id}> fix it")
        [asked] = await until(lambda: heard.messages)
        assert (asked.text, asked.addressed) == ("fix it", True)

        place = Place("discord", asked.place.channel, asked.id)
        assert [message async for message in bot.history(place, 0)] == []
        reply = Reply("word " * 500, title="fix it", files=(File("a.txt", b"x"),))
        posts = bot.split(reply)
        ids = [await bot.send(place, post, f"k{n}") for n, post in enumerate(posts)]
        [thread] = channel.threads
        assert (str(thread.id), thread.name) == (asked.id, "fix it")
        assert [str(message.id) for message in thread.history()][-3:] == ids
        assert [await bot.find(place, post, f"k{n}", 0) for n, post in enumerate(posts)] == ids

        await alice.send(thread, "thanks")
        [thanks] = await until(lambda: [m for m in heard.messages if m.text == "thanks"])
        assert thanks.place == place
        assert [m.id for m in await bot.above(thanks, 0, 2)] == [asked.id, *ids[1:]]


async def test_a_button_after_a_restart(make, heard):
    before, after = make(), make()
    async with simcord.run(before._client) as env:
        channel, alice = populate(env)
        place = Place("discord", str(channel.id))
        card = Post("May I?", buttons=(Button("Allow", "allow:7", "primary"), Button("Deny", "no")))
        sent = await before.send(place, card, "a")
        await env.restart_bot(after._client)
        async with listening(env, after, heard):
            heard.note = "Noted."
            result = await alice.click(channel.last_message, label="Allow")
            [note] = await until(lambda: result.followups)
            assert heard.presses == [Press(place, str(alice.id), "allow:7")]
            assert (note.content, note.ephemeral) == ("Noted.", True)

            await after.edit(place, sent, Post("Allowed by alice"))
            [card] = channel.history(viewer=env.guild.owner)
            assert (card.content, card.components) == ("Allowed by alice", [])


async def test_a_slash_command(make, heard):
    bot = make()
    async with simcord.run(bot._client) as env, listening(env, bot, heard):
        channel, alice = populate(env)
        await until(lambda: alice.available_commands(channel))
        await alice.slash(channel, "steer", text="use the cache")
        [message] = await until(lambda: heard.messages)
        assert (message.text, message.author) == ("!steer use the cache", str(alice.id))
        assert message.id == str(channel.last_message.id)


async def test_a_private_answer(make, heard):
    bot = make()
    async with simcord.run(bot._client) as env, listening(env, bot, heard):
        channel, alice = populate(env)
        await until(lambda: alice.available_commands(channel))
        result = await alice.slash(channel, "status", show="all")
        [message] = await until(lambda: heard.messages)
        assert (message.text, message.is_private) == ("!status all", True)

        reply = Reply("Idle.", files=(File("log.md", b"x"),), private_to=message.id)
        for number, post in enumerate(bot.split(reply)):
            await bot.send(message.place, post, f"k{number}")
        assert result.response.content.startswith("Idle.")
        assert [each.ephemeral for each in (result.response, *result.followups)] == [True, True]
        assert channel.history(viewer=env.guild.owner) == []


async def test_a_button_on_a_private_answer(make, heard):
    bot = make()
    async with simcord.run(bot._client) as env, listening(env, bot, heard):
        channel, alice = populate(env)
        await until(lambda: alice.available_commands(channel))
        listed = await alice.slash(channel, "status", show="all")
        [message] = await until(lambda: heard.messages)
        post = Post("One.", buttons=(Button("Pause 1", "pause:1"),), private_to=message.id)
        await bot.send(message.place, post, "a")

        heard.note = "Noted."
        result = await alice.click(listed.response, label="Pause 1")
        [note] = await until(lambda: result.followups)
        assert heard.presses == [Press(message.place, str(alice.id), "pause:1")]
        assert (note.content, note.ephemeral) == ("Noted.", True)


async def test_a_channel_that_is_closed_to_the_bot(make, heard):
    bot = make()
    async with simcord.run(bot._client) as env, listening(env, bot, heard):
        populate(env)
        silenced = discord.PermissionOverwrite(send_messages=False, create_public_threads=False)
        guild = env.guild
        channel = guild.create_text_channel("news", overwrites={guild.default_role: silenced})
        with pytest.raises(NotAllowedHere) as refusal:
            await bot.send(Place("discord", str(channel.id)), Post("Done."), "a")
        assert refusal.value.detour is Detour.DM
