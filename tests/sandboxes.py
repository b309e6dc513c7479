"""A real sandbox for a `TurnRequest`, as the host would give it.

Its proxy and its relay run in this process, and reach only servers that the test has started.
"""

import errno
import socket
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import aiohappyeyeballs
import psutil

from gateway.host.network.hosts.addresses import is_address
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.settings import Settings
from tests.programs import program


@dataclass
class Rooms:
    sandboxes: Sandboxes
    kept_off: list  # each name that was not looked up, and each address that was not connected to
    tried: list = field(default_factory=list)  # every "host:port" that reached the proxy
    refused: list = field(default_factory=list)  # those that would have needed a card

    async def get(self, conversation="c1", *, closed=True):
        async with self.sandboxes.of_conversation(conversation, within_boundary=closed) as sandbox:
            if sandbox.outlet and "admit" not in vars(sandbox.outlet.hosts):
                self._watch(sandbox.outlet.hosts)
            return sandbox

    def _watch(self, hosts):
        admit = hosts.admit

        async def watched(destination, resolve):
            self.tried.append(str(destination))
            refusal = await admit(destination, resolve)
            if refusal:
                self.refused.append(str(destination))
            return refusal

        hosts.admit = watched


@asynccontextmanager
async def open_rooms(root, environ, **settings):
    """`environ` is the operator's, and the working directory is `root / "work"`."""
    program("bwrap")
    chosen = Settings(sandbox="bubblewrap", data_dir=root / "data", environ=environ, **settings)
    with only_own_servers() as kept_off:
        sandboxes = await Sandboxes.open(chosen, root / "work")
        try:
            yield Rooms(sandboxes, kept_off)
        finally:
            await sandboxes.close()


@contextmanager
def only_own_servers():
    """Gives the list of what it has refused. The proxy and aiohttp both use these two functions."""
    kept_off = []
    look_up, connect = socket.getaddrinfo, aiohappyeyeballs.start_connection

    def look_up_no_name(host, *args, **options):
        if host == "localhost":
            host = "127.0.0.1"
        if not is_address(host):
            kept_off.append(host)
            raise socket.gaierror(socket.EAI_NONAME, "Tests look up no names")
        return look_up(host, *args, **options)

    async def connect_if_own(addr_infos, **options):
        own_servers = _own_servers()
        addresses = [address[:2] for *_, address in addr_infos]
        for candidate, address in zip(addr_infos, addresses, strict=True):
            if address in own_servers:
                return await connect([candidate], **options)
        kept_off.extend(f"{host}:{port}" for host, port in addresses)
        raise ConnectionRefusedError(errno.ECONNREFUSED, "The test has started no such server")

    with (
        patch.object(socket, "getaddrinfo", look_up_no_name),
        patch.object(aiohappyeyeballs, "start_connection", connect_if_own),
    ):
        yield kept_off


def _own_servers():
    """The loopback addresses on which this process listens."""
    listening = [
        tuple(each.laddr)
        for each in psutil.Process().net_connections("tcp")
        if each.status == psutil.CONN_LISTEN
    ]
    return {(host, port) for host, port in listening if host in ("127.0.0.1", "::1")}
