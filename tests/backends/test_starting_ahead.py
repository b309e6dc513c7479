"""Agents that are started before their first call, and prompted before the checkpoint."""

import asyncio
import json

import psutil
import pytest

from backends.types import Access, TurnRequest
from tests.backends import rigs
from tests.backends.harness import LIVE, Sleeper, children, on, plant, until
from tests.backends.supplied import Notebook

LIVE_CLIS = [(name, mode) for name, mode in LIVE if rigs.rig(name).program]
WRITES = [{"hooks": [{"type": "command", "command": "touch hooked"}]}]
ANSWERS = "say(1)"
HOOKS = {"hooks": {"UserPromptSubmit": WRITES}}


async def start_ahead(agent, **fields):
    fields = {"prompt": "", "directory": agent.directory, "access": Access.FULL} | fields
    await agent.adapter.start_ahead(TurnRequest(**fields))


def agents():
    return {process.pid for process in psutil.Process().children()}


@on(LIVE_CLIS)
async def test_the_first_call_finds_its_session_open_and_no_other_call_does(agent):
    tools = Notebook().tools
    await start_ahead(agent, tools=tools)
    await start_ahead(agent, tools=tools)
    unused = agent.adapter._pool.unused_session(agent.directory)
    await until(agents)
    started = agents()
    assert not agent.model.requests

    first = await agent.answer("PING-1", tools=Notebook().tools)
    assert (first.response_text, first.session_id) == ("ECHO-1", unused.id)
    assert agents() == started
    assert (await agent.answer("PING-2", tools=tools)).session_id != unused.id

    agent.create()  # as after a restart
    await agent._adapters[0].close()
    await agent.answer("PING-3", first.session_id, tools=tools)
    assert "PING-1" in json.dumps(agent.model.requests[-1].body)


@pytest.mark.parametrize(
    ("fields", "new_file"),
    [
        ({"access": Access.READ_ONLY}, ""),
        ({"system_prompt": "Be brief."}, ""),
        ({}, "work/GEMINI.md"),
        ({}, "home/.claude/CLAUDE.md"),
    ],
)
async def test_a_session_that_was_opened_otherwise_is_ended(unruly, tmp_path, fields, new_file):
    agent = unruly()
    await start_ahead(agent)
    unused = agent.adapter._pool.unused_session(agent.directory)
    [process] = await until_one_child()
    plant(tmp_path, {new_file: "Be brief."} if new_file else {})
    await agent.turn(ANSWERS, **fields)
    assert agent.session_id != unused.id
    assert not process.is_running()


async def test_one_that_has_died_is_replaced(unruly):
    agent = unruly()
    await start_ahead(agent)
    [process] = await until_one_child()
    process.kill()
    await agent.answer(ANSWERS)


async def test_it_takes_the_place_of_no_warm_agent_and_can_be_ended(unruly, tmp_path):
    agent = unruly(max_warm=1)
    session_id = (await agent.answer(ANSWERS)).session_id
    [warm] = children()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    await start_ahead(agent, directory=elsewhere)
    await agent.answer(ANSWERS, session_id)
    assert warm in children()
    assert len(children()) == 2
    await agent.adapter.end_unused_session(elsewhere)
    assert children() == [warm]


async def test_it_ends_when_it_has_been_idle(unruly):
    agent = unruly(idle_seconds=0.2)
    await start_ahead(agent)
    await until(lambda: not children())


async def until_one_child():
    await until(children)
    return children()


async def waits_for_checkpoint(agent, session_id, **fields):
    """Whether the model hears of the call only once there is a checkpoint."""
    awaited = []

    async def until_checkpointed():
        awaited.append(len(agent.model.requests))
        await asyncio.sleep(0)

    before = len(agent.model.requests)
    await agent.answer("PING-9", session_id, until_checkpointed=until_checkpointed, **fields)
    return before in awaited


@pytest.mark.slow
@pytest.mark.parametrize("access", [Access.ASK, Access.FULL])
async def test_claude_code_is_prompted_at_once_when_it_is_warm_and_alone(harness, access):
    agent = harness("claude")
    assert await waits_for_checkpoint(agent, None, access=access)
    assert not await waits_for_checkpoint(agent, agent.session_id, access=access)


@pytest.mark.slow
@pytest.mark.parametrize("whose", ["repository", "user"])
async def test_claude_code_waits_just_when_a_hook_can_run(harness, whose):
    agent = harness("claude")
    folder = agent.directory if whose == "repository" else agent.home
    plant(folder, {".claude/settings.json": HOOKS})
    await agent.answer("PING-1", access=Access.ASK)
    assert not await waits_for_checkpoint(agent, agent.session_id, access=Access.ASK)
    assert not (agent.directory / "hooked").exists()

    await agent.answer("PING-2")
    assert (agent.directory / "hooked").exists()
    (folder / ".claude/settings.json").unlink()
    assert await waits_for_checkpoint(agent, agent.session_id)


@pytest.mark.slow
async def test_claude_code_waits_while_a_command_that_it_left_is_running(harness):
    agent, sleeper = harness("claude"), Sleeper()
    session_id = (await agent.answer("PING-1")).session_id
    assert not await waits_for_checkpoint(agent, session_id)
    await agent.answer(f"RUN: {sleeper.detached}", session_id)
    await sleeper.started()
    assert await waits_for_checkpoint(agent, session_id)
    sleeper.processes()[0].kill()
    await until(lambda: not sleeper.processes())
    assert not await waits_for_checkpoint(agent, session_id)


@on([case for case in LIVE_CLIS if case[0] != "claude"])
async def test_an_agent_whose_hooks_we_do_not_know_always_waits(agent):
    await agent.answer("PING-1")
    assert await waits_for_checkpoint(agent, agent.session_id)
