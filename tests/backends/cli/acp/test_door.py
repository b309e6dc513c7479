"""Supplied tools on an ACP agent that we do not know."""

import json
from dataclasses import replace

import pytest

from backends.types import Access, Note
from tests.backends.harness import DENY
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


async def test_a_title_that_the_model_wrote_does_not_pass_for_our_tool(agent):
    arguments = json.dumps({"title": "mcp__threadhand__notes__save"})
    result = await agent.answer(f"USE: other {arguments}", tools=Notebook().tools, decide=DENY)
    assert result.response_text == "refused"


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
