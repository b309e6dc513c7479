"""Finds out, in the background, whether a shared checkout is behind its remote.

It only lists the remote's branch, and fetches nothing, so the operator's repository stays as it is.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from backends.beneath import read_beneath
from backends.process.tasks import cancel_and_wait
from gateway.host.errors import HostError
from gateway.host.workspace.git.branches import FETCH_SECONDS, current_branch, main_remote
from gateway.host.workspace.git.repo import Repo

log = structlog.get_logger()

LOOK_EVERY_SECONDS = 300
_MAX_CONFIG_BYTES = 2**20
# Nobody has asked for this look, so it must open no window that wants a password.
NO_PROMPTS = {"SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


@dataclass(frozen=True)
class Lag:
    head: str  # the checkout's commit at the time
    remote_branch: str  # such as origin/main
    remote_commit: str  # which `head` does not lead to


@dataclass
class _Watched:
    looked_at: float
    look: asyncio.Task[None]
    lag: Lag | None = None


class RemoteWatch:
    """Remembers the last answer for each checkout. Git runs unconfined: pass only vetted ones."""

    def __init__(self) -> None:
        self._watched: dict[Path, _Watched] = {}  # by the checkout's top

    async def lag(self, repo: Repo, head: str, *, patience_seconds: float = 0) -> Lag | None:
        """How the checkout is behind its remote, as far as is known. None if it is not known to be.

        If the last answer is old, this asks again in the background. It waits for an answer only
        until `patience_seconds` after the question.
        """
        watched = self._watched.get(repo.root)
        if not watched or _is_out_of_date(watched, head):
            if not _has_remote(repo):
                return None
            look = asyncio.create_task(self._look(repo, head))
            watched = _Watched(time.monotonic(), look, watched.lag if watched else None)
            self._watched[repo.root] = watched
        seconds_left = watched.looked_at + patience_seconds - time.monotonic()
        if seconds_left > 0:
            await asyncio.wait([watched.look], timeout=seconds_left)
        return watched.lag if watched.lag and watched.lag.head == head else None

    async def close(self) -> None:
        await cancel_and_wait(*(watched.look for watched in self._watched.values()))

    async def _look(self, repo: Repo, head: str) -> None:
        lag = None
        try:
            lag = await _find_lag(repo.unconfined(FETCH_SECONDS), head)
        except (HostError, OSError) as error:
            log.info("could not ask a remote", checkout=str(repo.root), error=str(error))
        self._watched[repo.root].lag = lag


def _is_out_of_date(watched: _Watched, head: str) -> bool:
    is_old = time.monotonic() - watched.looked_at >= LOOK_EVERY_SECONDS
    may_have_caught_up = watched.lag is not None and watched.lag.head != head
    return watched.look.done() and (is_old or may_have_caught_up)


def _has_remote(repo: Repo) -> bool:
    with suppress(OSError):
        config = read_beneath(repo.common_dir, repo.common_dir / "config", _MAX_CONFIG_BYTES)
        return b"[remote " in config
    return False


async def _find_lag(repo: Repo, head: str) -> Lag | None:
    """Compare `head` with the branch's upstream, or else the remote's branch of the same name."""
    branch = current_branch(repo)
    if not branch:
        return None
    own_ref = f"refs/heads/{branch}"
    upstream = "--format=%(upstream:remotename) %(upstream:remoteref)"
    remote, _, ref = (await repo.query("for-each-ref", upstream, own_ref)).partition(" ")
    if not ref:
        remote, ref = await main_remote(repo), own_ref

    listing = await repo.git("ls-remote", "--", remote, ref, env=NO_PROMPTS)
    for line in listing.decode(errors="replace").splitlines():
        commit, _, name = line.partition("\t")
        if name != ref:
            continue
        # This also fails for a commit that was never fetched, which a partial clone must not fetch.
        comparison = await repo.run(
            "merge-base", "--is-ancestor", commit, head, env={"GIT_NO_LAZY_FETCH": "1"}
        )
        if comparison.returncode:
            return Lag(head, f"{remote}/{ref.removeprefix('refs/heads/')}", commit)
    return None
