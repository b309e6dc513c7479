"""A restart on the CLI that is slowest to check, beside one that checks nothing."""

import pytest

from bench import report
from bench.stage import medians
from tests.programs import agent_cli


def _restarts(bot):
    async def restart():
        connected = await bot.connect()
        await bot.until(lambda: bot.events("connected"))
        await bot.stop()
        return connected

    return restart


async def measure(stage):
    try:
        agent_cli("gemini")
    except pytest.skip.Exception as reason:
        yield report.Row("Restart to connected, `gemini`", str(reason))
        return
    async with stage.threadhand("gemini") as gemini, stage.threadhand("echo") as echo:
        restarts = {"gemini": _restarts(gemini), "echo": _restarts(echo)}
        first = await medians(restarts, 1)
        later = await medians(restarts, stage.size(9, 2))
    yield report.times("First start to connected, `gemini`", first["gemini"], "echo", first["echo"])
    yield report.times(
        "Restart to connected, `gemini`", later["gemini"], "echo", later["echo"], at_most=1.2
    )
