"""The two ways to bring a mirror up to date: beside the operator's checkout, or from a URL."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.host.errors import HostError
from gateway.host.subprocesses import failure
from gateway.host.workspace.clones.plumbing import FETCH, TRACKING, HostRepo
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.branches import (
    FETCH_SECONDS,
    USUAL_DEFAULTS,
    DefaultBranch,
    find_default_branch,
    missing_base,
)
from gateway.host.workspace.git.repo import ONLINE_SECONDS, Repo
from gateway.host.workspace.own_checkout import BRANCH_PREFIX

WHOLE_HISTORY_SECONDS = 7_200
_CATCH_UP_SECONDS = 600  # longer than usual, since there is no checkout to fall back on
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class Fetched:
    default_name: str
    remote: str
    local_commit: str
    has_failed: bool


@dataclass(frozen=True, kw_only=True)
class Fetching:
    """One refresh of a mirror. Whoever uses this holds the mirror's lock."""

    mirror: HostRepo
    source: Source
    base: str
    local_ref: str  # where the mirror keeps the operator's own copy of the base
    is_empty: bool  # no fetch into the mirror has ever finished
    known_default: str | None  # what `base` stood for last time; None if it is new
    known_local_commit: str
    is_in_a_hurry: bool

    async def run(self) -> Fetched | None:
        """Fetch into the mirror. None while the operator's repository has no commit."""
        if self.source.is_skeleton:
            return await self._from_url()
        return await self._beside_checkout()

    async def _from_url(self) -> Fetched:
        name = self.base or self.known_default or ""
        problem = None
        if not self.is_in_a_hurry or not name:
            name, problem = await self._ask_for_default(name)
        if not problem:
            seconds = FETCH_SECONDS if self.is_in_a_hurry else _CATCH_UP_SECONDS
            seconds = WHOLE_HISTORY_SECONDS if self.is_empty else seconds
            problem = await self._fetch_remote("origin", "*", seconds)
        is_there = not self.is_empty and await self.mirror.commit_of(f"{TRACKING}{name}")
        if problem and not is_there:
            raise HostError(
                f"Could not clone {await self._address()}. Check the repository's `url`, and the "
                f"bot's credentials for it:\n{self.mirror.commands.quote(problem)}"
            )
        if not await self.mirror.commit_of(f"{TRACKING}{name}"):
            raise self._missing(name, await self._address())
        return Fetched(name, "origin", local_commit="", has_failed=bool(problem))

    async def _ask_for_default(self, fallback: str) -> tuple[str, str | None]:
        """Ask the remote for the base branch. Return its name, and the error if asking failed.

        This comes before any download, so that a wrong `base` is reported at once.
        """
        names = [self.base] if self.base else list(USUAL_DEFAULTS)
        patterns = ["HEAD", *(f"refs/heads/{name}" for name in names)]
        remote = self.source.checkout.unconfined(ONLINE_SECONDS)
        listed = await remote.run("ls-remote", "--symref", "--", "origin", *patterns)
        if problem := failure(listed):
            return fallback, problem
        commits = {}
        for line in listed.stdout.decode(errors="replace").splitlines():
            value, _, ref = line.partition("\t")
            if not value.startswith("ref: "):
                commits[ref] = value
            elif ref == "HEAD":
                declared = value.removeprefix("ref: refs/heads/")
                names = names if self.base else [declared, *names]
                commits[f"refs/heads/{declared}"] = ""
        name = next((name for name in names if f"refs/heads/{name}" in commits), "")
        if not name and self.base:
            raise missing_base(self.base, await self._address())
        if not name:
            raise HostError(
                f"{await self._address()} is empty, or has no default branch. "
                "Push a first commit to it, or set the repository's `base`."
            )
        if self.is_empty:
            is_sha256 = _SHA256_DIGITS in map(len, commits.values())
            await self.mirror.create("sha256" if is_sha256 else "sha1")
        return name, None

    async def _beside_checkout(self) -> Fetched | None:
        source = self.source
        root = source.checkout.root
        default = await find_default_branch(source.checkout, self.base)
        if not default.refs and not self.base:
            return None
        is_first = self.known_default is None
        if self.is_empty:
            await self.mirror.create(await source.checkout.object_format())

        # The first time, the disk spares us most of the download. Later the remote comes first,
        # since a shallow checkout may lack the commits that join its newest ones to ours.
        if self.is_empty and not source.is_partial:
            await self._copy_remote_branches(default)
        # An operator who keeps the checkout small does not want every branch.
        names = f"{default.name}*" if source.is_shallow or source.is_partial else "*"
        needs_whole_history = is_first and source.is_partial
        seconds = WHOLE_HISTORY_SECONDS if needs_whole_history else FETCH_SECONDS
        problem = await self._fetch_remote(default.remote, names, seconds)
        if problem and needs_whole_history:
            output = self.mirror.commands.quote(problem)
            raise HostError(
                f"`{root}` is a partial clone, so its history must come from "
                f"`{default.remote}`, and `git fetch` failed:\n{output}"
            )
        if problem and not self.is_empty and not source.is_partial:
            await self._copy_remote_branches(default)

        local_commit = await self._copy_default_branch(default)
        if not local_commit and not await self.mirror.commit_of(f"{TRACKING}{default.name}"):
            if self.base:
                raise self._missing(self.base, f"`{root}` or on its remote")
            raise HostError(
                f"The branch `{default.name}` is neither in `{root}` nor on its remote. "
                f"Run `git remote set-head {default.remote} --auto` there."
            )
        return Fetched(default.name, default.remote, local_commit, bool(problem))

    def _missing(self, base: str, place: str) -> HostError:
        if base.startswith(BRANCH_PREFIX):
            return HostError(
                f"The base branch `{base}` is another conversation's, which clones are not given. "
                "Merge it first, or choose another base."
            )
        return missing_base(base, place)

    async def _address(self) -> str:
        return f"`{await self.source.public_url('origin')}`"

    async def _fetch_remote(self, remote: str, names: str, seconds: float) -> str | None:
        """Fetch the branches that match `names`. Return the error if that failed."""
        if not remote:
            return None
        refspecs = (f"+refs/heads/{names}:{TRACKING}{names}", f"^refs/heads/{BRANCH_PREFIX}*")
        online = await self.source.connect(self.mirror, seconds)
        options = ("--prune", "--update-shallow", "--", remote)
        return failure(await online.repo.run(*FETCH, *options, *refspecs, env=online.env))

    async def _copy_remote_branches(self, default: DefaultBranch) -> None:
        """Take what the operator has fetched. Git declines whatever is older than our own."""
        if default.remote:
            theirs = f"refs/remotes/{default.remote}/"
            refspecs = (f"{theirs}*:{TRACKING}*", f"^{theirs}HEAD", f"^{theirs}{BRANCH_PREFIX}*")
            await self._from_disk().run(*self._fetch_from_checkout(), *refspecs)

    async def _copy_default_branch(self, default: DefaultBranch) -> str:
        if default.name.startswith(BRANCH_PREFIX):
            return ""
        ref = f"refs/heads/{default.name}" if default.name else "HEAD"
        commit = await self.source.checkout.commit_of(ref)
        if not commit or commit == self.known_local_commit:
            return commit
        await self._from_disk().git(*self._fetch_from_checkout(), f"+{ref}:{self.local_ref}")
        return await self.mirror.commit_of(self.local_ref)

    def _from_disk(self) -> Repo:
        return self.mirror.unconfined(WHOLE_HISTORY_SECONDS)

    def _fetch_from_checkout(self) -> tuple[str, ...]:
        return (*FETCH, "--update-shallow", "--", str(self.source.checkout.root))
