"""From a `RunSpec` to its `Outcome`: finds the directory, locks it, and runs the job."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

import structlog

from backends.process.environment import agent_environment
from backends.process.spawn import reap_orphans
from backends.repository.denials import read_denials
from backends.types import Access, BackendAdapter, BackendError, Confine, ErrorKind
from gateway.host.agent.backends import Backends
from gateway.host.errors import HostError
from gateway.host.interrupt import Interrupted
from gateway.host.jobs import prompt
from gateway.host.jobs.compact import compact
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.diff import diff
from gateway.host.jobs.handoff import hand_off
from gateway.host.jobs.publish import publish
from gateway.host.jobs.review import review
from gateway.host.jobs.skills import list_skills
from gateway.host.jobs.undo import undo
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.progress import RunProgress
from gateway.host.retention import prune_files
from gateway.host.sandbox import open_sandbox
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.git import Repo
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.worktrees import Worktrees
from gateway.masking import Masker
from gateway.model.runner import NEED_AGENT, Job, Outcome, RunSpec
from gateway.settings import Settings

log = structlog.get_logger()

_JOBS: Mapping[Job, Callable[[JobContext], Awaitable[Outcome]]] = {
    Job.PROMPT: prompt.answer,
    Job.REVIEW: review,
    Job.COMPACT: compact,
    Job.SKILLS: list_skills,
    Job.DIFF: diff,
    Job.UNDO: undo,
    Job.PUBLISH: publish,
    Job.HANDOFF: hand_off,
}
_CREDENTIALS = (
    *("SSH_AUTH_SOCK", "SSH_ASKPASS", "GIT_SSH*", "GIT_ASKPASS", "GIT_SSL_*", "GIT_CONFIG_GLOBAL"),
    *("GH_*", "GITHUB_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
)


class Host:
    def __init__(
        self,
        settings: Settings,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter],
        confine: Confine | None,
    ) -> None:
        self.masker = Masker(settings.secrets())
        self._settings, self._default_workspace = settings, default_workspace
        self._data = settings.data_dir.resolve()
        self._agents = Backends(settings, backends, confine)
        self._rules = Rules(
            allow=settings.allow_rules,
            deny=settings.deny_rules,
            private=settings.private_paths(),
            allowed_tools=settings.allowed_tools,
        )
        config = settings.backend_config(settings.agent_backend)
        self._commands = CommandRunner(
            env=agent_environment(config),
            credentials=agent_environment(config, _CREDENTIALS),
            timeout=max(settings.query_timeout_ms / 1000, 60),
            masker=self.masker,
            state_dir=config.state_dir,
            confine=confine,
        )
        self._worktrees = Worktrees(
            self._data / "worktrees", self._commands, settings.worktree_setup_command
        )

    @classmethod
    async def open(
        cls, settings: Settings, default_workspace: Path, backends: Mapping[str, BackendAdapter]
    ) -> Self:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        await _reap(settings)
        host = cls(settings, default_workspace, backends, await open_sandbox(settings))
        try:
            await host._agents.validate()
        except BaseException:
            await host.close()
            raise
        return host

    async def close(self) -> None:
        await self._agents.close()

    async def tidy(self) -> None:
        await _reap(self._settings)  # a `chat` or an `ask` may have been killed beside us
        await asyncio.to_thread(prune_files, self._data, self._settings.retention_days)
        await self._worktrees.prune(self._settings.worktree_idle_days * 86_400)

    async def run(self, spec: RunSpec, board: RunProgress) -> Outcome:
        """Whatever goes wrong becomes the outcome. The board adds what it has gathered."""
        run = None
        try:
            if spec.job is Job.RELEASE:
                for session in spec.sessions:
                    await self._agents.release(session.backend, session.id)
                return Outcome(text="")
            async with board.stop.scope():
                run = await self._locate(spec, board)
            outcome = await self._locked(run)
        except Interrupted:
            outcome = Outcome(text=prompt.STOPPED, stopped=True)
        except (HostError, BackendError) as error:
            outcome = Outcome(text=str(error), is_error=True, error_kind=ErrorKind.FAILED)
        except Exception as error:
            log.exception("run crashed")
            text = f"The turn failed on its host: {type(error).__name__}: {error}"
            outcome = Outcome(text=text, is_error=True, error_kind=ErrorKind.FAILED)
        return replace(
            outcome,
            backend=outcome.backend or spec.backend,
            directory=str(run.directory) if run else "",
            branch=run.worktree.branch if run and run.worktree else "",
        )

    async def _locate(self, spec: RunSpec, board: RunProgress) -> JobContext:
        directory = Path(spec.workspace or self._default_workspace).resolve()
        if not directory.is_dir():
            if not directory.is_relative_to(self._data):
                raise HostError(
                    f"The workspace `{directory}` is not a directory on this host. "
                    "Create it, or correct WORKSPACE_DIR or the channel's `workspace`."
                )
            directory.mkdir(parents=True, exist_ok=True)
        repo, worktree = Repo.find(directory, self._commands, below=self._data), None
        trusted = self._vouch(directory, repo, spec, board) if self._commands.confine else True
        if repo and spec.worktree and trusted:
            if worktree := await self._worktrees.open(repo, spec.conversation, board):
                directory = worktree.repo.root / directory.relative_to(repo.root)
                directory.mkdir(parents=True, exist_ok=True)
                repo = worktree.repo
            else:
                board.notice("The repository has no commit yet, so there is no worktree for this.")
        return JobContext(
            spec=spec,
            board=board,
            settings=self._settings,
            agents=self._agents,
            rules=self._rules_in(directory, spec, board),
            masker=self.masker,
            commands=self._commands,
            directory=directory,
            repo=repo,
            worktree=worktree,
        )

    def _rules_in(self, directory: Path, spec: RunSpec, board: RunProgress) -> Rules:
        denials = read_denials(directory)
        if spec.job in NEED_AGENT and spec.access is not Access.NONE:
            for problem in denials.problems:
                board.notice(problem)
        return self._rules.narrowed(RepositoryRules.parse(denials.rules))

    def _vouch(self, directory: Path, repo: Repo | None, spec: RunSpec, board: RunProgress) -> bool:
        """Worktrees need git outside the sandbox, so never in a repository that an agent made.

        The sandbox guards a `.git` that exists. Where there is none, a mark records that an
        agent had the chance to make one.
        """
        mark = self._data / "unvetted" / hashlib.sha256(bytes(directory)).hexdigest()[:16]
        if not (repo and repo.root == directory):
            if prompt.can_write(spec):
                mark.parent.mkdir(exist_ok=True)
                mark.touch()
        elif spec.worktree and mark.exists():
            board.notice(
                f"No worktree was made: an agent may have created the repository in `{directory}`. "
                f"To allow worktrees, check its git config and remotes, then delete `{mark}`."
            )
            return False
        return True

    async def _locked(self, run: JobContext) -> Outcome:
        spec, job = run.spec, _JOBS[run.spec.job]
        if spec.job in (Job.DIFF, Job.SKILLS, Job.HANDOFF):
            return await job(run)
        exclusive = (
            prompt.has_contract(spec) if spec.job is Job.PROMPT else spec.job not in NEED_AGENT
        )
        with DirectoryLock(run.root, exclusive=exclusive) as lock:
            if not lock.try_acquire():
                run.board.blocked("Waiting for another turn in this directory.")
                async with run.board.stop.scope():
                    await lock.acquire()
                run.board.blocked("")
            return await job(run)


async def _reap(settings: Settings) -> None:
    if reaped := await reap_orphans(settings.data_dir / "agents"):
        log.warning("ended processes that an earlier run left behind", count=reaped)
