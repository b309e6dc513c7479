"""What an agent and its thread hear of a team server that is down."""

from dataclasses import replace

import pytest

from backends.types import Note
from gateway.model.runner import ToolOffer
from gateway.model.silence import SIGNAL, ends_with_signal
from tests.host.scripted import CAPABLE, Scripted, finish, spec
from tests.mcp_servers import write_config

DOWN = "The tool server `wiki` is down"


@pytest.fixture
def start(host, tmp_path):
    async def start(*steps):
        agent = Scripted(*steps, capabilities=replace(CAPABLE, supplied_tools=True))
        config = write_config(tmp_path, wiki={"command": "no-such-wiki-server"})
        return agent, await host(agent, mcp_config_file=config)

    return start


def turn(**fields):
    return spec(tools=ToolOffer(servers=None), **fields)


async def test_the_agent_is_told_in_each_message_and_the_thread_once(start):
    agent, runner = await start("one", "two")
    first, second = await finish(runner, turn()), await finish(runner, turn())
    assert DOWN in first.notices[0] and not second.notices
    for request in agent.requests:
        assert "do not work now: wiki" in request.prompt
        assert "wiki" not in request.system_prompt


async def test_a_run_that_nobody_asked_for_names_the_server_only_with_its_answer(start):
    agent, runner = await start(SIGNAL, "I could not check.")
    silent = await finish(runner, turn(may_stay_silent=True))
    assert not silent.notices and ends_with_signal(silent.text)
    assert "kept you from checking" in agent.requests[0].prompt

    spoken = await finish(runner, turn(may_stay_silent=True))
    assert not spoken.notices
    assert spoken.text.startswith(DOWN) and spoken.text.endswith("I could not check.")


async def test_a_backends_note_about_lost_tools_waits_for_the_answer_too(start):
    async def step(request, on_event, authorize):
        await on_event(Note("No room for 3 tools.", is_about_tools=True))
        await on_event(Note("My plan."))
        return "done"

    _, runner = await start(step)
    outcome = await finish(runner, spec(may_stay_silent=True))
    assert (outcome.notices, outcome.text) == (("My plan.",), "No room for 3 tools.\n\ndone")
