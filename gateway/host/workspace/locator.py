"""Finds the directory in which a run works, and makes a worktree or a clone if one is wanted."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.types import Folders
from gateway.forge.forges import Forges
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.catching_up.timing import CatchingUp
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.clones import Clones
from gateway.host.workspace.clones.mirror import Mirror
from gateway.host.workspace.clones.skeletons import Skeletons
from gateway.host.workspace.contracts.contract import Contract, can_write
from gateway.host.workspace.filling.first_index import refresh_first_index
from gateway.host.workspace.git.branches import current_branch, default_branch, main_remote
from gateway.host.workspace.git.logins import take_login_from
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.git.stale_locks import clear_stale_locks, locks_of
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest, base_of
from gateway.host.workspace.vetting import is_unvetted, mark_as_unvetted
from gateway.host.workspace.workspace import Workspace
from gateway.host.workspace.worktrees.worktree import Worktree
from gateway.host.workspace.worktrees.worktrees import Worktrees
from gateway.model.runner import ONLY_LOOK, Job, RunSpec

_CLOCK_SLACK_NS = 10**9  # a file system's clock is coarse


@dataclass(frozen=True, kw_only=True)
class WorkspaceLocator:
    default_directory: Path
    default_setup_command: str
    layout: DataLayout
    worktrees: Worktrees
    clones: Clones
    skeletons: Skeletons
    forges: Forges
    private: Sequence[Path]  # as in `Workspace`
    started_ns: int = field(default_factory=time.time_ns)

    async def locate(
        self,
        spec: RunSpec,
        reporter: Reporter,
        commands: CommandRunner,
        head_start: HeadStart | None = None,
    ) -> Workspace:
        """The run's workspace. This makes or repairs the conversation's checkout, if it has one.

        A job that only looks, such as `!diff`, neither makes a checkout nor waits for one.
        `commands` is the run's own, and starts every program that the run needs.
        """
        directory, commands = await self._main_directory(spec, commands)
        repo = Repo.find(directory, commands, below=self.layout.real_root)
        self._insist_on_repository(directory, repo, spec)
        reporter.work_on(spec.repository.name if spec.repository else directory.name)
        has_own_repository = repo is not None and repo.root == directory
        if commands.confine and can_write(spec) and not has_own_repository:
            mark_as_unvetted(self.layout, directory)

        request = await self._request(repo, spec) if repo else None
        if request and head_start:
            request = replace(request, head_start=head_start)
        own = None
        awaits_worktree = False
        if repo and request and self._may_make_checkout(repo, spec, reporter):
            if spec.job in ONLY_LOOK:
                own = self._find(repo, request)
                awaits_worktree = not own and await _can_have_checkout(repo, spec)
            else:
                own = await self._open(repo, spec, request, reporter)
        if repo and not own and spec.job not in ONLY_LOOK:
            await self._clear_locks_of_killed_turn(repo, spec)
        if repo and own:
            # The workspace may be a subfolder. Work in the same one of the conversation's own.
            directory = own.repo.root / directory.relative_to(repo.root)
            repo = own.view

        root = repo.root if repo else directory
        workspace = Workspace(
            directory=await _enter(directory, own.repo, reporter) if own else directory,
            root=root,
            repo=repo,
            own_checkout=own,
            awaits_worktree=awaits_worktree,
            is_only_for_publishing=bool(own and request and request.is_only_for_publishing),
            contract=Contract(spec.constraints, spec.scope, root, directory),
            conversation=spec.conversation,
            commands=commands,
            layout=self.layout,
            private=self.private,
            base=base_of(spec),
            head_start=head_start,
        )
        reporter.work_in(self._folders(workspace.directory, spec))
        return workspace

    async def vetted_main_checkout(self, spec: RunSpec, commands: CommandRunner) -> Repo | None:
        """The repository that a new checkout would be made from.

        None if it is missing or unvetted.
        """
        directory, commands = await self._main_directory(spec, commands)
        main = Repo.find(directory, commands, below=self.layout.real_root)
        return main.unconfined() if main and not is_unvetted(self.layout, main) else None

    async def _main_directory(
        self, spec: RunSpec, commands: CommandRunner
    ) -> tuple[Path, CommandRunner]:
        """The configured directory, or for a repository with a URL its skeleton.

        Also returns `commands`, with the login added if the URL holds one.
        """
        if spec.repository and spec.repository.url:
            url, commands = take_login_from(spec.repository.url, commands)
            return await self._skeleton(spec.repository.name, url, spec, commands), commands
        return self._configured_directory(spec), commands

    def _folders(self, directory: Path, spec: RunSpec) -> Folders:
        real_directory = os.path.realpath(directory)
        return Folders(
            directory=str(directory),
            real_directory="" if real_directory == str(directory) else real_directory,
            attachments=str(self.layout.uploads_for(directory, spec.conversation) / spec.turn_id),
        )

    async def _request(self, main: Repo, spec: RunSpec) -> CheckoutRequest | None:
        """What the run needs of its worktree or clone. None if it works in the shared checkout."""
        request = CheckoutRequest.of(spec, self.default_setup_command, self.forges)
        if spec.worktree or self._wants_clone(main, spec):
            return request
        if spec.job is Job.PUBLISH and await self._may_have_work_to_publish(main, spec):
            return replace(request, is_only_for_publishing=True)
        return None

    async def _may_have_work_to_publish(self, shared: Repo, spec: RunSpec) -> bool:
        undo_log = UndoLog(self.layout.undo_log(spec.conversation, shared.root))
        if not can_write(spec) or not await asyncio.to_thread(undo_log.latest):
            return False
        return bool(await main_remote(shared))  # in the sandbox, as it is not vetted yet

    def name_of_code(self, spec: RunSpec) -> str:
        """A name for the run's repository or workspace, by which a change of it is noticed."""
        if spec.repository and spec.repository.url:
            return spec.repository.name
        return os.path.realpath(spec.workspace or self.default_directory)

    def name_of_base(self, workspace: Workspace) -> str:
        """The branch to report as `Outcome.base`, found without starting git."""
        if isinstance(workspace.own_checkout, Clone):
            return workspace.own_checkout.snapshot.default_name
        if isinstance(workspace.own_checkout, Worktree):
            return self.worktrees.base_of(workspace.own_checkout)
        return current_branch(workspace.repo) if workspace.repo else ""

    def _wants_clone(self, main: Repo, spec: RunSpec) -> bool:
        return (
            spec.within_boundary or _has_url(spec) or self.clones.has_one(main, spec.conversation)
        )

    def _find(self, main: Repo, request: CheckoutRequest) -> OwnCheckout | None:
        if self.clones.has_one(main, request.conversation):
            return self.clones.find(main, request)
        return self.worktrees.find(main, request)

    async def _open(
        self, main: Repo, spec: RunSpec, request: CheckoutRequest, reporter: Reporter
    ) -> OwnCheckout | None:
        wants_clone = self._wants_clone(main, spec)
        had_one = self.clones.has_one(main, spec.conversation)
        had_one = had_one or self.worktrees.has_one(main, spec.conversation)
        own: OwnCheckout | None
        if wants_clone:
            own = await self._open_clone(main, spec, request, reporter)
        else:
            own = await self.worktrees.open(main, request, reporter)
        if not own:
            kind = "clone" if wants_clone else "worktree"
            reporter.notice(f"The repository has no commit yet, so there is no {kind} for this.")
            return None
        if had_one:
            await refresh_first_index(own)
        undo_log = UndoLog(self.layout.undo_log(spec.conversation, own.repo.root))
        is_new = not had_one or request.head_start is not None
        await CatchingUp(own, spec, undo_log, self.forges, reporter).run(is_new=is_new)
        return own

    async def _open_clone(
        self, main: Repo, spec: RunSpec, request: CheckoutRequest, reporter: Reporter
    ) -> Clone | None:
        is_new = not self.clones.has_one(main, spec.conversation)
        if is_new and self.worktrees.has_one(main, spec.conversation):
            await self.worktrees.open(main, request, reporter)  # to mend it before it is converted
        clone = await self.clones.open(main, request, reporter)
        if clone and spec.repository and spec.repository.url:
            has_usual_base = request.base == spec.repository.base
            await self.skeletons.show_settings(clone, replaces=has_usual_base)
        return clone

    async def _skeleton(self, name: str, url: str, spec: RunSpec, commands: CommandRunner) -> Path:
        folder = self.skeletons.find(name, url, spec.conversation)
        if spec.job not in ONLY_LOOK:
            await self.skeletons.open(folder, url, commands)
        elif not Mirror(self.layout.mirror_for(folder), commands).any_snapshot():
            raise HostError(
                f"There is nothing to show yet: `{name}` is cloned when a turn first needs it."
            )
        return folder

    def _insist_on_repository(self, directory: Path, repo: Repo | None, spec: RunSpec) -> None:
        """Raise `HostError` if the conversation has a checkout whose repository is gone.

        It would otherwise go on in the plain directory, without its files.
        """
        own = self.layout.worktree(directory, spec.conversation)
        if not repo and self.layout.use_marker(own).exists():
            raise HostError(
                f"`{directory}` is no longer a git repository. This conversation's files are safe "
                f"in `{own}`, and it goes on once the repository has been cloned there again."
            )

    async def _clear_locks_of_killed_turn(self, shared: Repo, spec: RunSpec) -> None:
        """Delete the locks that git left in the shared checkout when our last turn was killed.

        The operator's git may run where we cannot see it. So a lock counts as ours only if it was
        taken between that turn's start and this host's.
        """
        locks = [lock for lock in locks_of(shared, current_branch(shared)) if lock.exists()]
        if not locks:
            return
        turn = UndoLog(self.layout.undo_log(spec.conversation, shared.root)).latest()
        if not turn or not turn.was_cut_short:
            return
        with suppress(FileNotFoundError):  # its owner has just finished
            during_that_turn = range(turn.start.taken_ns - _CLOCK_SLACK_NS, self.started_ns)
            ours = [lock for lock in locks if lock.stat().st_mtime_ns in during_that_turn]
            await clear_stale_locks(ours, shared)

    def _configured_directory(self, spec: RunSpec) -> Path:
        """The run's `workspace` or WORKSPACE_DIR. If missing, it is created only under DATA_DIR."""
        directory = Path(spec.workspace or self.default_directory).resolve()
        if not directory.is_dir():
            if not directory.is_relative_to(self.layout.real_root):
                setting = "WORKSPACE_DIR or the channel's `workspace`"
                if spec.repository:
                    setting = f"the `path` of the repository `{spec.repository.name}`"
                raise HostError(
                    f"The workspace `{directory}` is not a directory. "
                    f"Create it, or correct {setting}."
                )
            directory.mkdir(parents=True, exist_ok=True)
        return directory

    def _may_make_checkout(self, main: Repo, spec: RunSpec, reporter: Reporter) -> bool:
        """Return False, and tell the thread why, if the repository is unvetted.

        Making a worktree or a clone runs git on it outside the sandbox.
        """
        if not is_unvetted(self.layout, main):
            return True
        mark = self.layout.unvetted_mark(main.root)
        kind = "clone" if self._wants_clone(main, spec) else "worktree"
        reporter.notice(
            f"No {kind} was made: an agent may have created the repository in `{main.root}`. "
            f"To allow {kind}s, check its git config and remotes, then delete `{mark}`."
        )
        return False


def _has_url(spec: RunSpec) -> bool:
    return bool(spec.repository and spec.repository.url)


async def _can_have_checkout(main: Repo, spec: RunSpec) -> bool:
    return _has_url(spec) or bool((await default_branch(main.unconfined())).refs)


async def _enter(subfolder: Path, checkout: Repo, reporter: Reporter) -> Path:
    """The folder to work in. An agent may have deleted the subfolder, or made a link of it."""

    def is_reached_without_links() -> bool:
        return Path(os.path.realpath(subfolder)) == subfolder

    if is_reached_without_links() and not subfolder.is_dir():
        await checkout.commands.run(["mkdir", "-p", "--", str(subfolder)], checkout.root)
    if is_reached_without_links() and subfolder.is_dir():
        return subfolder
    reporter.notice(
        f"`{subfolder.relative_to(checkout.root)}` is no longer a plain folder, "
        "so this runs at the top of the repository."
    )
    return checkout.root
