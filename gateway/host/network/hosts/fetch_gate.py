"""The gate of a run in a closed sandbox, where a tool call that fetches a URL is a connection.

Some agents have their vendor fetch the page, so the proxy would never see it.
"""

from __future__ import annotations

import asyncio
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from backends.ports import DEFAULT_PORTS
from backends.types import Decision, PermissionOption, ToolKind, ToolState
from gateway.host.network.admission import Destination
from gateway.host.network.hosts.run_hosts import RunHosts
from gateway.host.network.transport.lookup import addresses_of
from gateway.host.network.transport.messages import RequestFailed
from gateway.host.network.transport.targets import tunnel_target
from gateway.host.permissions.gate import Assessment, ToolGate
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.rule import host_of
from gateway.host.progress import RunProgress
from gateway.model.runner import RunSpec, ToolRecord

_SANDBOX_ITSELF = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # never sent to the proxy
_NO_HOST = Decision(
    PermissionOption.DENY, "Give one plain http or https URL, so that its host is known.", "no host"
)


class FetchGate(ToolGate):
    """Treats a fetch as a connection to its host.

    A deny rule can still refuse a fetch, but no allow rule lets it through: its host must be
    allowed.
    """

    def __init__(
        self,
        spec: RunSpec,
        progress: RunProgress,
        rules: Rules,
        directory: Path,
        uploads: Path,
        hosts: RunHosts,
    ) -> None:
        super().__init__(spec, progress, rules, directory, uploads)
        self._hosts = hosts

    def decide_by_rule(self, tool_call: ToolState) -> Decision | None:
        decision = super().decide_by_rule(tool_call)
        if decision and decision.allowed and _may_leave(tool_call):
            return None
        return decision

    async def decide_by_person(self, tool_call: ToolState, assessment: Assessment) -> Decision:
        if not _may_leave(tool_call):
            return await super().decide_by_person(tool_call, assessment)
        destination = _destination_of(tool_call.detail)
        if destination:
            return await self._decide_by_host(tool_call, destination)
        if self._hosts.may_ask:  # a person can read the arguments that we cannot
            return await super().decide_by_person(tool_call, assessment)
        return _NO_HOST

    async def _decide_by_host(self, tool_call: ToolState, destination: Destination) -> Decision:
        self.record(ToolRecord(tool_call, "waiting"))
        verdict = await self._hosts.decide_fetch(
            destination, partial(_addresses_if_any, destination), tool_call.detail
        )
        if refusal := verdict.refusal(destination):
            return Decision(PermissionOption.DENY, refusal.reason, verdict.by)
        await self._progress.regain_slot()
        return Decision(PermissionOption.ALLOW, by=verdict.by)


def _may_leave(tool_call: ToolState) -> bool:
    return tool_call.kind is ToolKind.FETCH and host_of(tool_call.detail) not in _SANDBOX_ITSELF


def _destination_of(url: str) -> Destination | None:
    """The URL's host and port, as the proxy spells them. None if clients could disagree on them."""
    host = host_of(url)
    if not host:
        return None
    try:
        parts = urlsplit(url)
        port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
        return tunnel_target(str(Destination(host, port)))
    except (ValueError, RequestFailed):
        return None


async def _addresses_if_any(destination: Destination) -> tuple[str, ...]:
    """The addresses matter if the agent connects by itself.

    A name that has none here is no error, since the agent's vendor may be able to resolve it.
    """
    try:
        return await asyncio.to_thread(addresses_of, destination.host)
    except OSError:
        return ()
