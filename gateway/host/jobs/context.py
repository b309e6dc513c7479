"""One run's surroundings: what a job is given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from backends.types import at_once
from gateway.forge.forges import Forges
from gateway.host.agent.backends import Backends, ReadyBackend
from gateway.host.agent.context import AgentContext
from gateway.host.agent.driver import AgentDriver
from gateway.host.agent.raw_log import RawLog
from gateway.host.layout import DataLayout
from gateway.host.network.hosts.run_hosts import RunHosts
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.host.sandbox.conversation import ConversationSandbox
from gateway.host.tools.servers import TeamServers
from gateway.host.workspace.git.remote_watch import RemoteWatch
from gateway.host.workspace.workspace import Workspace
from gateway.masking import Masker
from gateway.model.runner import RunSpec
from gateway.settings import Settings


@dataclass(frozen=True, kw_only=True)
class JobContext:
    """What a job works with. It can be stopped only while it is inside `progress.stop.scope()`."""

    spec: RunSpec
    progress: RunProgress
    workspace: Workspace
    rules: Rules  # the operator's, and the repository's
    backends: Backends
    forges: Forges
    settings: Settings
    layout: DataLayout
    masker: Masker
    servers: TeamServers
    raw_log: RawLog
    remote_watch: RemoteWatch
    sandbox: ConversationSandbox | None = None
    hosts: RunHosts | None = None  # in a closed sandbox: where the run's programs may connect

    @property
    def uploads(self) -> Path:
        return self.layout.uploads_for(self.workspace.directory, self.spec.conversation)

    def may_read(self, path: Path) -> bool:
        """Whether a file of the repository's set-up may be given to an agent."""
        if not path.resolve().is_relative_to(self.workspace.root.resolve()):
            return False
        return not self.rules.hides(path, self.workspace.directory)

    def driver(
        self,
        backend: ReadyBackend,
        spec: RunSpec | None = None,
        *,
        until_checkpointed: Callable[[], Awaitable[None]] = at_once,
    ) -> AgentDriver:
        """A driver through which to ask an agent. Pass a changed `spec` for less access, say."""
        context = AgentContext(
            spec=spec or self.spec,
            progress=self.progress,
            settings=self.settings,
            backends=self.backends,
            rules=self.rules,
            directory=self.workspace.directory,
            uploads=self.uploads,
            may_read=self.may_read,
            raw_log=self.raw_log,
            masker=self.masker,
            servers=self.servers,
            cloned_from=self.workspace.cloned_from,
            sandbox=self.sandbox,
            hosts=self.hosts,
            until_checkpointed=until_checkpointed,
        )
        return AgentDriver(context, backend)
