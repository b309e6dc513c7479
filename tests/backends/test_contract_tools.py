"""Each backend offers the tools that a host supplies, and asks about each call once."""

import json

import pytest

from backends.types import Access, ToolState, ToolStatus
from tests.backends.harness import DENY, EVERY, on
from tests.backends.supplied import Notebook


@pytest.fixture
def notebook(agent):
    if not agent.adapter.capabilities.supplied_tools:
        pytest.skip("it takes no supplied tools")
    return Notebook()


async def use(agent, notebook, text, session=None, **fields):
    """One turn that calls the tool. It is asked about once, and announced once."""
    agent.asked.clear()
    agent.events.clear()
    result = await agent.answer(notebook.save(text), session, tools=notebook.tools, **fields)
    assert [call.name for call in agent.asked] == [notebook.full_name], result.response_text
    [call] = agent.asked
    assert call.detail == json.dumps({"text": text}, ensure_ascii=False)
    first, last = agent.seen(ToolState)
    assert (first, last.id) == (call, call.id)
    assert last.status is (ToolStatus.DONE if text in notebook.saved else ToolStatus.FAILED)
    return result


@on(EVERY)
async def test_a_supplied_tool_is_asked_about_once_at_each_access(agent, notebook):
    first = await use(agent, notebook, "one", access=Access.READ_ONLY)
    assert "saved-1" in first.response_text
    session = first.session_id

    if agent.mode == "live":
        denied = await use(agent, notebook, "unwanted", session, access=Access.ASK, decide=DENY)
        assert "Not today." in denied.response_text

    await agent.adapter.close()
    agent.create()  # as after a restart, which changes the token
    last = await use(agent, notebook, "two", session, access=Access.FULL)
    assert "saved-2" in last.response_text
    assert (notebook.saved, last.session_id) == (["one", "two"], session)
