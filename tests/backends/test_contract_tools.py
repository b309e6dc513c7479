"""Each backend offers the tools that a host supplies, and asks about each call once."""

import json

import pytest

from backends.types import Access, ToolState, ToolStatus
from tests.backends.harness import EVERY, on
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
    assert last.status is ToolStatus.DONE
    return result


@on(EVERY)
async def test_a_supplied_tool_is_asked_about_once_under_read_only_and_full(agent, notebook):
    """`tests/host/test_real_tools.py` has `ask`, denials, and a session that is opened again."""
    first = await use(agent, notebook, "one", access=Access.READ_ONLY)
    assert "saved-1" in first.response_text
    last = await use(agent, notebook, "two", first.session_id, access=Access.FULL)
    assert "saved-2" in last.response_text
    assert (notebook.saved, last.session_id) == (["one", "two"], first.session_id)
