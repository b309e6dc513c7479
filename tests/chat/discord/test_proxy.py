"""HTTPS_PROXY and NO_PROXY. The names under .test lead to the stand-in, on the loopback."""

import asyncio
import base64
import os

import aiohttp
import pytest
from yarl import URL

from gateway.chat.discord.proxy import proxy_to
from gateway.model.chat_errors import ChatError

# discord.py has no other way to give a proxy its password.
pytestmark = pytest.mark.filterwarnings("ignore:The 'proxy_auth' parameter is deprecated")


class ToLoopback(aiohttp.ThreadedResolver):
    async def resolve(self, host, *args, **kwargs):
        return await super().resolve("127.0.0.1", *args, **kwargs)


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", ToLoopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def proxy(chat):
    """Notes each connection's first request. It refuses a tunnel, and relays the rest."""
    heads, writers = [], []

    async def pipe(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        writers.append(writer)
        head = await reader.readuntil(b"\r\n\r\n")
        heads.append(head.decode())
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        writers.append(requests)
        requests.write(head)
        await asyncio.gather(pipe(reader, requests), pipe(answers, writer), return_exceptions=True)

    port = URL(chat.world.url).port
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://me:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        for writer in writers:
            writer.close()


@pytest.mark.parametrize("direct", ["", "api.test", "gateway.test", "files.test"])
async def test_each_host_goes_through_the_proxy_unless_it_is_listed(
    proxy, chat, start, heard, monkeypatch, tmp_path, direct
):
    address, heads = proxy
    monkeypatch.setenv("HTTP_PROXY", address)
    monkeypatch.setenv("NO_PROXY", direct)
    port = URL(chat.world.url).port
    chat.world.url = f"http://files.test:{port}"
    api, gateway = f"http://api.test:{port}/api/v10", f"ws://gateway.test:{port}/gateway"
    bot = await start(heard, api_url=api, gateway_url=gateway)
    message = await heard.of(await chat.say("see", files=[("a.txt", b"x", "")]))
    await bot.download(message, message.files[0], tmp_path / "a.txt")

    hosts = {URL(head.split()[1]).host for head in heads}
    assert hosts == {"api.test", "gateway.test", "files.test"} - {direct}
    assert all(base64.b64encode(b"me:hunter2").decode() in head for head in heads)


async def test_a_refused_tunnel_does_not_show_the_password(proxy, start, monkeypatch):
    address, heads = proxy
    monkeypatch.setenv("HTTPS_PROXY", address)
    with pytest.raises(ChatError, match="403") as failure:
        await start(api_url="https://api.test:1/api/v10")
    assert heads[0].startswith("CONNECT api.test:1 ")
    assert "hunter2" not in str(failure.value)
    assert proxy_to("wss://gateway.test")[0] == address.replace("me:hunter2@", "")


def test_a_socks_proxy_is_passed_over(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1080")
    assert proxy_to("https://api.test") == (None, None)
