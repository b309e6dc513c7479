"""What 1,000 schedules cost: while none is due, and when all are due at once."""

import asyncio
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from bench import report
from bench.stage import medians
from bench.startup import typical_starts

ZONES = ("Europe/Berlin", "America/New_York", "Asia/Kolkata", "UTC")


def write_schedules(bot, count):
    """None is due for two days. A count of 0 gives a file too, so that both load YAML."""
    day = (datetime.now(UTC) + timedelta(days=3)).day
    lines = ["schedules:"]
    for number in range(count):
        lines += [
            f"  check-{number}:",
            f'    cron: "{number % 60} {number % 24} {day} * *"',
            f"    timezone: {ZONES[number % len(ZONES)]}",
            f"    channel: {bot.chat.channel}",
            f"    prompt: Check service {number} for outdated dependencies.",
            f"    run_as: {bot.chat.bob}",
        ]
    config = bot.root / "config.yaml"
    config.write_text("\n".join(lines))
    bot.env["CONFIG_FILE"] = str(config)


def processor_seconds(bot):
    """Of all its threads, to the nanosecond. An idle daemon uses too little for clock ticks."""
    threads = Path(f"/proc/{bot.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


async def idle_costs(bots, seconds):
    before = {name: processor_seconds(bot) for name, bot in bots.items()}
    await asyncio.sleep(seconds)
    return {name: processor_seconds(bot) - before[name] for name, bot in bots.items()}


def make_all_due(bot):
    with closing(sqlite3.connect(bot.data / "threadhand.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = ?", (time.time_ns() // 1000,))


def runs_ended(bot):
    return bot.sql("SELECT count(*) FROM schedules WHERE last_result != ''")[0][0]


async def measure(stage):
    count, seconds = stage.size(1000, 50), stage.size(120, 3)
    work = f"{count:,} schedules"
    async with stage.threadhand() as many, stage.threadhand() as none:
        bots = {"many": many, "none": none}
        write_schedules(many, count)
        write_schedules(none, 0)
        starts = await typical_starts(bots, stage.size(5, 1))
        yield report.times(
            f"{work}: start to connected",
            starts["many"].connected,
            "none",
            starts["none"].connected,
        )

        for bot in bots.values():
            await bot.connect()
        turns = {name: bot.turn for name, bot in bots.items()}
        took = await medians(turns, stage.size(200, 15), warm_up=5)
        yield report.times(f"{work}: mention to answer", took["many"], "none", took["none"], 1.1)
        await asyncio.sleep(stage.size(10, 1))  # for what follows a turn
        idle = await idle_costs(bots, seconds)
        yield report.times(
            f"{work}: processor time in {seconds} s at rest",
            idle["many"],
            "none",
            idle["none"],
            1.1,
        )

        await many.close()
        make_all_due(many)
        await many.connect()
        began, waits = time.monotonic(), []
        while runs_ended(many) < count:
            waits.append(await many.turn())
            await asyncio.sleep(0.2)
        yield report.Row(f"{work} due at once: all run", report.duration(time.monotonic() - began))
        for which, wait in (("median", median(waits)), ("slowest", max(waits))):
            name = f"{work} due at once: mention to answer, {which}"
            yield report.times(name, wait, "median at rest", took["many"])
