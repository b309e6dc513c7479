"""A branch and a worktree for each conversation that wants one."""

from __future__ import annotations

import asyncio
import hashlib
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.progress import RunProgress
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.git import Repo
from gateway.host.workspace.lock import DirectoryLock

log = structlog.get_logger()

_FETCH_SECONDS = 20


@dataclass(frozen=True)
class Worktree:
    repo: Repo
    main: Repo
    branch: str


@dataclass(frozen=True)
class DefaultBranch:
    name: str
    remote: str  # empty when the repository has none
    refs: tuple[str, ...]  # those of the local and the remote branch that exist


async def default_branch(main: Repo) -> DefaultBranch:
    remotes = (await main.query("remote")).split()
    remote = "origin" if "origin" in remotes else next(iter(remotes), "")
    tracking = f"refs/remotes/{remote or 'origin'}/"
    declared = await main.query("symbolic-ref", "--quiet", f"{tracking}HEAD")
    current = await main.query("symbolic-ref", "--quiet", "--short", "HEAD")
    for name in filter(None, (declared.removeprefix(tracking), "main", "master", current)):
        candidates = (f"refs/heads/{name}", f"{tracking}{name}")
        if refs := tuple([ref for ref in candidates if await _exists(main, ref)]):
            return DefaultBranch(name, remote, refs)
    head = await main.query("rev-parse", "--quiet", "--verify", "HEAD")
    return DefaultBranch("", remote, (head,) if head else ())


class Worktrees:
    """Beside each worktree, a `.used` file names its repository and dates its last use."""

    def __init__(self, folder: Path, commands: CommandRunner, setup_command: str) -> None:
        self._folder, self._commands, self._setup_command = folder, commands, setup_command

    async def open(self, main: Repo, conversation: str, board: RunProgress) -> Worktree | None:
        """None while the repository has no commit to branch from."""
        digest = hashlib.sha256(bytes(main.root)).hexdigest()[:8]
        path = self._folder / f"{main.root.name}-{digest}" / conversation
        if not (worktree := _ready(main, path)):
            board.step("Preparing a worktree")
            if not (worktree := await _create(main, path, board)):
                return None
        if not _marker(path).exists():
            with DirectoryLock(path, exclusive=True) as lock:
                await lock.acquire()
                if not _marker(path).exists():
                    await self._fill(worktree, board)
            board.step("")
        _marker(path).touch()
        return worktree

    async def prune(self, idle_seconds: float) -> None:
        for marker in list(self._folder.glob("*/*.used")):
            try:
                await self._prune(marker, idle_seconds)
            except (HostError, OSError) as error:
                log.warning("worktree not pruned", marker=str(marker), error=str(error))
        for doomed in list(self._folder.glob("*/.pruned-*")):
            await asyncio.to_thread(shutil.rmtree, doomed, ignore_errors=True)

    async def _fill(self, worktree: Worktree, board: RunProgress) -> None:
        """Repeated if a kill cuts it short: no agent works here until it is done."""
        repo = worktree.repo
        if not (repo.git_dir / "index").exists():
            (repo.git_dir / "index.lock").unlink(missing_ok=True)
            await repo.git("checkout", "--quiet", "--force", hooks=True, writable=repo.history)
        if self._setup_command:
            board.step("Running the set-up command")
            if problem := await self._commands.shell(self._setup_command, repo.root):
                board.notice(f"WORKTREE_SETUP_COMMAND failed:\n{self._commands.quote(problem)}")
        _marker(repo.root).write_bytes(bytes(worktree.main.root))

    async def _prune(self, marker: Path, idle_seconds: float) -> None:
        def idle() -> bool:
            return time.time() - marker.stat().st_mtime >= idle_seconds

        path = marker.with_suffix("")
        main = Repo.find(Path(marker.read_text()), self._commands, below=self._folder)
        if not (idle() and main and (worktree := _registered(main, path))):
            return
        with DirectoryLock(path, exclusive=True) as lock:
            if not lock.try_acquire() or await _holds_work(worktree) or not idle():
                return
            # One rename takes it out of use, so a turn that starts now gets a new one.
            path.rename(path.with_name(f".pruned-{time.time_ns()}"))
            marker.unlink()
            shutil.rmtree(worktree.repo.git_dir)
        await main.unconfined().query("branch", "--delete", "--force", worktree.branch)
        log.info("pruned an idle worktree", path=str(path))


