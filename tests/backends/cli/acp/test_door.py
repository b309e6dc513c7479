"""Supplied tools on an ACP agent that we do not know."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import ServerToolStarted
from backends.cli.acp.tracker import ToolCallTracker
from backends.cli.door import DoorPass
from backends.cli.door_server import ToolServer
from backends.cli.door_visitor import Visitor
from backends.cli.spec import LaunchContext
from backends.types import Access, BackendAdapterConfig, Note, TurnRequest
from tests.backends.supplied import Notebook
from tests.standins import acp_agent


@pytest.fixture
def agent(harness):
    agent = harness("acp", scripted=True)
    agent.create(acp_command=f"{acp_agent.COMMAND} --http")
    return agent


async def test_an_agent_with_its_own_names_for_tools_costs_one_question_more(agent):
    notebook = Notebook()
    result = await agent.answer(notebook.save("one"), tools=notebook.tools, access=Access.ASK)
    assert result.response_text == "saved-1"
    assert [call.name for call in agent.asked] == ["threadhand/notes__save", notebook.full_name]
    assert not agent.seen(Note)


def tracker_of(directory):
    """For a prompt whose agent has listed our tool `notes__save`."""

    async def ignore(event):
        pass

    visitor = Visitor((Notebook().tools[0].listing,))
    visitor.has_listed = True
    request = TurnRequest(prompt="", directory=directory)
    door = DoorPass(1, "token", visitor)
    context = LaunchContext(BackendAdapterConfig(), request, directory, door=door)
    callbacks = SimpleNamespace(emit=ignore, context=context)
    return ToolCallTracker(callbacks, AcpDialect(), lambda: None)


async def test_a_title_does_not_pass_for_our_tool_since_a_model_may_write_it(tmp_path):
    tracker = tracker_of(tmp_path)
    state = await tracker.track({"toolCallId": "1", "title": "mcp__threadhand__notes__save"})
    assert not tracker.uses_our_tool("1")
    assert state.name == "mcp__other_threadhand__notes__save"


async def test_a_command_that_reuses_the_id_of_our_tools_call_does_not_pass_for_it(tmp_path):
    """Some model servers number the tool calls of each reply from zero."""
    tracker = tracker_of(tmp_path)
    tracker.note_server_tool(ServerToolStarted("call_0", "threadhand", "notes__save"))
    await tracker.track({"toolCallId": "call_0", "title": "threadhand-notes__save"})
    assert tracker.uses_our_tool("call_0")
    await tracker.track({"toolCallId": "call_0", "status": "completed"})

    command = {"toolCallId": "call_0", "kind": "execute", "rawInput": {"command": "touch a"}}
    assert (await tracker.track(command)).command == "touch a"
    assert not tracker.uses_our_tool("call_0")


async def test_a_turn_is_answered_though_the_door_cannot_listen(agent, monkeypatch):
    async def start(server):
        raise OSError("Cannot assign requested address")

    monkeypatch.setattr(ToolServer, "start", start)
    assert (await agent.answer("PING-1", tools=Notebook().tools)).response_text == "ECHO-1"
    [note] = agent.seen(Note)
    assert "works without them" in note.text


async def test_people_hear_once_that_the_teams_tools_cannot_be_given(agent):
    agent.create(acp_command=acp_agent.COMMAND)
    [team_tool] = Notebook().tools
    chat_tool = replace(team_tool, full_name="mcp__threadhand__read_chat")
    await agent.answer("PING-1", tools=(chat_tool,))
    assert not agent.seen(Note)

    session = (await agent.answer("PING-2", tools=(team_tool,))).session_id
    await agent.answer("PING-3", session, tools=(team_tool,))
    [note] = agent.seen(Note)
    assert note.text.startswith("acp did not connect to the team's tools")
