"""Connects closed sandboxes to the proxy and the key relay."""

from __future__ import annotations

import asyncio
import resource
import shutil
import ssl
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import structlog

from backends.process.tasks import uninterrupted
from backends.sandbox import PROXY_PORT, ModelRoute
from gateway.host.errors import HostError
from gateway.host.network.admission import Admission
from gateway.host.network.transport.dialer import Dialer, trusted_certificates
from gateway.host.network.transport.handover import Handover
from gateway.host.network.transport.proxy import Proxy
from gateway.host.network.transport.relay import Relay
from gateway.host.network.transport.switch import Switch

log = structlog.get_logger()

MAX_CONNECTIONS_PER_LINE = 128
MAX_PORTS = 64
# How long a bridge waits for its program to be started.
START_SECONDS = 120

# Nothing inside has the capability that a lower port takes.
_BINDABLE_PORTS = range(1024, 2**16)
# A socket's whole path must fit in 107 bytes.
_MAX_TEMPORARY_FOLDER_BYTES = 60

_PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"
_PROXY_VARIABLES = {
    "HTTP_PROXY": _PROXY_URL,
    "HTTPS_PROXY": _PROXY_URL,
    "ALL_PROXY": _PROXY_URL,
    "NO_PROXY": "localhost,127.0.0.1,::1,0.0.0.0",
}
_VARIABLES = {
    **_PROXY_VARIABLES,
    **{name.lower(): value for name, value in _PROXY_VARIABLES.items()},
    "NODE_USE_ENV_PROXY": "1",
    # Or pip and uv would give up while a person reads the card.
    "PIP_TIMEOUT": "600",
    "UV_HTTP_TIMEOUT": "600",
    "UV_HTTP_CONNECT_TIMEOUT": "600",
}


@dataclass(frozen=True)
class Bridge:
    """How to start a program once, with a way out of its sandbox."""

    argv: list[str]  # to run inside, in place of the program's own
    env: dict[str, str]  # laid over the program's variables
    readable: tuple[Path, ...]  # to mount read-only, at the same paths


class _SocketFolder:
    """Where the sockets for handovers are made."""

    def __init__(self) -> None:
        self._path = _new_socket_folder()

    def path(self) -> Path:
        if not self._path.is_dir():  # the system clears out idle temporary folders
            self._path = _new_socket_folder()
        return self._path

    def delete(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)


@dataclass(frozen=True, kw_only=True)
class _Shared:
    """What the lines of one host have in common."""

    loop: asyncio.AbstractEventLoop
    sockets: _SocketFolder
    dialer: Dialer
    relay: Relay
    allowance: asyncio.Semaphore


class Switchboard:
    """Gives each conversation of one host its line, and closes them all."""

    def __init__(self, environ: Mapping[str, str], tls: ssl.SSLContext) -> None:
        self._environ = environ
        self._shared = _Shared(
            loop=asyncio.get_running_loop(),
            sockets=_SocketFolder(),
            dialer=Dialer(tls),
            relay=Relay(environ, tls),
            allowance=asyncio.Semaphore(_max_connections()),
        )
        self._lines: list[Line] = []
        self._is_closed = False

    @classmethod
    async def open(cls, environ: Mapping[str, str]) -> Self:
        """`environ` is the operator's, which may name a proxy and certificates."""
        return cls(environ, await asyncio.to_thread(trusted_certificates, environ))

    def line(self, admission: Admission) -> Line:
        self._lines = [line for line in self._lines if line.is_open or line.is_in_use]
        line = Line(self._shared, Proxy(admission, self._shared.dialer, self._environ))
        self._lines.append(line)
        if self._is_closed:
            line.close()
        return line

    async def close(self) -> None:
        self._is_closed = True
        for line in self._lines:
            line.close()
        await uninterrupted(self._close_shared_parts())

    async def _close_shared_parts(self) -> None:
        for line in self._lines:
            await line.wait_closed()
        await self._shared.relay.close()
        self._shared.dialer.close()
        self._shared.sockets.delete()


class Line:
    """The way out for the programs of one conversation."""

    def __init__(self, shared: _Shared, proxy: Proxy) -> None:
        self.is_open = True
        self._shared = shared
        self._proxy = proxy
        self._allowance = asyncio.Semaphore(MAX_CONNECTIONS_PER_LINE)
        self._handovers: set[Handover] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def bridge(
        self, argv: Sequence[str], *, routes: Sequence[ModelRoute] = (), ports: Sequence[int] = ()
    ) -> Bridge:
        """For one start, within `START_SECONDS`. This may be called from any thread.

        The sandbox needs a network namespace and a `/proc` of its own.
        """
        if not self.is_open:
            raise HostError("This conversation's sandbox has been closed. Try again.")
        shared = self._shared
        switch = Switch(
            proxy=self._proxy,
            relay=shared.relay,
            dialer=shared.dialer,
            routes={route.name: route for route in routes},
            allowances=(self._allowance, shared.allowance),
        )
        handover = Handover(shared.sockets.path(), _listening_ports(ports))
        self._handovers.add(handover)
        shared.loop.call_soon_threadsafe(self._start, handover, switch)
        return Bridge(handover.command(argv), dict(_VARIABLES), handover.needed_paths())

    @property
    def is_in_use(self) -> bool:
        """Whether a bridged program is still running, or is about to start."""
        return bool(self._handovers)

    def close(self) -> None:
        """Cut off the programs that still run."""
        self.is_open = False
        for task in self._tasks:
            task.cancel()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, handover: Handover, switch: Switch) -> None:
        task = asyncio.create_task(_serve(handover, switch))
        self._tasks.add(task)
        task.add_done_callback(partial(self._end, handover))
        if not self.is_open:
            task.cancel()

    def _end(self, handover: Handover, task: asyncio.Task[None]) -> None:
        handover.close()
        self._handovers.remove(handover)
        self._tasks.remove(task)


async def _serve(handover: Handover, switch: Switch) -> None:
    try:
        async with asyncio.timeout(START_SECONDS):
            await handover.receive()
    except TimeoutError:
        return  # the program was never started
    except OSError as error:
        log.warning("sandbox not connected to the proxy", error=str(error))
        return
    async with asyncio.TaskGroup() as group:
        servers = [
            group.create_task(switch.serve(port, listener))
            for port, listener in handover.listeners.items()
        ]
        await handover.program_ended()
        for server in servers:
            server.cancel()


def _listening_ports(ports: Sequence[int]) -> list[int]:
    wanted = set(ports) - {PROXY_PORT}
    if len(wanted) > MAX_PORTS:
        raise HostError(
            f"A sandbox can reach at most {MAX_PORTS} ports of this machine. "
            "List fewer in NETWORK_ALLOW."
        )
    usable = {port for port in wanted if port in _BINDABLE_PORTS}
    for port in wanted - usable:
        log.warning("a sandbox cannot reach this port; move its server above 1023", port=port)
    return [PROXY_PORT, *sorted(usable)]


def _new_socket_folder() -> Path:
    parent = Path(tempfile.gettempdir()).resolve()
    if len(bytes(parent)) > _MAX_TEMPORARY_FOLDER_BYTES:
        parent = Path("/tmp")
    return Path(tempfile.mkdtemp(prefix="threadhand-", dir=parent))


def _max_connections() -> int:
    """Each takes two descriptors, and half of all descriptors are left to the daemon."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return descriptors // 4