def _marker(path: Path) -> Path:
    return path.with_name(f"{path.name}.used")


def _branch(path: Path) -> str:
    return f"threadhand/{path.name}"


def _ready(main: Repo, path: Path) -> Worktree | None:
    return _registered(main, path) if path.is_dir() else None


def _registered(main: Repo, path: Path) -> Worktree | None:
    """By the repository's own records, which a confined agent cannot write."""
    records = main.common_dir / "worktrees"
    for pattern in (f"{path.name}/gitdir", "*/gitdir"):  # git renames on a clash
        for link in records.glob(pattern):
            with suppress(FileNotFoundError):  # another worktree's, pruned just now
                if (link.parent / link.read_text().strip()).parent.resolve() == path:
                    repo = Repo(path, link.parent, main.common_dir, main.commands)
                    return Worktree(repo, main, _branch(path))
    return None


async def _create(main: Repo, path: Path, board: RunProgress) -> Worktree | None:
    branch, default = _branch(path), await default_branch(main)
    if not default.refs:
        return None
    if await _exists(main, f"refs/heads/{branch}"):
        target = [str(path), branch]
    else:
        start = await _start(main, default, branch, board)
        target = ["--no-track", "-b", branch, str(path), start]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Git's records of worktrees do not bear concurrent changes.
    with DirectoryLock(path.parent, exclusive=True) as lock:
        await lock.acquire()
        if made_meanwhile := _ready(main, path):
            return made_meanwhile
        if path.is_dir() and any(path.iterdir()):
            raise HostError(f"`{path}` is no longer a worktree of `{main.root}`. Move it away.")
        if deleted_by_hand := _registered(main, path):
            shutil.rmtree(deleted_by_hand.repo.git_dir)
        _marker(path).unlink(missing_ok=True)
        add = ("worktree", "add", "--quiet", "--no-checkout", *target)
        await uninterrupted(main.unconfined().git(*add))  # cut short, it would leave half a record
    return _registered(main, path)


async def _fetch(main: Repo, remote: str, names: Iterable[str]) -> bool:
    # Patterns, since fetch fails on a plain name that the remote lacks.
    specs = [f"+refs/heads/{name}*:refs/remotes/{remote}/{name}*" for name in names if name]
    only = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    for _ in range(2):  # it can trip over another conversation's fetch or half-made worktree
        done = await main.unconfined(_FETCH_SECONDS).run("fetch", *only, "--", remote, *specs)
        if done.returncode == 0 or done.timed_out:
            break
    return done.returncode == 0


async def _start(main: Repo, default: DefaultBranch, branch: str, board: RunProgress) -> str:
    """The conversation's pushed branch if there is one, else the newer default branch."""
    if remote := default.remote:
        if not await _fetch(main, remote, (default.name, branch)):
            board.notice(f"`git fetch {remote}` failed, so this worktree may start out of date.")
        if await _exists(main, pushed := f"refs/remotes/{remote}/{branch}"):
            return pushed
    local, newest = default.refs[0], default.refs[-1]
    behind = (await main.run("merge-base", "--is-ancestor", local, newest)).returncode == 0
    return newest if behind else local


async def _holds_work(worktree: Worktree) -> bool:
    safe = ("--remotes", *(await default_branch(worktree.main)).refs)
    tips = ("HEAD", f"refs/heads/{worktree.branch}")
    return bool(
        await worktree.repo.git("status", "--porcelain", "--untracked-files=normal")
        or await worktree.repo.git("rev-list", "--max-count=1", *tips, "--not", *safe, "--")
    )


async def _exists(repo: Repo, ref: str) -> bool:
    return bool(await repo.query("rev-parse", "--quiet", "--verify", ref))
