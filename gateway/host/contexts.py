"""Gives a run its surroundings: its sandbox, its directory and the rules that hold there."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from backends.repository.denials import read_denials
from backends.types import Access
from gateway.forge.forges import Forges
from gateway.host.agent.backends import Backends
from gateway.host.agent.boundary import NO_SANDBOX
from gateway.host.agent.raw_log import RawLog
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.layout import DataLayout
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.progress import RunProgress
from gateway.host.sandbox.conversation import ConversationSandbox
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.host.subprocesses import CommandRunner, gh_folders
from gateway.host.tools.servers import TeamServers
from gateway.host.workspace.git.remote_watch import RemoteWatch
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.locator import WorkspaceLocator
from gateway.masking import Masker
from gateway.masking.short_paths import ShortPaths
from gateway.model.runner import NEED_AGENT, ONLY_LOOK, RunSpec
from gateway.settings import Settings


@dataclass(frozen=True, kw_only=True)
class JobContexts:
    """What a context needs for as long as it is used goes on the stack that is passed in."""

    settings: Settings
    layout: DataLayout
    masker: Masker
    commands: CommandRunner
    locator: WorkspaceLocator
    sandboxes: Sandboxes | None
    backends: Backends
    servers: TeamServers
    forges: Forges
    remote_watch: RemoteWatch

    async def for_run(
        self,
        spec: RunSpec,
        progress: RunProgress,
        during_run: AsyncExitStack,
        head_start: HeadStart | None,
    ) -> JobContext:
        spec = self._with_boundary(spec)
        sandbox = await self._enter_sandbox(spec, during_run)
        hosts = None
        # A job that only looks may run beside a turn, and the cards for hosts are that turn's.
        if sandbox and sandbox.outlet and spec.job not in ONLY_LOOK:
            asking = sandbox.outlet.hosts.during_run(spec, progress)
            hosts = await during_run.enter_async_context(asking)

        context, problems = await self._in_workspace(spec, progress, sandbox, head_start)
        if spec.job in NEED_AGENT and spec.access is not Access.NONE:
            for problem in problems:
                progress.notice(problem)
        return replace(context, hosts=hosts)

    async def for_spare(self, spec: RunSpec, while_spare: AsyncExitStack) -> JobContext:
        """Nobody follows its progress, and a host that is not yet allowed is refused."""
        spec = self._with_boundary(spec)
        sandbox = await self._enter_sandbox(spec, while_spare)
        if sandbox and sandbox.outlet:
            sandbox.outlet.hosts.use_grants((), spec.always_allowed)
        context, _ = await self._in_workspace(spec, RunProgress("", self.masker), sandbox, None)
        return context

    def shorten_paths(
        self, spec: RunSpec, progress: RunProgress, directory: Path | None = None
    ) -> None:
        if spec.shortens_paths:
            checkout = Path(spec.workspace) if spec.workspace else self.locator.default_directory
            progress.shorten_paths(ShortPaths(self.settings.data_dir, checkout, directory))

    @cached_property
    def _usual_rules(self) -> Rules:
        return _rules_of(self.settings)

    def _with_boundary(self, spec: RunSpec) -> RunSpec:
        if spec.access is Access.AUTO:
            spec = replace(spec, within_boundary=True)
        if self.sandboxes:
            spec = replace(spec, within_boundary=self.sandboxes.keep_within_boundary(spec))
        return spec

    async def _enter_sandbox(
        self, spec: RunSpec, stack: AsyncExitStack
    ) -> ConversationSandbox | None:
        if not self.sandboxes:
            if spec.within_boundary:
                raise HostError(NO_SANDBOX)
            if spec.repository and spec.repository.network_allow:
                raise HostError(
                    f"The repository `{spec.repository.name}` sets `network_allow`, which needs a "
                    "sandbox. Set SANDBOX=bubblewrap on the machine that runs the agents."
                )
            return None
        if spec.job not in ONLY_LOOK:
            self.sandboxes.dedicate(spec.conversation, self.locator.name_of_code(spec))
        return await stack.enter_async_context(
            self.sandboxes.of_conversation(
                spec.conversation,
                within_boundary=spec.within_boundary,
                network_allow=self.settings.in_repository(spec.repository).network_allow,
            )
        )

    async def _in_workspace(
        self,
        spec: RunSpec,
        progress: RunProgress,
        sandbox: ConversationSandbox | None,
        head_start: HeadStart | None,
    ) -> tuple[JobContext, tuple[str, ...]]:
        """Also returns what is wrong with the repository's own deny rules."""
        commands = self.commands
        if sandbox:
            commands = replace(
                commands, confine=sandbox.confine, confine_shell=sandbox.confine_with_proxy
            )
        workspace = await self.locator.locate(spec, progress, commands, head_start)
        self.shorten_paths(spec, progress, workspace.directory)

        settings = self.settings.in_repository(spec.repository)
        rules = self._usual_rules if settings is self.settings else _rules_of(settings)
        denials = await asyncio.to_thread(read_denials, workspace.directory, workspace.cloned_from)
        context = JobContext(
            spec=spec,
            progress=progress,
            workspace=workspace,
            rules=rules.narrowed(RepositoryRules.parse(denials.rules, workspace.original)),
            backends=self.backends,
            forges=self.forges,
            settings=settings,
            layout=self.layout,
            masker=self.masker,
            servers=self.servers,
            raw_log=RawLog(self.layout.raw_log(spec.turn_id), self.masker),
            remote_watch=self.remote_watch,
            sandbox=sandbox,
        )
        return context, denials.problems


def _rules_of(settings: Settings) -> Rules:
    gh_logins = [folder / "hosts.yml" for folder in gh_folders(settings.environ)]
    return Rules(
        allow=settings.allow_rules,
        deny=settings.deny_rules,
        private=[*settings.private_paths(), *gh_logins],
        allowed_tools=settings.allowed_tools,
    )
