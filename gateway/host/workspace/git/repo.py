"""Runs git in a checkout, bearing in mind that an agent may have written its hooks and config."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backends.beneath import open_beneath
from backends.process.spawn import Completed
from gateway.host.errors import HostError
from gateway.host.subprocesses import CommandRunner, failure

_CONFIG = (
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.quotePath=false"),
    *("-c", "gc.auto=0"),
    *("-c", "commit.gpgSign=false"),  # no key is in reach here; commits are signed before a push
)
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
# Hooks would inherit these, so a command that runs hooks goes without them.
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    # With a replacement or a graft, an agent could pass its own commit off as another.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
}
_SHORT_FILE_BYTES = 8_192
OBJECT_ID = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
ONLINE_SECONDS = 120
FALLBACK_IDENTITY = {"user.name": "threadhand", "user.email": "threadhand@localhost"}


@dataclass(frozen=True)
class Repo:
    """One checkout: the main one, a worktree or a clone."""

    root: Path
    git_dir: Path  # named in every command, since an agent can rewrite a worktree's `.git` file
    common_dir: Path  # what all the repository's checkouts share
    commands: CommandRunner

    @classmethod
    def find(cls, directory: Path, commands: CommandRunner, *, below: Path) -> Repo | None:
        """The checkout that holds `directory`, found without starting git.

        A search that starts inside the folder `below` does not go up to it, or beyond.
        """
        for root in (directory, *directory.parents):
            if root == below:
                break
            git_dir = root / ".git"
            if not os.path.exists(git_dir):
                continue
            # As git does, shun a repository that another user has put above the workspace.
            if git_dir.stat().st_uid not in (os.geteuid(), directory.stat().st_uid):
                break
            if git_dir.is_file():
                # It may be an agent's link to a secret, which must not end up in a path.
                pointer = read_short_file(git_dir.resolve().parent, git_dir.resolve())
                if not pointer.startswith("gitdir:"):
                    continue
                git_dir = root / pointer.removeprefix("gitdir:").strip()
            if (git_dir / "HEAD").exists():
                return cls(root, git_dir.resolve(), _common_dir(git_dir).resolve(), commands)
        return None

    @property
    def location_options(self) -> list[str]:
        return [f"--git-dir={self.git_dir}", f"--work-tree={self.root}"]

    async def run(
        self,
        *args: str,
        hooks: bool = False,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> Completed:
        """Run git, and leave it to the caller to look at how it ended."""
        argv = ["git", *self.location_options, *_CONFIG]
        variables = dict(env or {})
        if not hooks:
            argv += _NO_HOOKS
            variables = _VARIABLES | variables
        return await self.commands.run(
            [*argv, *args], self.root, writable=writable, env=variables, stdin=stdin
        )

    async def git(
        self,
        *args: str,
        hooks: bool = False,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> bytes:
        """Run git and return its output. Raise `HostError` if it fails."""
        completed = await self.run(*args, hooks=hooks, writable=writable, env=env, stdin=stdin)
        if problem := failure(completed):
            output = self.commands.quote(problem)
            raise HostError(f"`git {args[0]}` failed in `{self.root}`:\n{output}")
        return completed.stdout

    async def query(self, *args: str) -> str:
        """Run git and return its output as text, or an empty string if it fails."""
        completed = await self.run(*args)
        if completed.returncode:
            return ""
        return os.fsdecode(completed.stdout).strip()

    async def commit_of(self, ref: str) -> str:
        """The commit that a ref names, or an empty string if there is no such ref."""
        return await self.query("rev-parse", "--quiet", "--verify", ref)

    async def head(self) -> str:
        """HEAD's commit. Empty before the first commit."""
        return await self.commit_of("HEAD")

    async def object_format(self) -> str:
        """The hash that names its objects: `sha1` or `sha256`."""
        return (await self.git("rev-parse", "--show-object-format")).decode().strip()

    async def status(self, *options: str) -> bytes:
        return await self.git("status", *options)

    @property
    def history_paths(self) -> list[Path]:
        """The folders that a commit writes to.

        The repository's config and hooks are not among them.
        """
        shared = [self.common_dir / name for name in ("objects", "refs", "logs", "lfs")]
        return [self.git_dir, *filter(Path.exists, shared)]

    def unconfined(self, timeout: float = ONLINE_SECONDS) -> Repo:
        """The same checkout, but git gets the host's credentials and no sandbox.

        Use it only for commands that read no checked-out file.
        """
        return replace(self, commands=self.commands.online(timeout))


@dataclass(frozen=True)
class Connection:
    """A repository that is ready to fetch from the remote or push to it as the operator would."""

    repo: Repo
    env: dict[str, str]


def alternates_variable(git_dir: Path) -> dict[str, str]:
    """The variable that lets a command read the objects of another repository too."""
    # Git would split a path at any colon, unless it is quoted as in C.
    escaped = str(git_dir / "objects").replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}


def as_lines(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\n" for item in items)


def nul_terminated(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def _common_dir(git_dir: Path) -> Path:
    return git_dir / read_short_file(git_dir, git_dir / "commondir")  # only a worktree has one


def read_short_file(top: Path, path: Path) -> str:
    """The start of a file below `top`, stripped. Empty if it is missing, or is behind a link."""
    with suppress(OSError, ValueError), open_beneath(top, path) as file:
        return os.fsdecode(file.read(_SHORT_FILE_BYTES)).strip()
    return ""
