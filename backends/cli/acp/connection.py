"""One ACP agent's process, as the live adapter sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from backends.cli.acp.agent import AcpAgent, DialectChooser, shake_hands
from backends.cli.acp.session import AcpSession
from backends.cli.live.protocol import Connection, StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext


def connector(
    dialect_for: DialectChooser, meta: Json | None = None
) -> Callable[[StartedProcess], Awaitable[Connection]]:
    """Makes the `connect` of a CLI's spec. `meta` asks the agent for its vendor's extensions."""

    async def connect(started: StartedProcess) -> Connection:
        return AcpConnection(await shake_hands(started, dialect_for, meta or {}))

    return connect


class AcpConnection:
    def __init__(self, agent: AcpAgent) -> None:
        self._agent = agent

    async def open(self, context: LaunchContext) -> AcpSession:
        return await AcpSession.open(self._agent, context)

    async def close(self) -> None:
        await self._agent.channel.close()
