import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from backends.tools import mcp
from backends.types import Access, BackendAdapterConfig, ToolStatus, TurnRequest
from tests.backends.tools.person import Person

WRITE = {"file_path": "a.txt", "content": "written"}


@asynccontextmanager
async def connected(access=Access.ASK, mode="legacy"):
    async with (
        mcp.serve_tools(BackendAdapterConfig(), access) as server,
        httpx2.AsyncClient(headers=server.headers, trust_env=False, timeout=None) as http,
        Client(streamable_http_client(server.url, http_client=http), mode=mode) as client,
    ):
        yield server, client


def turn(server, directory, person):
    request = TurnRequest(prompt="", directory=directory, access=Access.ASK)
    return server.during_call(request, person.on_event, person.authorize)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_each_call_goes_to_the_turn_that_is_running(tmp_path, mode):
    first, second = Person(), Person()
    first.allows = lambda call: False
    async with connected(mode=mode) as (server, client):
        assert (await client.call_tool("write", WRITE)).is_error
        async with turn(server, tmp_path, first):
            assert (await client.call_tool("write", WRITE)).is_error
        assert not (tmp_path / "a.txt").exists()
        async with turn(server, tmp_path, second):
            assert (await client.call_tool("write", WRITE)).content[0].text == "Created a.txt."
    assert (tmp_path / "a.txt").read_text() == "written"
    assert len(first.asked) == len(second.asked) == 1
    assert [event.status for event in second.events] == [ToolStatus.RUNNING, ToolStatus.DONE]


async def test_the_list_follows_the_access_and_needs_the_token():
    async with connected(Access.READ_ONLY) as (server, client):
        assert [t.name for t in (await client.list_tools()).tools] == ["read", "glob", "grep"]
        async with httpx2.AsyncClient(trust_env=False) as http:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert (await http.post(server.url, json={}, headers=headers)).status_code == 401


async def test_a_waiting_call_shows_progress_and_ends_with_its_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp, "PROGRESS_SECONDS", 0.01)
    person, progressed = Person(), asyncio.Event()
    person.allows = lambda call: asyncio.Event().wait()

    async def progress(*_):
        progressed.set()

    async with connected() as (server, client):
        async with turn(server, tmp_path, person):
            call = asyncio.create_task(client.call_tool("write", WRITE, progress_callback=progress))
            await progressed.wait()
        assert (await call).content[0].text == "The turn was stopped."
    assert not (tmp_path / "a.txt").exists()


async def test_a_call_that_the_agent_gives_up_on_is_withdrawn(tmp_path):
    person, asked, withdrawn = Person(), asyncio.Event(), asyncio.Event()

    async def wait(call):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    person.allows = wait
    async with connected() as (server, client), turn(server, tmp_path, person):
        call = asyncio.create_task(client.call_tool("write", WRITE))
        await asked.wait()
        call.cancel()
        await asyncio.wait([call])
        await asyncio.wait_for(withdrawn.wait(), 30)


async def test_sessions_share_a_port_and_each_token_leads_to_its_own_tools():
    async with connected(Access.READ_ONLY) as (reader, readers_client):
        async with connected(Access.ASK) as (writer, writers_client):
            assert reader.url == writer.url
            assert "write" in [tool.name for tool in (await writers_client.list_tools()).tools]
        assert "write" not in [tool.name for tool in (await readers_client.list_tools()).tools]
        async with httpx2.AsyncClient(headers=writer.headers, trust_env=False) as http:
            assert (await http.post(writer.url, json={})).status_code == 401
