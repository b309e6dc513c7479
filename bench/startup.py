"""Start-up time, and memory at rest."""

import asyncio
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench import report
from bench.stage import interleave


@dataclass(frozen=True)
class Start:
    connected: float
    answered: float  # shows any work that was only put off
    memory: int


async def restart(bot, rest=0.0):
    connected = await bot.connect()
    answered = await bot.answers([await bot.question()]) - bot.launched_at
    await asyncio.sleep(rest)
    memory = bot.memory()
    await bot.close()
    return Start(connected, answered, memory)


async def typical_starts(bots, rounds, rest=0.0):
    """Each bot's medians. The first start, which fills caches and creates files, is left out."""
    restarts = {name: partial(restart, bot, rest) for name, bot in bots.items()}
    return {
        name: Start(
            median(start.connected for start in starts),
            median(start.answered for start in starts),
            median(start.memory for start in starts),
        )
        for name, starts in (await interleave(restarts, rounds, warm_up=1)).items()
    }


async def measure(stage):
    async with stage.with_peers(echo=stage.threadhand("echo"), openai=stage.threadhand()) as bots:
        starts = await typical_starts(bots, stage.size(5, 1), rest=0.5)
    echo, openai, floor = starts["echo"], starts["openai"], starts["floor"]
    yield report.times("Start to connected, `echo`", echo.connected, "floor", floor.connected, 2.5)
    yield report.times("Start to first answer, `echo`", echo.answered, "floor", floor.answered)
    yield report.times(
        "Idle memory, `echo`", echo.memory, "floor", floor.memory, 1.6, report.memory
    )
    name, limit = ("nanobot", 0.8) if "nanobot" in starts else ("floor", None)
    peer = starts[name]
    yield report.times("Start to first answer, `openai`", openai.answered, name, peer.answered)
    yield report.times(
        "Idle memory, `openai`", openai.memory, name, peer.memory, limit, report.memory
    )
