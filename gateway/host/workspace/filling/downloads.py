"""Where the host gets what a checkout needs besides its commits: submodules and large files."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.host.subprocesses import delete_tree
from gateway.host.workspace.clones.plumbing import FETCH, HostRepo, alternates_file, alternates_line
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.config import Setting
from gateway.host.workspace.git.repo import ONLINE_SECONDS, Connection

REMOTE = "threadhand-origin"  # in a connection, it stands for `Origin.url`
DOWNLOAD_SECONDS = 3_600


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A repository on a server, and the commit whose `.gitmodules` and `.lfsconfig` we believe.

    The host sends its credentials to the addresses in those files. So they are never read from a
    checkout or a conversation's branch, where an agent may have written them.
    """

    source: Source  # for the operator's way to reach servers
    url: str
    history: HostRepo  # it has `trusted_commit`
    trusted_commit: str
    is_submodule: bool = False

    async def trusted_settings(self, file_name: str) -> dict[str, str]:
        blob = f"--blob={self.trusted_commit}:{file_name}"
        listed = await self.history.run("config", blob, "--no-includes", "--list", "-z")
        entries = os.fsdecode(listed.stdout).split("\0")
        return dict(entry.partition("\n")[::2] for entry in entries if entry)

    async def connect(self, *extra: Setting, env: Mapping[str, str] | None = None) -> Connection:
        """Make `history` ready to talk to the server, which is its remote `REMOTE`."""
        source = self.source
        if self.is_submodule:  # a header for every server was meant for the repository's own
            settings = [each for each in source.settings if each[0] != "http.extraheader"]
            source = replace(source, settings=settings)
        remote = (f"remote.{REMOTE}.url", self.url)
        online = await source.connect(self.history, DOWNLOAD_SECONDS, remote, *extra)
        variables = {**online.env, **(env or {})}
        if self.is_submodule:  # as git does, which then refuses a path on this machine
            variables["GIT_PROTOCOL_FROM_USER"] = "0"
        # Not in the operator's checkout, whose `.lfsconfig` an agent may have written.
        return Connection(replace(online.repo, root=self.history.git_dir), variables)


@asynccontextmanager
async def open_origin(
    source: Source, remote: str, base: str, lender: Path, scratch: Path, *, to_push: bool = False
) -> AsyncIterator[Origin]:
    """The operator's remote, with a temporary `history` that borrows from `lender`.

    The base is fetched anew, since a hook can move any ref in the operator's repository.
    """
    checkout = source.checkout
    await delete_tree(scratch)
    history = HostRepo.at(scratch, checkout.commands)
    try:
        await history.create(await source.checkout.object_format())
        _borrow(scratch, lender)
        ref = f"refs/heads/{base}" if base else "HEAD"
        if remote:
            online = await source.connect(history, ONLINE_SECONDS)
            fetch = (*FETCH, "--no-tags", "--update-shallow", "--", remote, f"+{ref}:refs/base")
            await online.repo.git(*fetch, env=online.env)
            trusted_commit = await history.commit_of("refs/base")
            which = ["--push"] if to_push else []
            url = await checkout.query("remote", "get-url", *which, "--", remote)
        else:
            trusted_commit = await checkout.commit_of(ref)
            url = ""
        if ":" not in url.partition("/")[0]:  # a path, which may be relative to the checkout
            url = os.path.normpath(checkout.root / url)
        yield Origin(source=source, url=url, history=history, trusted_commit=trusted_commit)
    finally:
        await delete_tree(scratch)


def _borrow(git_dir: Path, lender: Path) -> None:
    lenders = alternates_line(lender)
    if alternates_file(lender).exists():  # git-lfs does not look at a lender's own lenders
        lenders += alternates_file(lender).read_bytes()
    alternates_file(git_dir).write_bytes(lenders)
    if (lender / "shallow").exists():
        (git_dir / "shallow").write_bytes((lender / "shallow").read_bytes())
