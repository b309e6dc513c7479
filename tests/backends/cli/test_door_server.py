"""The door and its MCP server, as the MCP project's own client meets them."""

import asyncio
import gc
import json
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from backends.cli import door_server, doorkeeper
from backends.cli.door import Callbacks
from backends.cli.doorkeeper import Doorkeeper
from backends.toolbox import ToolOutput
from backends.tools.calls import as_image
from backends.types import Access, BackendAdapterConfig, ToolState, ToolStatus, TurnRequest
from tests.backends.harness import until
from tests.backends.supplied import Notebook
from tests.backends.tools.person import PNG, Person

WRITE = {"file_path": "a.txt", "content": "written"}
SAVE = {"name": "notes__save", "arguments": {"text": "one"}}


@pytest.fixture
async def door():
    door = Doorkeeper(BackendAdapterConfig(), offers_built_in_tools=True)
    yield door
    await door.close()


def call_with(tools=(), directory=Path(), access=Access.ASK, **fields):
    return TurnRequest(prompt="", directory=directory, access=access, tools=tools, **fields)


def http_for(door_pass):
    return httpx2.AsyncClient(headers=door_pass.headers, trust_env=False, timeout=None)


@asynccontextmanager
async def connected(door_pass, mode="legacy"):
    async with (
        http_for(door_pass) as http,
        Client(streamable_http_client(door_pass.url, http_client=http), mode=mode) as client,
    ):
        yield client


@asynccontextmanager
async def prompt(door, request, person):
    """Yields the pass, and the callbacks for the CLI."""
    door_pass = await door.pass_for(request)
    callers = Callbacks(person.on_event, person.authorize)
    async with door.during_prompt(door_pass, request, callers) as for_cli:
        yield door_pass, for_cli
    door.note_session(door_pass, request.session_id)


def undecided():
    person = Person()
    person.allows = lambda call: asyncio.Event().wait()
    return person


def statuses(person):
    return [event.status for event in person.events]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_each_call_goes_to_the_turn_that_is_running(door, tmp_path, mode):
    first, second = Person(), Person()
    first.allows = lambda call: False
    request = call_with(directory=tmp_path, session_id="one")
    door_pass = await door.pass_for(request)
    door.note_session(door_pass, "one")
    async with connected(door_pass, mode) as client:
        assert (await client.call_tool("write", WRITE)).content[0].text == "No turn is running."
        async with prompt(door, request, first):
            assert (await client.call_tool("write", WRITE)).is_error
        assert not (tmp_path / "a.txt").exists()
        async with prompt(door, request, second):
            assert (await client.call_tool("write", WRITE)).content[0].text == "Created a.txt."
    assert (tmp_path / "a.txt").read_text() == "written"
    assert len(first.asked) == len(second.asked) == 1
    assert statuses(second) == [ToolStatus.RUNNING, ToolStatus.DONE]


async def test_each_token_leads_to_its_own_tools_and_no_other_to_any(door):
    reader = await door.pass_for(call_with(Notebook().tools, access=Access.READ_ONLY))
    writer = await door.pass_for(call_with())
    async with connected(reader) as readers, connected(writer) as writers:
        listed = [tool.name for tool in (await readers.list_tools()).tools]
        assert listed == ["read", "glob", "grep", "notes__save"]
        assert (await writers.list_tools()).tools[-1].name == "bash"
    async with httpx2.AsyncClient(trust_env=False) as http:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert (await http.post(reader.url, json={}, headers=headers)).status_code == 401


async def test_a_message_that_makes_no_sense_gets_an_error(door):
    door_pass = await door.pass_for(call_with())
    codes = {
        b"\xff{": -32600,
        b"[]": -32600,
        b'{"id": 1, "method": "tools/call", "params": []}': -32602,
        b'{"id": 1, "method": "resources/list"}': -32601,
    }
    async with http_for(door_pass) as http:
        for content, code in codes.items():
            assert (await http.post(door_pass.url, content=content)).json()["error"]["code"] == code
        assert (await http.get(door_pass.url)).status_code == 405


async def test_a_waiting_call_shows_progress_and_ends_with_its_turn(door, monkeypatch):
    monkeypatch.setattr(door_server, "PROGRESS_SECONDS", 0.01)
    notebook, progressed = Notebook(), asyncio.Event()

    async def progress(*_):
        progressed.set()

    request = call_with(notebook.tools, session_id="one")
    door.note_session(door_pass := await door.pass_for(request), "one")
    async with connected(door_pass) as client:
        async with prompt(door, request, undecided()):
            call = asyncio.create_task(client.call_tool(**SAVE, progress_callback=progress))
            await progressed.wait()
        assert (await call).content[0].text == "The call was stopped."
    assert notebook.saved == []


