import asyncio

import pytest
from structlog.testing import capture_logs

from gateway.chat.discord.slash import register_commands
from gateway.model.chat import Button, Place, Post, Press
from gateway.model.menu import MenuCommand, Option
from tests.standins.chat import until
from tests.standins.discord import FakeDiscord

CHANNEL = Place("discord", FakeDiscord.channel)
COMMANDS = [
    MenuCommand("new", "Forget the session"),
    MenuCommand("steer", "Correct the turn " * 9, (Option("text", "What to do"),)),
]
CARD = Post("May I?", buttons=(Button("Allow", "allow:7"), Button("Deny", "deny:7", "danger")))


async def test_a_button_outlives_a_restart_and_is_answered_while_the_listener_is_busy(
    chat, start, heard
):
    await (await start()).send(CHANNEL, CARD, "a")
    await start(heard)
    heard.gate, heard.note = asyncio.Event(), "Not yours to approve."
    await chat.say("slow")
    click = await chat.click(chat.posts()[0], "Deny", user=chat.bob)
    await until(lambda: click in chat.answered)
    heard.gate.set()
    assert await until(lambda: chat.notes) == [(chat.bob, heard.note)]
    await heard.of(await chat.say("next"))
    assert heard.presses == [Press(CHANNEL, chat.bob, "deny:7")]
    assert heard.order == ["connected", "slow", "deny:7", "next"]


async def test_a_press_that_fails_says_so(chat, bot, heard):
    await bot.send(CHANNEL, CARD, "a")
    await heard.of(chat.posts()[0])
    heard.fail = True
    await chat.click(chat.posts()[0], "Allow")
    assert "try again" in (await until(lambda: chat.notes))[0][1]


@pytest.mark.parametrize("channel", [FakeDiscord.channel, FakeDiscord.dm])
async def test_a_slash_command_is_a_message_live_and_in_history(chat, start, heard, channel):
    bot = await start(heard, commands=COMMANDS)
    echo = await chat.slash("steer", "use `x` @everyone", channel=channel)
    await heard.of(await chat.say("next"))
    message, _ = heard.messages
    assert (echo.text, echo.pinged) == ("/steer use `x` @everyone", [])
    assert (message.id, message.author) == (echo.id, chat.alice)
    assert (message.text, message.addressed) == ("!steer use `x` @everyone", True)
    assert (message.own, message.bot_name, message.direct) == (False, "", channel == chat.dm)
    assert await anext(bot.history(message.place, 0)) == message


async def test_commands_are_synced_only_when_they_change(chat, start, heard):
    def is_registering():
        running = [task.get_coro().__name__ for task in asyncio.all_tasks()]
        return register_commands.__name__ in running

    async def restart(commands):
        chat.calls.clear()
        await start(heard, commands=commands)
        await until(lambda: chat.calls[-1].name.endswith("commands"))
        await until(lambda: not is_registering())
        return chat.calls[-1].name == "set_commands"

    synced = [await restart(commands) for commands in (COMMANDS, COMMANDS[::-1], COMMANDS[:1])]
    assert synced == [True, False, True]


async def test_a_failed_sync_only_warns(chat, start, heard):
    chat.refuse["set_commands"] = 50001
    with capture_logs() as logs:
        await start(heard, commands=COMMANDS)
        await until(lambda: [log for log in logs if log["log_level"] == "warning"])
    assert (await heard.of(await chat.say("!new"))).text == "!new"
