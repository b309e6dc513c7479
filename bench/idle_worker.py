"""What an idle worker costs on Temporal Cloud, and how long its death goes unnoticed."""

import asyncio
import re
import time
from collections import Counter
from contextlib import AsyncExitStack

import aiohttp
import pytest

from bench import report
from tests.e2e.harness import Site
from tests.programs import free_port, program
from tests.temporal import TemporalServer

MOST_ACTIONS_A_SECOND = 0.2
MOST_SECONDS_UNNOTICED = 30
_SAMPLE = re.compile(r"^(action|service_requests)\{(.*)\} (\S+)$", re.MULTILINE)


async def _counts(metrics_url):
    """The server's own: what Temporal Cloud bills as `action`, and all `service_requests`."""
    async with aiohttp.ClientSession() as session, session.get(metrics_url) as response:
        text = await response.text()
    counts = Counter()
    for name, labels, value in _SAMPLE.findall(text):
        if 'namespace="default"' in labels and 'service_name="frontend"' in labels:
            counts[name] += float(value)
    return counts


async def _next_action(metrics_url):
    """The counts just after one, so that a measurement holds only whole gaps between them."""
    before = await _counts(metrics_url)
    async with asyncio.timeout(60):
        while (counts := await _counts(metrics_url))["action"] == before["action"]:
            await asyncio.sleep(0.1)
    return counts, time.monotonic()


def _workers(hub):
    changes = hub.events("workers changed")
    return changes[-1]["workers"] if changes else []


async def measure(stage):
    try:
        program("temporal")
    except pytest.skip.Exception as reason:
        yield report.Row("An idle worker", str(reason))
        return
    port = free_port()
    metrics_url = f"http://127.0.0.1:{port}/metrics"
    server = TemporalServer(stage.folder("temporal"), "--metrics-port", str(port))
    async with server, AsyncExitStack() as stack:
        shared = {"TEMPORAL_ADDRESS": server.address}
        hub = await stack.enter_async_context(stage.threadhand("echo", **shared))
        worker = Site(stage.folder("worker"))
        stack.push_async_callback(worker.close)
        await hub.connect()
        await worker.launch("worker", WORKER_NAME="one", **shared)
        await hub.until(lambda: _workers(hub))
        await asyncio.sleep(2)  # until the server has published the counts of the start

        first, began = await _next_action(metrics_url)
        await asyncio.sleep(stage.size(55, 5))
        last, ended = await _next_action(metrics_url)
        await worker.kill()  # just after a heartbeat, which is the worst moment
        await hub.until(lambda: not _workers(hub))
        unnoticed = time.monotonic() - ended

    per_second = {name: count / (ended - began) for name, count in (last - first).items()}
    yield report.Row(
        "An idle worker and its hub: billed actions",
        f"{per_second['action']:.3f} a second",
        f"all requests: {per_second['service_requests']:.1f} a second",
        target=f"at most {MOST_ACTIONS_A_SECOND} a second",
        met=per_second["action"] <= MOST_ACTIONS_A_SECOND,
    )
    yield report.within(
        "An idle worker is killed: its hub notices", unnoticed, MOST_SECONDS_UNNOTICED
    )
