"""One daemon serves Slack and Discord, and one of them fails."""

import asyncio
import os
import socket

import aiohttp
import pytest

from tests.e2e.harness import on_both
from tests.programs import free_port
from tests.standins.discord import FakeDiscord
from tests.standins.slack import FakeSlack

pytestmark = pytest.mark.slow


@pytest.fixture
async def other(site, chat):
    """The platform that `chat` is not."""
    async with FakeDiscord() if isinstance(chat, FakeSlack) else FakeSlack() as server:
        site.env |= server.env | {"HEALTH_PORT": str(free_port())}
        yield server
        await site.close()


def name_of(server):
    return "slack" if isinstance(server, FakeSlack) else "discord"


async def get(site, path):
    url = f"http://127.0.0.1:{site.env['HEALTH_PORT']}{path}"
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.text()


@on_both
async def test_a_platform_that_is_out_of_reach_at_the_start(site, chat, other):
    nowhere = {f"{name_of(other).upper()}_API_URL": f"http://127.0.0.1:{free_port()}/"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = os.urandom(8).hex()
        systemd.bind(f"\0{address}")
        systemd.setblocking(False)
        await site.start(NOTIFY_SOCKET=f"@{address}", WATCHDOG_USEC="300000", **nowhere)
        heard = [await asyncio.get_running_loop().sock_recv(systemd, 99) for _ in range(2)]
    assert heard == [b"READY=1", b"WATCHDOG=1"]
    await site.ask("still served", "still served")
    assert await get(site, "/readyz") == (503, f"not connected: {name_of(other)}\n")
    await site.until(lambda: len(site.events("cannot log in")) >= 3)
    await site.stop()
    assert "Unclosed" not in site.output


@on_both
async def test_one_token_is_reset_and_then_the_other(site, chat, other):
    await site.start()
    await site.until(lambda: other.connected)
    await other.revoke()
    await site.until(lambda: site.events("degraded"))
    await site.ask("still served", "still served")
    assert await get(site, "/readyz") == (503, f"not connected: {name_of(other)}\n")

    await chat.revoke()
    assert await site.exited() == 1
    last_words = site.output.rpartition("threadhand: ")[2]
    assert "SLACK_" in last_words and "DISCORD_BOT_TOKEN" in last_words
