"""Takes over the sockets on which a new sandbox listens. `bridge_script.py` is the other end."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from gateway.host.network.transport.streams import readable

_SCRIPT = Path(__file__).with_name("bridge_script.py").resolve()
_PEER_CREDENTIALS = struct.Struct("iII")  # process, user and group
_POLL_SECONDS = 1


class Handover:
    """Receives the listening sockets for one start of one program.

    Its Unix socket accepts a single connection, and is removed before the program runs. So no code
    that an agent wrote can ever connect to it.
    """

    def __init__(self, folder: Path, ports: Sequence[int]) -> None:
        self.listeners: dict[int, socket.socket] = {}  # by port, once they have been received
        self._ports = ports
        self._token = secrets.token_hex(16)
        self._path = folder / secrets.token_hex(8)
        self._program: psutil.Process | None = None
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            self._socket.setblocking(False)
            self._socket.bind(str(self._path))
            self._socket.listen(1)
        except OSError:
            self.close()
            raise

    def command(self, argv: Sequence[str]) -> list[str]:
        """The command line that hands the sockets over, and then runs `argv`."""
        ports = ",".join(map(str, self._ports))
        arguments = [str(self._path), self._token, ports, *argv]
        return [str(_interpreter()), "-I", "-S", str(_SCRIPT), *arguments]

    def needed_paths(self) -> tuple[Path, ...]:
        """What the sandbox must show for that command to run."""
        installs = {_install(prefix) for prefix in (sys.base_prefix, sys.base_exec_prefix)}
        if not any(_interpreter().is_relative_to(install) for install in installs):
            installs.add(_interpreter())
        return (*sorted(installs), _SCRIPT, self._path)

    async def receive(self) -> None:
        """Wait for the listeners, and let the program start. Raises `OSError` if that fails."""
        await readable(self._socket.fileno())
        caller, _ = self._socket.accept()
        with caller:
            self._close_socket()
            caller.setblocking(False)
            await readable(caller.fileno())
            token, descriptors, _, _ = socket.recv_fds(caller, len(self._token), len(self._ports))
            is_ours = secrets.compare_digest(token, self._token.encode())
            if not is_ours or len(descriptors) != len(self._ports):
                for descriptor in descriptors:
                    os.close(descriptor)
                raise ConnectionError("the caller did not send its token and its listeners")
            for port, descriptor in zip(self._ports, descriptors, strict=True):
                listener = self.listeners[port] = socket.socket(fileno=descriptor)
                listener.set_inheritable(False)
                listener.setblocking(False)
            self._program = _process_of(caller)
            caller.send(b"\n")

    async def program_ended(self) -> None:
        assert self._program is not None
        try:
            descriptor = os.pidfd_open(self._program.pid)
        except (AttributeError, OSError):
            # It has ended already, or this kernel or this build of Python lacks the call.
            while self._program.is_running():
                await asyncio.sleep(_POLL_SECONDS)
            return
        try:
            await readable(descriptor)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        self._close_socket()
        for listener in self.listeners.values():
            listener.close()

    def _close_socket(self) -> None:
        self._socket.close()
        with contextlib.suppress(OSError):
            self._path.unlink()


def _interpreter() -> Path:
    """The Python that our virtual environment was made from."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def _install(prefix: str) -> Path:
    """The folder that holds Python, but never one that holds the operator's own files too."""
    folder = Path(prefix).resolve()
    home = Path(os.path.expanduser("~")).resolve()
    if home.is_relative_to(folder) or folder == home / ".local":
        return folder / sys.platlibdir
    return folder


def _process_of(caller: socket.socket) -> psutil.Process:
    credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    pid, _, _ = _PEER_CREDENTIALS.unpack(credentials)
    try:
        return psutil.Process(pid)
    except psutil.Error as error:
        raise ProcessLookupError(str(error)) from None
