"""Runs git and the operator's commands. An agent may have written their hooks and config."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.process.spawn import Completed, run_command
from backends.text import clip
from backends.types import Confine
from gateway.host.errors import HostError
from gateway.masking import Masker
from gateway.text import fenced

MAX_OUTPUT = 256 * 2**20
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "-c", "gc.auto=0")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


@dataclass(frozen=True, kw_only=True)
class CommandRunner:
    """How the host starts a program: with a scrubbed environment, confined if a sandbox is on."""

    env: Mapping[str, str] = field(repr=False)
    credentials: Mapping[str, str] = field(repr=False)  # for git's transport and `gh` alone
    timeout: float
    masker: Masker = field(default_factory=Masker)
    state_dir: Path | None = None
    confine: Confine | None = None

    async def run(
        self,
        argv: Sequence[str],
        directory: Path,
        *,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT,
    ) -> Completed:
        try:
            return await run_command(
                self.confine(argv, directory, writable) if self.confine else list(argv),
                cwd=directory,
                env={**self.env, **(env or {})},
                stdin=stdin,
                timeout=self.timeout,
                state_dir=self.state_dir,
                max_output=max_output,
            )
        except FileNotFoundError as error:
            raise HostError(f"Cannot run `{argv[0]}`: `{error.filename}` was not found.") from None

    async def shell(self, command: str, directory: Path) -> str | None:
        """Run one of the operator's commands. Return how it failed, if it did."""
        argv = ["/bin/sh", "-c", f"exec 2>&1\n{command}"]
        return failure(await self.run(argv, directory, max_output=2**20))

    def quote(self, output: str) -> str:
        """For a reply. Masked before it is cut, or half a secret could slip through."""
        return fenced(clip(self.masker.mask(output), 1_500))

    def online(self, timeout: float) -> CommandRunner:
        """With the host's credentials, so never for anything that an agent can write."""
        return replace(self, env={**self.env, **self.credentials}, confine=None, timeout=timeout)


def failure(done: Completed) -> str | None:
    if done.returncode == 0 and not done.timed_out:
        return None
    how = "timed out" if done.timed_out else f"exited with {done.returncode}"
    return f"{how}\n{(done.stdout + done.stderr).decode(errors='replace')}".strip()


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
