"""Tells systemd when the daemon is ready, and that it is still alive."""

from __future__ import annotations

import asyncio
import os
import socket
from contextlib import suppress

from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.model.trouble import TroubleKind
from gateway.store import outbox

_READY_POLL_SECONDS = 0.05
_SIGNS_OF_LIFE_PER_TIMEOUT = 3


def notify(state: str) -> None:
    """Does nothing unless systemd started us."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # systemd's way to write an abstract socket
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
        channel.setblocking(False)
        channel.sendto(state.encode(), address)


async def keep_reporting(context: HubContext) -> None:
    if not os.environ.get("NOTIFY_SOCKET"):
        return
    while not _has_started(context):
        await asyncio.sleep(_READY_POLL_SECONDS)
    notify("READY=1")

    timeout_seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / SECOND
    if not timeout_seconds:
        return
    while True:
        await context.db.read(outbox.unsent_count)  # a stuck database is as bad as a stuck loop
        notify("WATCHDOG=1")
        await asyncio.sleep(timeout_seconds / _SIGNS_OF_LIFE_PER_TIMEOUT)


def _has_started(context: HubContext) -> bool:
    """Whether a platform is connected, or all are down, which a restart would not fix."""
    troubles = context.troubles.current()
    down = {trouble.subject for trouble in troubles if trouble.kind is TroubleKind.PLATFORM}
    is_serving = any(platform.ready for platform in context.platforms.values())
    return is_serving or down == set(context.platforms)
