"""The tests' own sandboxes lead to no server but a test's."""

import socket
from unittest.mock import AsyncMock, Mock

import aiohappyeyeballs
import aiohttp
import pytest

from gateway.host.network.transport.dialer import Dialer
from tests.sandboxes import only_own_servers


async def test_the_proxy_and_the_relay_reach_only_a_server_of_the_tests(monkeypatch):
    look_up, connect = Mock(), AsyncMock(side_effect=TimeoutError)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(aiohappyeyeballs, "start_connection", connect)
    dialer = Dialer(Mock())
    with socket.socket() as server, only_own_servers() as kept_off:
        server.bind(("127.0.0.1", 0))
        _, port = server.getsockname()
        with pytest.raises(socket.gaierror):
            await dialer.look_up("vendor.example")
        with pytest.raises(ConnectionRefusedError):
            await dialer.connect(["127.0.0.1"], port)
        async with aiohttp.ClientSession() as session:
            for host in ("model.example", f"127.0.0.1:{port}"):
                with pytest.raises(aiohttp.ClientConnectorError):
                    await session.get(f"http://{host}")
        assert kept_off == [
            "vendor.example",
            f"127.0.0.1:{port}",
            "model.example",
            f"127.0.0.1:{port}",
        ]
        assert not (look_up.called or connect.called)

        server.listen()
        with pytest.raises(TimeoutError):
            await dialer.connect(["127.0.0.1"], port)
    dialer.close()
