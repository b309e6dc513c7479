"""Servers of the tests' own, and an admission that does as it is told."""

import asyncio
import contextlib

from aiohttp import web

from gateway.host.network.admission import Refusal

OUTSIDE = "127.0.0.2"  # on the loopback, but not in the sandbox's NO_PROXY


class Doorman:
    """Admits every destination whose port is not among `refused_ports`."""

    def __init__(self):
        self.asked = []
        self.refused_ports = set()

    async def admit(self, destination, resolve):
        self.asked.append(str(destination))
        return Refusal("Nobody allowed it.") if destination.port in self.refused_ports else None


@contextlib.asynccontextmanager
async def web_server(handler, host=OUTSIDE, tls=None):
    """Yields its port."""
    server = web.Server(handler, handler_cancellation=True, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def raw_server(handler, host=OUTSIDE, tls=None):
    """Yields its port."""

    async def serve(reader, writer):
        with contextlib.closing(writer):
            await handler(reader, writer)

    with contextlib.closing(await asyncio.start_server(serve, host, 0, ssl=tls)) as server:
        yield server.sockets[0].getsockname()[1]


async def hello(request):
    return web.Response(text="hello")
