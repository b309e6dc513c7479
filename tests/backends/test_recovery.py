"""The real CLIs carry on in the same session after their owner was killed in mid-turn."""

import asyncio
import sys

import pytest

from backends.process.spawn import reap_orphans
from tests.backends.harness import Sleeper
from tests.programs import ROOT

pytestmark = pytest.mark.slow

OWNER = """
import asyncio, pathlib, sys
from types import SimpleNamespace
from tests.backends.harness import Harness

async def main(name, mode, root, url, session, text):
    await Harness(name, mode, pathlib.Path(root), SimpleNamespace(url=url)).turn(text, session)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_session_survives_its_owners_death(harness, tmp_path, name, mode):
    agent, sleeper = harness(name, mode), Sleeper()
    session = (await agent.answer("PING-1")).session_id
    await agent.adapter.release(session)
    text = f"RUN: {sleeper.detached}; {sleeper.command}"
    arguments = [name, mode, tmp_path, agent.model.url, session, text]
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, *arguments, cwd=ROOT)
    exited = asyncio.create_task(owner.wait())
    try:
        await sleeper.started(2, exited)
        owner.kill()
        await exited
    finally:
        reaped = await reap_orphans(agent.home / "state")
    assert reaped == 1
    assert not sleeper.processes()
    result = await agent.answer("RECALL", session)
    assert result.session_id == session
    assert "PING-1" in result.response_text
    assert result.usage.total_tokens in (110, 220)  # the killed turn's request may be counted
