"""Servers of the tests' own, an admission that does as it is told, and a switch to talk to."""

import asyncio
import contextlib
import socket
import ssl
import subprocess
import sys

from aiohttp import web

from backends.sandbox import PROXY_PORT
from gateway.host.network.admission import Refusal
from gateway.host.network.transport.dialer import Dialer
from gateway.host.network.transport.proxy import Proxy
from gateway.host.network.transport.relay import Relay
from gateway.host.network.transport.switch import Switch
from tests.programs import program

# On the loopback, but not in the sandbox's NO_PROXY. Only Linux has such an address.
OUTSIDE = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"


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


class Inside:
    """What a program in a sandbox sees of the switch."""

    def __init__(self, port, cleanup):
        self.port = port
        self._cleanup = cleanup

    async def send(self, text):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self._cleanup.callback(writer.close)
        writer.write(text.encode())
        return reader, writer

    async def ask(self, request_line, *headers):
        """The whole response, as text."""
        lines = [f"{request_line} HTTP/1.1", "Host: unused", "Connection: close", *headers]
        reader, _ = await self.send("\r\n".join([*lines, "", ""]))
        return (await reader.read()).decode()


@contextlib.asynccontextmanager
async def switched(admission=None, *, environ=None, routes=(), tls=None, connections=16):
    """The proxy and the relay on a port of this machine, with no sandbox."""
    tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    dialer, relay = Dialer(tls), Relay(environ or {}, tls)
    switch = Switch(
        proxy=Proxy(admission, dialer, environ or {}),
        relay=relay,
        dialer=dialer,
        routes={route.name: route for route in routes},
        allowances=[asyncio.Semaphore(connections)],
    )
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as cleanup:
        listener.setblocking(False)
        serving = asyncio.create_task(switch.serve(PROXY_PORT, listener))
        try:
            yield Inside(listener.getsockname()[1], cleanup)
        finally:
            serving.cancel()
            await asyncio.wait([serving])
            await relay.close()
            dialer.close()


def certified(folder):
    """A server's TLS context for `OUTSIDE`, and the file that a client must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    argv = [program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test"]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    argv += ["-addext", f"subjectAltName=IP:{OUTSIDE}", "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)
