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
from backends.repository.denials import read_denials
from backends.types import Access, BackendAdapter, BackendError, Confine, ErrorKind
from gateway.clock import DAY_SECONDS
from gateway.forge.forges import Forges
from gateway.host.agent.backends import Backends
from gateway.host.agent.boundary import NO_SANDBOX
from gateway.host.agent.fallbacks import usable_alternatives
from gateway.host.agent.host_tasks import HostTasks
from gateway.host.agent.raw_log import RawLog
from gateway.host.checkouts import run_locked
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.prompt import STOPPED
from gateway.host.jobs.table import JOBS, WithoutWorkspace
from gateway.host.layout import DataLayout
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.progress import RunProgress
from gateway.host.readiness import find_problems, find_server_problems
from gateway.host.retention import prune_files
from gateway.host.sandbox.conversation import ConversationSandbox
from gateway.host.sandbox.pruning import prune_sandboxes
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.host.subprocesses import CREDENTIAL_VARIABLES, CommandRunner, gh_folders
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
from gateway.masking.short_paths import ShortPaths
from gateway.model.runner import NEED_AGENT, ONLY_LOOK, OUTAGES, HostProblem, Outcome, RunSpec
from gateway.settings import Settings
from gateway.text import one_line

log = structlog.get_logger()

_MIN_COMMAND_SECONDS = 60  # a short time limit for agents must not cut git short
_CRASHED = "**threadhand failed on this request.** Send it again, or ask the bot's operator why."


class Host:
    """Owns what all runs on this machine share: the backends, the rules and the worktrees."""

    def __init__(
        self,
        settings: Settings,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter],
        sandboxes: Sandboxes | None,
        *,
        follows_tasks: bool = True,
    ) -> None:
        confine = sandboxes.confine if sandboxes else None
        self.masker = Masker(settings.secrets())
        self._settings = settings
        self._default_workspace = default_workspace
        self._layout = DataLayout(settings.data_dir)
        self._sandboxes = sandboxes
        self._backends = Backends(settings, backends, confine, follows_tasks=follows_tasks)
        self.tasks = HostTasks(self._backends, self.masker)
        self._servers = TeamServers(settings, self.masker)
        self._forges = Forges(settings)
        self._remote_watch = RemoteWatch()
        self._rules = _rules_of(settings)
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

    @classmethod
    async def open(
        cls,
        settings: Settings,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter],
        *,
        follows_tasks: bool = True,
    ) -> Self:
        """A host whose sandbox and main backend are known to work. Else raise `BackendError`."""
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        await _end_orphans(DataLayout(settings.data_dir))
        sandboxes = await Sandboxes.open(settings, default_workspace)
        host = cls(settings, default_workspace, backends, sandboxes, follows_tasks=follows_tasks)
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
            self._shorten_paths(spec, progress)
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
            outcome = _failed(f"{_CRASHED}\n\n> {cause}" if cause else _CRASHED)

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
        if spec.access is Access.AUTO:
            spec = replace(spec, within_boundary=True)
        if self._sandboxes:
            spec = replace(spec, within_boundary=self._sandboxes.keep_within_boundary(spec))
        settings = self._settings.in_repository(spec.repository)
        rules = self._rules if settings is self._settings else _rules_of(settings)
        sandbox = await self._enter_sandbox(spec, settings, during_run)
        commands = self._commands
        hosts = None
        if sandbox:
            commands = replace(
                commands, confine=sandbox.confine, confine_shell=sandbox.confine_with_proxy
            )
        # A job that only looks may run beside a turn, and the cards for hosts are that turn's.
        if sandbox and sandbox.outlet and spec.job not in ONLY_LOOK:
            asking = sandbox.outlet.hosts.during_run(spec, progress)
            hosts = await during_run.enter_async_context(asking)

        workspace = await self._locator.locate(spec, progress, commands)
        self._shorten_paths(spec, progress, workspace.directory)
        denials = await asyncio.to_thread(read_denials, workspace.directory, workspace.cloned_from)
        agent_has_tools = spec.job in NEED_AGENT and spec.access is not Access.NONE
        if agent_has_tools:
            for problem in denials.problems:
                progress.notice(problem)
        return JobContext(
            spec=spec,
            progress=progress,
            workspace=workspace,
            rules=rules.narrowed(RepositoryRules.parse(denials.rules, workspace.original)),
            backends=self._backends,
            forges=self._forges,
            settings=settings,
            layout=self._layout,
            masker=self.masker,
            servers=self._servers,
            raw_log=RawLog(self._layout.raw_log(spec.turn_id), self.masker),
            remote_watch=self._remote_watch,
            sandbox=sandbox,
            hosts=hosts,
        )

    def _shorten_paths(
        self, spec: RunSpec, progress: RunProgress, directory: Path | None = None
    ) -> None:
        if spec.shortens_paths:
            checkout = Path(spec.workspace) if spec.workspace else self._default_workspace
            progress.shorten_paths(ShortPaths(self._settings.data_dir, checkout, directory))

    async def _enter_sandbox(
        self, spec: RunSpec, settings: Settings, during_run: AsyncExitStack
    ) -> ConversationSandbox | None:
        if not self._sandboxes:
            if spec.within_boundary:
                raise HostError(NO_SANDBOX)
            if spec.repository and spec.repository.network_allow:
                raise HostError(
                    f"The repository `{spec.repository.name}` sets `network_allow`, which needs a "
                    "sandbox. Set SANDBOX=bubblewrap on the machine that runs the agents."
                )
            return None
        if spec.job not in ONLY_LOOK:
            self._sandboxes.dedicate(spec.conversation, self._locator.name_of_code(spec))
        return await during_run.enter_async_context(
            self._sandboxes.of_conversation(
                spec.conversation,
                within_boundary=spec.within_boundary,
                network_allow=settings.network_allow,
            )
        )


def _with_place(outcome: Outcome, workspace: Workspace, base: str) -> Outcome:
    """Add where the conversation works from now on."""
    own = workspace.own_checkout
    if own and workspace.is_only_for_publishing and not outcome.published:
        shared = own.main.root / workspace.directory.relative_to(workspace.root)
        return replace(outcome, directory=str(shared), base=current_branch(own.main))
    branch = own.branch if own else ""
    return replace(outcome, directory=str(workspace.directory), branch=branch, base=base)


def _rules_of(settings: Settings) -> Rules:
    gh_logins = [folder / "hosts.yml" for folder in gh_folders(settings.environ)]
    return Rules(
        allow=settings.allow_rules,
        deny=settings.deny_rules,
        private=[*settings.private_paths(), *gh_logins],
        allowed_tools=settings.allowed_tools,
    )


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
