"""Waits until the contenders are at rest, so that no timed turn pays for another's upkeep."""

import asyncio
import time
from contextlib import suppress

import psutil

MOMENT = 0.3
# What one process may use in that moment. An idle agent CLI still runs its timers, and the
# kernel counts in steps of 10 ms.
IDLE_SECONDS = 0.025
PATIENCE = 120


async def until_at_rest(bots):
    """Return once these bots and all their children have been idle for a moment.

    A process that only waits, such as `sleep`, counts as idle.
    """
    deadline = time.monotonic() + PATIENCE
    before = _processor_seconds(bots)
    while time.monotonic() < deadline:
        await asyncio.sleep(MOMENT)
        after = _processor_seconds(bots)
        same_processes = after.keys() == before.keys()
        if same_processes and all(after[pid] - before[pid] < IDLE_SECONDS for pid in after):
            return
        before = after
    raise RuntimeError(f"The contenders did not come to rest in {PATIENCE} s.")


def _processor_seconds(bots):
    """By process id. Each figure includes the children that have ended."""
    seconds = {}
    for bot in bots:
        for process in (psutil.Process(bot.process.pid), *bot.children()):
            with suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                seconds[process.pid] = (
                    used.user + used.system + used.children_user + used.children_system
                )
    return seconds
