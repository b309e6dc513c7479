"""Tells systemd when the daemon is ready, and that it is still alive."""

from __future__ import annotations

import asyncio
import os
import socket
from contextlib import suppress

from gateway.hub.context import HubContext
from gateway.store import outbox


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def report(core: HubContext) -> None:
    if not os.environ.get("NOTIFY_SOCKET"):
        return
    while not all(platform.ready for platform in core.platforms.values()):
        await asyncio.sleep(0.05)
    notify("READY=1")
    while microseconds := int(os.environ.get("WATCHDOG_USEC", 0)):
        await core.db.read(outbox.backlog)  # a stuck database is as bad as a stuck loop
        notify("WATCHDOG=1")
        await asyncio.sleep(microseconds / 3e6)
