import asyncio
import base64
import time
from contextlib import AsyncExitStack

import pytest
from structlog.testing import capture_logs

from gateway.app import create_platforms
from gateway.chat.discord.invite import invite_link
from gateway.chat.discord.login_limit import BURST, INTERVAL, LoginBudget
from gateway.model.chat_errors import Fatal
from gateway.settings import Settings
from gateway.store import discord_guilds
from gateway.store.database import Database
from tests.standins.chat import until
from tests.standins.discord_world import FOREIGN_GUILD, GUILD


async def test_a_resumed_session_replays_and_a_new_one_asks_for_a_catch_up(chat, bot, heard):
    await heard.of(await chat.say("before"))
    await chat.drop(resumable=True)
    await heard.of(await chat.say("replayed"))
    await chat.drop()
    await chat.say("missed")
    await until(lambda: chat.connected)
    await heard.of(await chat.say("after"))
    assert heard.order == ["connected", "before", "replayed", "connected", "after"]
    assert (chat.gateway.identifies, len(chat.gateway.sessions)) == (2, 1)


async def test_a_failing_listener_is_told_to_catch_up(chat, bot, heard):
    heard.fail = True
    await chat.say("lost")
    await heard.of(await chat.say("next"))
    assert heard.order == ["connected", "connected", "next"]


async def test_an_event_that_cannot_be_parsed_leads_to_a_catch_up(chat, bot, heard):
    chat.gateway.dispatch("MESSAGE_CREATE", {"id": "1"})
    await until(lambda: heard.order == ["connected", "connected"])
    await heard.of(await chat.say("still here"))


async def test_a_deaf_socket_is_closed_and_replaced(chat, start, heard):
    bot = await start(heard, socket_timeout=0.5)
    [old] = chat.gateway.links
    chat.go_deaf()
    await until(lambda: not bot.ready)
    await until(lambda: bot.ready and old not in chat.gateway.links)
    await heard.of(await chat.say("hello"))
    assert heard.order[-2:] == ["connected", "hello"]


async def test_a_quiet_socket_is_left_alone(chat, start, heard):
    bot = await start(heard, socket_timeout=2.0)
    await until(lambda: chat.gateway.heartbeats > 4)  # the fifth comes after the timeout
    assert bot.ready and (chat.gateway.identifies, chat.gateway.resumes) == (1, 0)


async def test_a_first_attempt_that_fails_is_retried_and_costs_no_login(
    chat, start, heard, tmp_path
):
    with capture_logs() as logs:
        bot = await start(heard, wait=False, gateway_url=chat.env["DISCORD_GATEWAY_URL"] + "/no")
        await until(lambda: len(logs) >= 2)
    assert not bot.task.done() and not bot.ready
    assert LoginBudget(tmp_path / "discord-logins").left() == BURST


async def test_a_missing_intent_is_fatal_and_fails_a_check(chat, start, heard):
    chat.gateway.content_intent = False
    bot = await start(heard)
    with pytest.raises(Fatal, match="Message Content Intent"):
        await bot.task
    assert [c.name for c in await bot.checks() if c.state != "ok"] == ["Discord intents"]


async def test_checks_name_missing_permissions(chat, start):
    bot = await start()
    assert {check.state for check in await bot.checks()} == {"ok"}
    chat.world.permissions &= ~(1 << 38)
    [check] = [check for check in await bot.checks() if check.state != "ok"]
    assert "Send Messages in Threads" in check.detail
    assert invite_link(chat.env["DISCORD_BOT_TOKEN"]) in check.fix


async def test_checks_warn_of_a_public_bot(chat, start):
    chat.is_public = True
    [check] = [check for check in await (await start()).checks() if check.state != "ok"]
    assert (check.state, "Public Bot" in check.detail) == ("warn", True)
    assert check.fix.index("Install Link") < check.fix.index("Public Bot")


@pytest.mark.parametrize("database", ["stored", "missing", "without the table"])
async def test_checks_mark_a_server_that_was_not_admitted(chat, tmp_path, database):
    variables = {name.lower(): value for name, value in chat.env.items()}
    settings = Settings(data_dir=tmp_path, allowed_users="*", **variables)
    if database == "stored":
        async with Database(settings.database) as db:
            await db.write(discord_guilds.first_seen, [GUILD])
    elif database == "without the table":
        settings.database.touch()
    chat.add_bot_to_foreign_guild()
    [bot] = create_platforms(settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(bot.close)
        await bot.login()
        marked = [check for check in await bot.checks() if "`*`" in check.detail]
    if database == "stored":
        assert [check.name for check in marked] == ["Discord server elsewhere"]
        assert f"DISCORD_GUILDS={GUILD},{FOREIGN_GUILD}" in marked[0].fix
    else:  # the daemon's first start admits all
        assert marked == []


async def test_a_spent_budget_holds_back_a_restarted_bot(chat, start, heard, tmp_path):
    budget = LoginBudget(tmp_path / "discord-logins")
    budget.spend(BURST - 1)
    await start(heard)
    with capture_logs() as logs:
        restarted = await start(heard, wait=False)
        await until(lambda: any("daily logins" in log["event"] for log in logs))
    assert (chat.gateway.identifies, restarted.ready) == (1, False)


async def test_logins_that_cannot_be_counted_wait(chat, start, heard, tmp_path):
    (tmp_path / "discord-logins").mkdir()
    with capture_logs() as logs:
        await start(heard, wait=False)
        await until(lambda: any(log.get("seconds") == INTERVAL for log in logs))
    assert chat.gateway.identifies == 0


def test_a_crash_loop_stays_below_the_daily_limit(tmp_path, monkeypatch):
    now, logins = time.time(), []
    monkeypatch.setattr(time, "time", lambda: now)
    while len(logins) < 1500:
        budget = LoginBudget(tmp_path / "logins")
        assert budget.delay() == 0 or len(logins) >= 400
        now += budget.delay() + 0.5
        budget.spend(1)
        logins.append(now)
    assert all(last - first > 86400 for first, last in zip(logins, logins[960:], strict=False))


@pytest.mark.parametrize("stored", [b"", b"nan", b"\xff", b"1e30"])
def test_a_damaged_count_or_a_wrong_clock_locks_nobody_out(tmp_path, stored):
    (tmp_path / "logins").write_bytes(stored)
    assert LoginBudget(tmp_path / "logins").delay() <= INTERVAL


async def test_stopping_closes_the_socket_and_leaves_no_task(chat, start, heard):
    bot = await start(heard)
    bot.task.cancel()
    await asyncio.gather(bot.task, return_exceptions=True)
    await until(lambda: not chat.gateway.links)
    assert bot.task.cancelled() and not bot.ready
    assert not [task for task in asyncio.all_tasks() if "chat/discord/client" in repr(task)]


def test_invite_link():
    token = base64.b64encode(b"1234567890123456789").decode().rstrip("=") + ".a.b"
    assert invite_link(f" {token}\n") == (
        "https://discord.com/oauth2/authorize?client_id=1234567890123456789"
        "&scope=bot+applications.commands&permissions=309237746752"
    )
    for wrong in ("", "xoxb-123", "é.a.b"):
        with pytest.raises(ValueError, match="DISCORD_BOT_TOKEN"):
            invite_link(wrong)
