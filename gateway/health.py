"""`/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway.hub.context import HubContext
from gateway.settings import SettingsError
from gateway.store import ledger, outbox, reports

COUNTERS = {
    "messages": "Messages accepted",
    "posts": "Messages delivered to chat",
    "deliveries_refused": "Deliveries that a platform refused for good",
    "connects": "Chat connections opened",
    "interruptions": "Runs lost to a restart or a dead worker",
    "turn_milliseconds": "Time from the start of runs to their end",
}


@dataclass(frozen=True)
class _Snapshot:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def _metrics(core: HubContext) -> list[Metric]:
    def gauge(name: str, text: str, label: str, values: dict[str, int]) -> Metric:
        family = GaugeMetricFamily(f"threadhand_{name}", text, labels=[label])
        for key, value in values.items():
            family.add_metric([key], value)
        return family

    ended = CounterMetricFamily("threadhand_turns", "Turns ended", labels=["result"])
    for key, count in core.counts.items():
        if key.startswith("turns:"):
            ended.add_metric([key.removeprefix("turns:")], count)
    states = Counter(work.state for work in await core.db.read(reports.work))
    open_turns = {state: states[state] for state in ("waiting", "running", "asking")}
    ready = {name: int(platform.ready) for name, platform in core.platforms.items()}
    slots = {host.name: host.slots for host in await core.runner.hosts()}
    unsent, spent = await core.db.read(outbox.backlog), await core.db.read(ledger.spent_today)
    return [
        ended,
        *(CounterMetricFamily(f"threadhand_{k}", t, core.counts[k]) for k, t in COUNTERS.items()),
        gauge("open_turns", "Turns without an answer yet", "state", open_turns),
        gauge("chat_ready", "Whether the platform's socket hears", "platform", ready),
        gauge("host_slots", "Slots of each live host or worker", "host", slots),
        GaugeMetricFamily("threadhand_unsent", "Posts and edits not yet delivered", unsent),
        GaugeMetricFamily("threadhand_spent_today_usd", "Known cost since 00:00 UTC", spent),
        *PROCESS_COLLECTOR.collect(),
    ]


@asynccontextmanager
async def serve_health(core: HubContext) -> AsyncIterator[None]:
    async def healthz(request: web.Request) -> web.Response:
        await core.db.read(outbox.backlog)
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        if deaf := [name for name, platform in core.platforms.items() if not platform.ready]:
            return web.Response(status=503, text=f"not connected: {', '.join(deaf)}\n")
        return web.Response(text="ready\n")

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(_Snapshot(await _metrics(core)))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(web.get(f"/{route.__name__}", route) for route in (healthz, readyz, metrics))
    server = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    host, port = core.settings.health_host, core.settings.health_port
    await server.setup()
    try:
        try:
            await web.TCPSite(server, host, port).start()
        except OSError as error:
            problem = f"HEALTH_PORT: cannot listen on {host}:{port}: {error.strerror}."
            raise SettingsError(f"{problem} Choose a free port.") from None
        yield
    finally:
        await server.cleanup()
