"""The handshake with an agent's process, and what we know of the agent after it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.login import log_in, unattended_logins
from backends.cli.acp.router import MessageRouter
from backends.cli.acp.rpc import LOGIN_REQUIRED, AgentError, RpcChannel
from backends.cli.live.protocol import StartedProcess
from backends.cli.records import Json
from backends.errors import CallError
from backends.types import ErrorKind

PROTOCOL_VERSION = 1
HANDSHAKE_SECONDS = 120

DialectChooser = Callable[[str], AcpDialect]  # is given the name that the agent reports


@dataclass(frozen=True, kw_only=True)
class AcpAgent:
    """An agent that has answered the handshake. All the sessions of its process share it."""

    started: StartedProcess
    channel: RpcChannel
    router: MessageRouter
    dialect: AcpDialect
    capabilities: Json
    login_methods: list[Json]

    def supports(self, group: str, feature: str) -> bool:
        """Whether the agent advertises the feature: with `true`, or with any object, even `{}`."""
        features = self.capabilities.get(group) or {}
        return features.get(feature) not in (None, False)

    async def request_logged_in(self, method: str, params: Json) -> Json:
        """Sends a request. If the agent demands a login, it logs in and sends it again.

        It never logs in beforehand, since that can replace a login that the agent has.
        """
        try:
            return await self.channel.request(method, params)
        except AgentError as error:
            if error.code != LOGIN_REQUIRED:
                raise
            method_ids = self.dialect.logins
            if method_ids is None:
                method_ids = unattended_logins(self.login_methods, self.started.context.env)
            await log_in(self.channel, method_ids, self.login_methods, error)
        return await self.channel.request(method, params)


async def shake_hands(started: StartedProcess, dialect_for: DialectChooser, meta: Json) -> AcpAgent:
    """Does the handshake with a process that has just been started."""
    # The library is slow to import. A thread does that while the agent is starting anyway.
    await asyncio.to_thread(import_module, "acp")
    router = MessageRouter()
    channel = RpcChannel(started.process, router.on_line, router.serve)
    try:
        reply = await _initialize(channel, meta)
        agent_info = reply.get("agentInfo") or {}
        return AcpAgent(
            started=started,
            channel=channel,
            router=router,
            dialect=dialect_for(str(agent_info.get("name", ""))),
            capabilities=reply.get("agentCapabilities") or {},
            login_methods=reply.get("authMethods") or [],
        )
    except BaseException:
        await channel.close()
        raise


async def _initialize(channel: RpcChannel, meta: Json) -> Json:
    # We offer no files and no terminal: agents run their own tools, and ask first.
    our_capabilities = {"elicitation": {"form": {}}, "_meta": meta}
    params = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": our_capabilities}
    try:
        reply = await asyncio.wait_for(channel.request("initialize", params), HANDSHAKE_SECONDS)
    except TimeoutError:
        problem = "The agent did not answer. Check that its command starts an ACP server."
        raise CallError(problem, ErrorKind.UNAVAILABLE) from None
    version = reply.get("protocolVersion")
    if version != PROTOCOL_VERSION:
        problem = f"The agent speaks version {version} of ACP, and we speak {PROTOCOL_VERSION}."
        raise CallError(problem, ErrorKind.FAILED)
    return reply
