"""What is particular to the `acp` backend in a closed sandbox."""

import json
import sys
from pathlib import Path

import pytest

from backends.types import Access, TurnRequest
from tests.backends.agents.sandboxed import rooms_for
from tests.backends.harness import plant
from tests.standins import acp_agent

pytestmark = pytest.mark.slow


async def test_an_unknown_agent_has_its_key_and_its_folders_and_nothing_of_ours(harness):
    agent = harness("acp")
    plant(agent.home, {"private.txt": "the cake is ready"})
    folders = (Path(acp_agent.__file__).parent, Path(sys.prefix), Path(sys.base_prefix))
    async with rooms_for(
        agent,
        {"SCRIPTED_KEY": "right"},
        {"sandbox_read": folders},
        acp_command=f"{acp_agent.COMMAND} --login",
        pass_env=("SCRIPTED_KEY",),
    ) as rooms:
        sandbox = await rooms.get()
        state = await agent.answer("STATE", sandbox=sandbox)
        assert "ANTHROPIC_API_KEY" not in state.response_text

        params = json.dumps({"path": str(agent.home / "private.txt")})
        read = await agent.turn(f"CALL: fs/read_text_file {params}", sandbox=sandbox)
        assert "Method not found" in read.response_text

        request = TurnRequest(
            prompt="", directory=agent.directory, access=Access.ASK, sandbox=sandbox
        )
        assert await agent.adapter.try_in_sandbox(request) == ("SCRIPTED_KEY, from AGENT_ENV",)


async def test_our_tools_are_reached_from_inside_and_run_there(harness):
    agent = harness("acp")
    plant(agent.home, {"private.txt": "the cake is ready"})
    calls = [
        ["mcp__threadhand__bash", {"command": "echo built > built.txt; cat ~/private.txt"}],
        ["mcp__threadhand__read", {"file_path": str(agent.home / "private.txt")}],
    ]
    async with rooms_for(agent, mcp_tools=True) as rooms:
        sandbox = await rooms.get()
        await agent.answer(f"TOOLS: {json.dumps(calls)}", sandbox=sandbox, access=Access.ASK)
    assert (agent.directory / "built.txt").read_text() == "built\n"
    assert len(agent.model.requests[-1].tool_results) == 2
    assert "cake" not in str(agent.model.requests[-1].tool_results)
