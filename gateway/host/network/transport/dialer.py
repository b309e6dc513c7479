"""Looks names up and makes connections, outside the sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import aiohappyeyeballs
import structlog
from yarl import URL

from backends.process.environment import CERTIFICATE_PATH_VARIABLES
from gateway.host.network.transport.lookup import addresses_of, plain_address
from gateway.host.network.transport.streams import Stream

log = structlog.get_logger()

CONNECT_SECONDS = 30
_NEXT_ADDRESS_SECONDS = 0.25
_LOOKUP_THREADS = 8
# Git's own variables name authorities that the operator trusts for git alone.
_CERTIFICATE_VARIABLES = [
    name for name in CERTIFICATE_PATH_VARIABLES if not name.startswith("GIT_")
]


class Dialer:
    """Its methods raise `OSError` when they fail."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        # Slow look-ups must not take the threads that the rest of the daemon works in.
        self._lookups = ThreadPoolExecutor(_LOOKUP_THREADS, thread_name_prefix="lookup")

    async def look_up(self, host: str) -> tuple[str, ...]:
        with contextlib.suppress(ValueError):
            return (plain_address(host),)
        return await asyncio.get_running_loop().run_in_executor(self._lookups, addresses_of, host)

    async def connect(self, addresses: Sequence[str], port: int) -> Stream:
        """To the first of these addresses that answers."""
        return await Stream.over(await _connected_socket(addresses, port))

    async def connect_to_proxy(self, proxy: URL) -> Stream:
        assert proxy.raw_host and proxy.port
        connected = await _connected_socket(await self.look_up(proxy.raw_host), proxy.port)
        if proxy.scheme == "https":
            return await Stream.over(connected, tls=self._tls, name=proxy.raw_host)
        return await Stream.over(connected)

    def close(self) -> None:
        self._lookups.shutdown(wait=False, cancel_futures=True)


def trusted_certificates(environ: Mapping[str, str]) -> ssl.SSLContext:
    """Trusts the system's authorities, and those that the operator's variables name. Slow."""
    context = ssl.create_default_context()
    values = [environ.get(name, "") for name in _CERTIFICATE_VARIABLES]
    for path in {path for value in values for path in value.split(os.pathsep) if path}:
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            log.warning("certificates not read", path=path, error=str(error))
    return context


def why(error: OSError) -> str:
    """The cause of a failure to connect, in a few words."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}); "
            "the operator can name its authority in SSL_CERT_FILE"
        )
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if error.errno and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno).lower()
    return str(error) or "the connection was lost"


async def _connected_socket(addresses: Sequence[str], port: int) -> socket.socket:
    candidates: list[aiohappyeyeballs.AddrInfoType] = []
    for address in addresses:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        candidates.append((family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)))
    async with asyncio.timeout(CONNECT_SECONDS):
        return await aiohappyeyeballs.start_connection(
            candidates, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
        )
