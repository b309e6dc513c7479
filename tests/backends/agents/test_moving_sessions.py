"""Gemini and OpenCode tie a session to a directory, and a conversation's directory can change."""

import pytest

from tests.backends.agents.sandboxed import rooms_for
from tests.backends.harness import plant

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "instructions"),
    [("gemini", ".gemini/GEMINI.md"), ("opencode", ".config/opencode/AGENTS.md")],
)
async def test_a_session_in_a_sandbox_follows_its_directory(harness, tmp_path, name, instructions):
    agent = harness(name, "oneshot")
    plant(agent.home, {instructions: "We indent with tabs."})
    clone = tmp_path / "clone"
    clone.mkdir()
    async with rooms_for(agent, closed=False) as rooms:
        session = (await agent.answer("PING-1", sandbox=await rooms.get(closed=False))).session_id
        closed = await rooms.get()
        for directory, prompt in ((clone, "PING-2"), (agent.directory, "RUN: pwd")):
            result = await agent.answer(prompt, session, sandbox=closed, directory=directory)
    request = agent.model.requests[-1]
    assert str(agent.directory) in result.response_text
    assert "PING-1" in str(request.user_texts)
    assert "PING-2" in str(request.user_texts)
    assert "We indent with tabs." in str(request.body)
