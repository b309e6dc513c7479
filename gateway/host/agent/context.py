"""The parts of a run that its calls to agents need."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from backends.sandbox import Sandbox
from backends.types import at_once
from gateway.host.agent.backends import Backends
from gateway.host.agent.raw_log import RawLog
from gateway.host.network.hosts.run_hosts import RunHosts
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.host.tools.servers import TeamServers
from gateway.masking import Masker
from gateway.model.runner import RunSpec
from gateway.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AgentContext:
    spec: RunSpec
    progress: RunProgress
    settings: Settings
    backends: Backends
    rules: Rules
    directory: Path
    uploads: Path  # holds a folder of attachments for each turn
    may_read: Callable[[Path], bool]  # as in `TurnRequest`
    raw_log: RawLog
    masker: Masker
    servers: TeamServers
    cloned_from: Path | None = None  # as in `TurnRequest`
    sandbox: Sandbox | None = None
    hosts: RunHosts | None = None  # in a closed sandbox: where the run's programs may connect
    until_checkpointed: Callable[[], Awaitable[None]] = at_once  # as in `TurnRequest`
