"""Runs git and the operator's commands. An agent may have written their hooks and config."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backends.process.spawn import Completed
from gateway.host.errors import HostError
from gateway.host.subprocesses import CommandRunner, failure

_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "-c", "gc.auto=0")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


@dataclass(frozen=True)
class Repo:
    """One checkout: the main one or a worktree."""

    root: Path
    git_dir: Path  # named on every call, since an agent can rewrite a worktree's `.git` file
    common_dir: Path
    commands: CommandRunner

    @classmethod
    def find(cls, directory: Path, commands: CommandRunner, *, below: Path) -> Repo | None:
        """Without a subprocess. The search does not leave `below` once inside it."""
        for root in (directory, *directory.parents):
            if root == below:
                break
            if not os.path.exists(f"{root}/.git"):
                continue
            git_dir = root / ".git"
            # As git does, shun a repository that another user has put above the workspace.
            if git_dir.stat().st_uid not in (os.geteuid(), directory.stat().st_uid):
                break
            if git_dir.is_file():
                git_dir = root / git_dir.read_text().removeprefix("gitdir:").strip()
            if (git_dir / "HEAD").exists():
                link = git_dir / "commondir"
                common = git_dir / link.read_text().strip() if link.exists() else git_dir
                return cls(root, git_dir.resolve(), common.resolve(), commands)
        return None

    async def run(
        self,
        *args: str,
        hooks: bool = False,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> Completed:
        location = (f"--git-dir={self.git_dir}", f"--work-tree={self.root}")
        argv = ["git", *location, *_SETTINGS, *(() if hooks else _NO_HOOKS), *args]
        variables = {**({} if hooks else _VARIABLES), **(env or {})}
        return await self.commands.run(
            argv, self.root, writable=writable, env=variables, stdin=stdin
        )

    async def git(
        self,
        *args: str,
        hooks: bool = False,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> bytes:
        done = await self.run(*args, hooks=hooks, writable=writable, env=env, stdin=stdin)
        if problem := failure(done):
            output = self.commands.quote(problem)
            raise HostError(f"`git {args[0]}` failed in `{self.root}`:\n{output}")
        return done.stdout

    async def query(self, *args: str) -> str:
        """The output, or an empty string when git answers no."""
        done = await self.run(*args)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    @property
    def history(self) -> list[Path]:
        """What a commit writes to. It leaves out the repository's config and hooks."""
        shared = [self.common_dir / name for name in ("objects", "refs", "logs", "lfs")]
        return [self.git_dir, *filter(Path.exists, shared)]

    def unconfined(self, timeout: float = 120) -> Repo:
        """For commands that read no file of the checkout, such as fetch and push."""
        return replace(self, commands=self.commands.online(timeout))
