"""What the repositories behind a clone have in common: making one, and copying objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from backends.files import write_atomically
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.git.config import Setting
from gateway.host.workspace.git.repo import Repo, alternates_variable, as_lines

FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
TRACKING = "refs/remotes/origin/"  # in our repositories, whatever the operator calls the remote


@dataclass(frozen=True)
class HostRepo(Repo):
    """A git folder that no agent has written, so git runs on it outside the sandbox.

    It has no files checked out: `root` is only where git is started. Until `unconfined` adds
    them, git has no credentials, so a sandbox that git starts inherits none.
    """

    @classmethod
    def at(cls, folder: Path, commands: CommandRunner) -> Self:
        return cls(folder, folder, folder, replace(commands, confine=None))

    @property
    def location_options(self) -> list[str]:
        return [f"--git-dir={self.git_dir}"]

    async def create(self, object_format: str, *, borrows_from: Path | None = None) -> None:
        """Make the repository, if need be. It can read the objects of the one it `borrows_from`."""
        self.git_dir.mkdir(parents=True, exist_ok=True)
        options = ("--quiet", "--bare", "--template=", f"--object-format={object_format}")
        await self.git("init", *options, env={"GIT_DEFAULT_REF_FORMAT": "files"})
        if borrows_from:
            write_atomically(alternates_file(self.git_dir), alternates_line(borrows_from))

    async def configure(self, settings: Iterable[Setting]) -> None:
        for key, value in settings:
            await self.git("config", "--", key, value)

    def clear_stale_locks(self) -> None:
        """Delete what a killed git has left. This blocks, and no other git may be at work."""
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for path in list(self.git_dir.glob(pattern)):
                path.unlink(missing_ok=True)


def alternates_file(git_dir: Path) -> Path:
    return git_dir / "objects/info/alternates"


def alternates_line(lender: Path) -> bytes:
    return bytes(lender / "objects") + b"\n"


async def existing_objects(
    repo: Repo, ids: Iterable[str], env: Mapping[str, str] | None = None
) -> set[str]:
    listing = await repo.git(
        "cat-file", "--batch-check=%(objectname)", env=env, stdin=as_lines(ids)
    )
    return {line for line in listing.decode().splitlines() if not line.endswith(" missing")}


async def copy_objects(
    target: Repo, source: Path, wanted: Iterable[str], known: Iterable[str]
) -> None:
    """Give `target` the `wanted` objects of the git folder `source`, and all that they lead to.

    What the `known` commits lead to is left out. Nothing of the source is read but its objects.
    """
    revisions = [*wanted, *(f"^{commit}" for commit in known)]
    await target.git(
        "pack-objects",
        "--quiet",
        "--revs",
        "--non-empty",
        str(target.git_dir / "objects/pack/pack"),
        env=alternates_variable(source),
        stdin=as_lines(revisions),
        # A sandbox shows the checkout in any case, and an agent may have put links in it.
        writable=[] if source.is_relative_to(target.root) else [source],
    )
