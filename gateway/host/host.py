"""From a `RunSpec` to its `Outcome`: finds the directory, locks it, and runs the job."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import structlog

from backends.process.environment import agent_environment
from backends.process.spawn import reap_orphans
from backends.types import BackendAdapter, BackendError, Confine, ErrorKind
from gateway.clock import DAY_SECONDS
from gateway.forge.forges import Forges
from gateway.host.agent.backends import Backends
from gateway.host.agent.fallbacks import usable_alternatives
from gateway.host.agent.host_tasks import HostTasks
from gateway.host.checkouts import run_locked
from gateway.host.contexts import JobContexts
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.prompt import STOPPED
from gateway.host.jobs.table import JOBS, WithoutWorkspace
from gateway.host.layout import DataLayout
from gateway.host.progress import RunProgress
from gateway.host.readiness import find_problems, find_server_problems
from gateway.host.retention import prune_files
from gateway.host.sandbox.pruning import prune_sandboxes
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.host.spares.names import SpareNames
from gateway.host.spares.spares import Spares
from gateway.host.spares.workshop import Workshop
from gateway.host.subprocesses import CREDENTIAL_VARIABLES, CommandRunner
from gateway.host.tools.servers import TeamServers
from gateway.host.workspace.clones.clones import Clones
from gateway.host.workspace.clones.skeletons import Skeletons
from gateway.host.workspace.git.branches import current_branch
from gateway.host.workspace.git.logins import with_forge_logins
from gateway.host.workspace.git.remote_watch import RemoteWatch
from gateway.host.workspace.locator import WorkspaceLocator
from gateway.host.workspace.workspace import Workspace
from gateway.host.workspace.worktrees.worktrees import Worktrees
from gateway.interrupt import Interrupted
from gateway.masking import Masker
from gateway.model.runner import OUTAGES, HostProblem, Outcome, RunSpec
from gateway.model.turn import CRASHED
from gateway.settings import Settings
from gateway.text import one_line

log = structlog.get_logger()

_MIN_COMMAND_SECONDS = 60  # a short time limit for agents must not cut git short


class Host:
    """Owns what all runs on this machine share: the backends, the rules and the worktrees."""

    def __init__(
        self,
        settings: Settings,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter],
        sandboxes: Sandboxes | None,
        *,
        is_daemon: bool = True,
    ) -> None:
        """Only a daemon's host follows background commands, and keeps spares."""
        confine = sandboxes.confine if sandboxes else None
        self.masker = Masker(settings.secrets())
        self._settings = settings
        self._layout = DataLayout(settings.data_dir)
        self._sandboxes = sandboxes
        self._backends = Backends(settings, backends, confine, follows_tasks=is_daemon)
        self.tasks = HostTasks(self._backends, self.masker)
        self._servers = TeamServers(settings, self.masker)
        self._forges = Forges(settings)
        self._remote_watch = RemoteWatch()
        self._commands = command_runner(settings, self.masker, confine)
        self._worktrees = Worktrees(self._layout)
        self._clones = Clones(self._layout)
        self._locator = WorkspaceLocator(
            default_directory=default_workspace,
            default_setup_command=settings.worktree_setup_command,
            layout=self._layout,
            worktrees=self._worktrees,
            clones=self._clones,
            skeletons=Skeletons(self._layout),
            forges=self._forges,
            private=[path for path in (settings.data_dir, settings.env_file) if path],
        )
        self._contexts = JobContexts(
            settings=settings,
            layout=self._layout,
            masker=self.masker,
            commands=self._commands,
            locator=self._locator,
            sandboxes=sandboxes,
            backends=self._backends,
            servers=self._servers,
            forges=self._forges,
            remote_watch=self._remote_watch,
        )
        self._names = SpareNames(self._layout)
        workshop = Workshop(self._contexts, self._names)
        self._spares = Spares(workshop, settings) if is_daemon else None

    @classmethod
    async def open(
        cls,
        settings: Settings,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter],
        *,
        is_daemon: bool = True,
    ) -> Self:
        """A host whose sandbox and main backend are known to work. Else raise `BackendError`."""
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        await _end_orphans(DataLayout(settings.data_dir))
        sandboxes = await Sandboxes.open(settings, default_workspace)
        host = cls(settings, default_workspace, backends, sandboxes, is_daemon=is_daemon)
        try:
            await host._worktrees.clear_up_after_kill(host._commands)
            problem = await host._backends.problem(settings.agent_backend, settings.agent_access)
            if problem:
                raise BackendError(problem)
        except BaseException:
            await host.close()
            raise
        return host

    async def close(self) -> None:
        if self._spares:
            await self._spares.close()
        await self._remote_watch.close()
        await self._backends.close()
        await self._servers.close()
        await self._forges.close()
        if self._sandboxes:
            await self._sandboxes.close()

    async def find_problems(self) -> tuple[HostProblem, ...]:
        async with asyncio.TaskGroup() as group:
            of_servers = group.create_task(find_server_problems(self._servers))
            others = group.create_task(find_problems(self._settings, self._backends))
        return tuple(
            replace(problem, detail=self.masker.mask(problem.detail))
            for problem in (*others.result(), *of_servers.result())
        )

    async def can_run(self, backend: str) -> bool:
        try:
            await self._backends.get(backend)
        except BackendError:
            return False
        return True

    async def tidy(self, *, prunes: bool = True) -> None:
        """End orphaned processes. If it `prunes`, also delete old files and idle worktrees."""
        await _end_orphans(self._layout)  # a `chat` or an `ask` may have been killed beside us
        if self._sandboxes:
            self._sandboxes.forget_idle()
        if self._spares:
            await self._spares.tidy()
        if not prunes:
            return
        await asyncio.to_thread(prune_files, self._layout, self._settings.retention_days)
        await prune_sandboxes(
            self._layout,
            cache_days=self._settings.worktree_idle_days,
            whole_days=self._settings.retention_days,
        )
        idle_seconds = self._settings.worktree_idle_days * DAY_SECONDS
        await self._worktrees.prune(idle_seconds, self._commands)
        await self._clones.prune(idle_seconds, self._commands)

    async def run(self, spec: RunSpec, progress: RunProgress) -> Outcome:
        """Do the spec's job. Whatever goes wrong becomes the outcome."""
        context = None
        older_tasks = self.tasks.keys()
        try:
            self._contexts.shorten_paths(spec, progress)
            job = JOBS[spec.job]
            if isinstance(job, WithoutWorkspace):
                return await job.run(spec, self._backends)
            async with AsyncExitStack() as during_run:
                async with progress.stop.scope():
                    context = await self._prepare(spec, progress, during_run)
                async with context.raw_log:
                    outcome = await run_locked(job, context)
            if outcome.error_kind in OUTAGES:
                able = await usable_alternatives(spec, self._backends, context.settings)
                outcome = replace(outcome, alternatives=able)
        except Interrupted:
            outcome = Outcome(text=STOPPED, stopped=True)
        except (HostError, BackendError) as error:
            outcome = _failed(str(error))
        except Exception as error:
            log.exception("run crashed")
            cause = one_line(self.masker.mask(str(error)), 500)
            outcome = _failed(f"{CRASHED}\n\n> {cause}" if cause else CRASHED)

        outcome = replace(outcome, backend=outcome.backend or spec.backend)
        left = self.tasks.name_new(progress.session_ids, older_tasks, was_stopped=outcome.stopped)
        if left:
            outcome = replace(outcome, left_running=left, access=spec.access)
        if not context:
            return outcome
        return _with_place(
            outcome, context.workspace, self._locator.name_of_base(context.workspace)
        )

    async def _prepare(
        self, spec: RunSpec, progress: RunProgress, during_run: AsyncExitStack
    ) -> JobContext:
        """From here on, a conversation that was given a spare goes by the name of that."""
        head_start = await self._spares.give_to(spec, progress) if self._spares else None
        renamed = replace(spec, conversation=self._names.name_of(spec.conversation))
        context = await self._contexts.for_run(renamed, progress, during_run, head_start)
        if self._spares and context.workspace.own_checkout:
            self._spares.note_use(spec)
        return context


