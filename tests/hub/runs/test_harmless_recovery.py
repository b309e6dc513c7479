"""A tool call that only reads holds up no turn after a restart."""

import pytest

from tests.hub.harness.runner import command
from tests.hub.harness.seams import ToolRecord


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
async def test_the_gate_s_finding_is_stored_and_the_turn_resumes(hub, chat, runner, how):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(command("cat a")),))
    harmless = ToolRecord(command("cat a"), harmless=True)
    await runner.last.show(tools=(harmless,))
    await getattr(hub, how)()
    assert (chat.texts(), runner.texts()) == ([], ["slow", "slow"])
    assert runner.last.spec.interrupted == (harmless,)
