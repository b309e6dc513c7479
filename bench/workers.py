"""What Temporal adds to a turn, and what more workers gain."""

from contextlib import AsyncExitStack

import pytest

from bench import report
from bench.stage import medians
from tests.e2e.harness import Site
from tests.programs import program
from tests.temporal import TemporalServer

SLOTS, SECONDS = 2, 2  # of each worker; of each turn


async def _grow(stage, stack, hub, names):
    """Start these workers, and wait until the hub knows them."""
    for name in names:
        worker = Site(stage.folder(name), model=hub.model).use("openai")
        stack.push_async_callback(worker.close)
        await worker.launch(
            "worker",
            TEMPORAL_ADDRESS=hub.env["TEMPORAL_ADDRESS"],
            WORKER_NAME=name,
            MAX_CONCURRENT_TURNS=str(SLOTS),
        )
    await hub.until(
        lambda: any(set(names) <= set(e["workers"]) for e in hub.events("workers changed"))
    )


async def measure(stage):
    try:
        program("temporal")
    except pytest.skip.Exception as reason:
        yield report.Row("Turns on workers", str(reason))
        return
    turns = stage.size(24, 8)
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(TemporalServer(stage.folder("temporal")))
        hub = await stack.enter_async_context(stage.threadhand(TEMPORAL_ADDRESS=server.address))
        await hub.connect()
        await _grow(stage, stack, hub, ["one"])
        async with stage.threadhand() as local:
            await local.connect()
            took = await medians({"hub": hub.turn, "local": local.turn}, stage.size(30, 5), 3)
        yield report.added(
            "Mention to answer, on a worker", took["hub"], "local", took["local"], 0.5
        )

        hub.model.seconds = SECONDS
        one, _ = await hub.burst(turns)
        await _grow(stage, stack, hub, ["two", "three", "four"])
        await hub.burst(4 * SLOTS)  # the new ones' first turns
        four, _ = await hub.burst(turns)
    work = f"{turns} turns of {SECONDS} s on four workers of {SLOTS} slots"
    yield report.faster(work, four, "one worker", one, at_least=3.5)
