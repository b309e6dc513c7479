"""One ACP agent's process, as the live adapter sees it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from backends.cli.acp.agent import AcpAgent, DialectChooser, greet
from backends.cli.acp.session import AcpSession
from backends.cli.live.protocol import Connection, StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext


def connector(
    dialect_for: DialectChooser, meta: Json | None = None
) -> Callable[[StartedProcess], Awaitable[Connection]]:
    """Makes the `connect` of a CLI's spec. `meta` asks the agent for its vendor's extensions."""

    async def connect(started: StartedProcess) -> Connection:
        return AcpConnection(await greet(started, dialect_for, meta or {}))

    return connect


class AcpConnection:
    """Opens sessions, and releases whatever they still hold when the process ends."""

    def __init__(self, agent: AcpAgent) -> None:
        self._agent = agent
        self._session_resources: set[AsyncExitStack] = set()

    async def open(self, context: LaunchContext) -> AcpSession:
        resources = AsyncExitStack()
        self._session_resources.add(resources)
        resources.callback(self._session_resources.discard, resources)
        try:
            return await AcpSession.open(self._agent, context, resources)
        except BaseException:
            await resources.aclose()
            raise

    async def close(self) -> None:
        await self._agent.channel.close()
        await asyncio.gather(*[resources.aclose() for resources in self._session_resources])