def _with_place(outcome: Outcome, workspace: Workspace, base: str) -> Outcome:
    """Add where the conversation works from now on."""
    own = workspace.own_checkout
    if own and workspace.is_only_for_publishing and not outcome.published:
        shared = own.main.root / workspace.directory.relative_to(workspace.root)
        return replace(outcome, directory=str(shared), base=current_branch(own.main))
    branch = own.branch if own else ""
    return replace(outcome, directory=str(workspace.directory), branch=branch, base=base)


def _failed(problem: str) -> Outcome:
    return Outcome(text=problem, is_error=True, error_kind=ErrorKind.FAILED)


def command_runner(settings: Settings, masker: Masker, confine: Confine | None) -> CommandRunner:
    config = settings.backend_config(settings.agent_backend)
    commands = CommandRunner(
        env=agent_environment(config),
        credentials=agent_environment(config, CREDENTIAL_VARIABLES),
        timeout=max(settings.query_timeout_ms / 1000, _MIN_COMMAND_SECONDS),
        masker=masker,
        state_dir=config.state_dir,
        confine=confine,
    )
    return with_forge_logins(commands, settings.gitea_url, settings.gitea_token)


async def _end_orphans(layout: DataLayout) -> None:
    if count := await reap_orphans(layout.agent_state):
        log.warning("ended processes that an earlier run left behind", count=count)
