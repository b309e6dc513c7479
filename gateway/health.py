"""`/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from gateway.hub.context import HubContext
from gateway.settings import SettingsError
from gateway.store import ledger, outbox, pull_requests, reports


@asynccontextmanager
async def serve_health(context: HubContext) -> AsyncIterator[None]:
    async def healthz(request: web.Request) -> web.Response:
        await context.db.read(outbox.unsent_count)  # fails or hangs if the database does
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        unready = [name for name, platform in context.platforms.items() if not platform.ready]
        if unready:
            return web.Response(status=503, text=f"not connected: {', '.join(unready)}\n")
        if stall := context.db.stalls.cause:
            return web.Response(status=503, text=f"{stall}\n")
        return web.Response(text="ready\n")

    async def metrics(request: web.Request) -> web.Response:
        counters = generate_latest(context.counters.registry)
        gauges = generate_latest(await _read_gauges(context))
        return web.Response(body=counters + gauges, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", metrics)
    server = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await server.setup()
    try:
        await _listen(server, context.settings.health_host, context.settings.health_port)
        yield
    finally:
        await server.cleanup()


async def _listen(server: web.AppRunner, host: str, port: int | None) -> None:
    try:
        await web.TCPSite(server, host, port).start()
    except OSError as error:
        raise SettingsError(
            f"HEALTH_PORT: cannot listen on {host}:{port}: {error.strerror}. Choose a free port."
        ) from None


async def _read_gauges(context: HubContext) -> CollectorRegistry:
    """A new registry for each request, so that a worker that has gone is no longer listed."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)

    def gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"threadhand_{name}", description, labels, registry=registry)

    open_turns = gauge("open_turns", "Turns without an answer yet", "state")
    states = [turn.state for turn in await context.db.read(reports.open_turns)]
    for state in ("waiting", "running", "asking"):
        open_turns.labels(state).set(states.count(state))

    paused = gauge("paused_turns", "Turns that wait for Continue")
    paused.set(await context.db.read(reports.paused_count))

    oldest_card = gauge("oldest_card_seconds", "Age of the oldest open card")
    oldest_card.set(await context.db.read(reports.oldest_card_seconds))

    degraded = gauge("degraded", "1 for each part that does not work just now", "kind", "subject")
    for trouble in context.troubles.current():
        degraded.labels(trouble.kind.value, trouble.subject).set(1)
    if context.db.stalls.cause:  # this one cannot be stored, so it is no `Trouble`
        degraded.labels("database", context.settings.database.name).set(1)

    chat_ready = gauge("chat_ready", "Whether the platform's socket hears", "platform")
    for name, platform in context.platforms.items():
        chat_ready.labels(name).set(1 if platform.ready else 0)

    host_slots = gauge("host_slots", "Slots of each live host or worker", "host")
    for host in await context.runner.hosts():
        host_slots.labels(host.name).set(host.slots)

    unsent = gauge("unsent", "Posts and edits not yet delivered")
    unsent.set(await context.db.read(outbox.unsent_count))

    oldest_unsent = gauge("oldest_unsent_seconds", "Age of the oldest unsent post", "platform")
    for name in context.platforms:
        oldest_unsent.labels(name).set(await context.db.read(reports.oldest_unsent_seconds, name))

    followed = gauge("followed_pull_requests", "Pull requests that are being followed")
    is_following = context.settings.pr_follow != "off"
    followed.set(await context.db.read(pull_requests.followed_count) if is_following else 0)

    disk_free = gauge("disk_free_bytes", "Free space in DATA_DIR")
    disk_free.set((await asyncio.to_thread(shutil.disk_usage, context.settings.data_dir)).free)

    spent_today = gauge("spent_today_usd", "Known cost since 00:00 UTC")
    spent_today.set(await context.db.read(ledger.spent_today))
    return registry