@pytest.mark.parametrize("how", ["says so", "hangs up"])
async def test_a_call_that_the_agent_gives_up_on_is_withdrawn(door, how):
    person = undecided()
    async with (
        prompt(door, call_with(Notebook().tools), person) as (door_pass, _),
        http_for(door_pass) as http,
    ):
        message = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": SAVE}
        async with http.stream("POST", door_pass.url, json=message):
            await until(lambda: person.asked)
            if how == "says so":
                notice = {"method": "notifications/cancelled", "params": {"requestId": 7}}
                await http.post(door_pass.url, json=notice)
                await until(lambda: len(person.events) == 2)
        await until(lambda: len(person.events) == 2)
    assert statuses(person) == [ToolStatus.RUNNING, ToolStatus.FAILED]


async def test_a_tool_runs_in_its_turns_context_and_may_show_an_image_or_break(door, caplog):
    turn = ContextVar("turn")

    async def run(arguments):
        return ToolOutput(turn.get() + arguments["text"], (as_image(PNG),))

    request, person = call_with((replace(Notebook().tools[0], run=run),)), Person()
    await door.pass_for(request)  # the server starts in an earlier turn
    turn.set("second-")
    async with prompt(door, request, person) as (door_pass, _), connected(door_pass) as client:
        text, image = (await client.call_tool(**SAVE)).content
        assert (text.text, image.mime_type) == ("second-one", "image/png")
        assert (await client.call_tool("notes__save", {})).is_error
    assert person.events[-1].status is ToolStatus.FAILED
    assert "KeyError" in caplog.text


async def test_people_can_read_the_arguments_and_see_what_is_invisible(door):
    person, text = Person(), "Größe 日本\u202e\ud800"
    async with (
        prompt(door, call_with(Notebook().tools), person) as (door_pass, _),
        http_for(door_pass) as http,
    ):
        params = SAVE | {"arguments": {"text": text}}
        message = {"id": 1, "method": "tools/call", "params": params}
        await http.post(door_pass.url, content=json.dumps(message))
    assert person.asked[0].detail == r'{"text": "Größe 日本\u202e\ud800"}'


async def test_the_clis_own_word_is_kept_back_only_for_a_tool_that_was_offered(door):
    person = Person()
    ours = ToolState(id="1", name="mcp__threadhand__notes__save", by_subagent="Find it")
    other = ToolState(id="2", name="mcp__threadhand__notes__erase")
    async with prompt(door, call_with(Notebook().tools), person) as (door_pass, for_cli):
        for state in (ours, other):
            await for_cli.on_event(state)
            assert (await for_cli.authorize(state)).allowed
        assert person.asked == person.events == [other]
        async with connected(door_pass) as client:
            await client.call_tool(**SAVE)
    assert (person.asked[-1].name, person.asked[-1].by_subagent) == (Notebook.full_name, "Find it")


async def test_a_session_keeps_its_pass_until_its_tools_change(door):
    first = await door.pass_for(call_with(Notebook().tools))
    door.note_session(first, "one")
    assert await door.pass_for(call_with(Notebook().tools, session_id="one")) == first
    assert await door.pass_for(call_with(session_id="one", compact=True)) == first
    assert await door.pass_for(call_with(Notebook().tools, session_id="two")) != first
    assert await door.pass_for(call_with(Notebook("other").tools, session_id="one")) != first


async def test_old_passes_are_forgotten_but_never_one_in_use(monkeypatch):
    monkeypatch.setattr(doorkeeper, "MAX_SESSIONS", 2)
    door, notebook = Doorkeeper(BackendAdapterConfig(), offers_built_in_tools=False), Notebook()
    async with prompt(door, call_with(notebook.tools), Person()) as (in_use, _):
        door.note_session(in_use, "in use")
        headers = []
        for session_id in "abc":
            door_pass = await door.pass_for(call_with(notebook.tools))
            door.note_session(door_pass, session_id)
            headers.append(door_pass.headers)
        gc.collect()
        async with connected(in_use) as client, http_for(in_use) as http:
            await client.call_tool(**SAVE)
            assert (await http.post(in_use.url, headers=headers[0])).status_code == 401
    await door.close()
    assert notebook.saved == ["one"]
