"""Watches a run to its end. Every job that the hub gives a host is watched here."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from gateway.model.runner import Outcome, Progress, RunLost, Runner, RunSpec


async def watch_run(
    runner: Runner,
    run_id: str,
    on_progress: Callable[[Progress], Awaitable[None]],
    stop: asyncio.Event,
) -> Outcome | RunLost:
    """Setting `stop` cancels the run. Its outcome then comes when its processes have ended."""

    async def cancel_on_stop() -> None:
        await stop.wait()
        await runner.cancel(run_id)

    end: Outcome | RunLost = RunLost()
    async with asyncio.TaskGroup() as tasks:
        canceller = tasks.create_task(cancel_on_stop())
        try:
            async for update in runner.watch(run_id):
                if isinstance(update, Outcome):
                    end = update
                else:
                    await on_progress(update)
        except RunLost as lost:
            end = lost
        canceller.cancel()
    return end


async def run_briefly(runner: Runner, spec: RunSpec) -> Outcome:
    """For a short job that is no turn's run. It does not wait for a host that is away."""
    give_up = asyncio.Event()
    problem = "The machine that runs the agents did not answer. Try again."

    async def give_up_if_blocked(progress: Progress) -> None:
        nonlocal problem
        if progress.blocked:
            problem = progress.blocked
            give_up.set()

    await runner.start(spec)
    end = await watch_run(runner, spec.run_id, give_up_if_blocked, give_up)
    if isinstance(end, RunLost) or end.stopped:
        return Outcome(text=problem, is_error=True)
    return end
