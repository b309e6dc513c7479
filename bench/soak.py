"""Many turns in a row, to see whether anything grows."""

import asyncio
import signal
from dataclasses import dataclass
from statistics import median

import psutil

from bench import report

TURNS_PER_THREAD = 5
SLACK = 2  # a timer's task or a pooled connection may come and go

# Tasks cannot be counted from outside.
COUNT_TASKS = """\
import asyncio, pathlib, signal

signal.signal(
    signal.SIGUSR1, lambda *_: pathlib.Path("tasks").write_text(str(len(asyncio.all_tasks())))
)
"""


@dataclass(frozen=True)
class Sample:
    latency: float
    memory: int
    counts: dict


async def _stretch(bot, turns):
    took = []
    for _ in range(turns // TURNS_PER_THREAD):
        thread = await bot.open_thread()
        took += [await bot.turn(thread) for _ in range(TURNS_PER_THREAD - 1)]
    await asyncio.sleep(1)
    tasks = bot.root / "tasks"
    tasks.write_text("")
    bot.process.send_signal(signal.SIGUSR1)
    counts = {
        "tasks": int(await bot.until(tasks.read_text)),
        "descriptors": psutil.Process(bot.process.pid).num_fds(),
        "child processes": len(bot.children()),
    }
    return Sample(median(took), bot.memory(), counts)


async def measure(stage):
    turns = stage.size(20_000, 500)
    tenth = turns // 10
    async with stage.threadhand() as bot:
        bot.preload(COUNT_TASKS)
        await bot.connect()
        first = await _stretch(bot, tenth)
        await _stretch(bot, 8 * tenth)
        last = await _stretch(bot, tenth)
    work, then = f"{turns:,} turns in a row", f"after {tenth:,}"
    yield report.times(f"{work}: memory", last.memory, then, first.memory, 1.05, report.memory)
    for name, count in last.counts.items():
        before = first.counts[name]
        grown, limit = count - before, 0 if name == "child processes" else SLACK
        cells = (str(count), f"{then}: {before}", f"{grown:+}", f"at most +{limit}")
        yield report.Row(f"{work}: {name}", *cells, met=grown <= limit)
    yield report.times(f"{work}: latency, last tenth", last.latency, "first", first.latency)
