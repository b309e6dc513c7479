"""Lists, fetches and pushes the remote's branches, and says in plain words what went wrong."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from backends.process.spawn import Completed
from gateway.host.errors import HostError
from gateway.host.jobs.publishing.history import has_commit
from gateway.host.workspace.clones.plumbing import FETCH
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Connection
from gateway.host.workspace.own_checkout import OwnCheckout

_HEADS = "refs/heads/"
_PUSH_ONE_REF = ("push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no")
_FETCH_ATTEMPTS = 3  # a fetch can trip over another conversation's, or over a forced push
_URL = re.compile(r"\w+://[^\s'\"]+")
_ADVICE = ("hint:", "error: failed to push", "Please make sure", "and the repository exists")


@dataclass(frozen=True)
class Listing:
    tips: dict[str, str]  # the newest commit of each branch
    default: str  # the branch that the remote declares, if it does


@dataclass(frozen=True)
class PushResult:
    problem: str = ""  # for people; empty if the remote has the commit now
    was_there: bool = False  # it had that commit under that name already
    was_declined: bool = False  # the remote refused; after a broken connection we cannot tell


@dataclass(frozen=True)
class Remote:
    name: str
    checkout: OwnCheckout
    connection: Connection

    async def address(self) -> str:
        """Its URL for people. A remote on this machine goes by its name, which hides its path."""
        url = await push_url(self.checkout, self.name)
        is_local = url.startswith("file:") or ":" not in url.partition("/")[0]
        return self.name if is_local else without_credentials(url)

    async def listing(self) -> Listing:
        completed = await self._run("ls-remote", "--symref", "--", self.name, "HEAD", f"{_HEADS}*")
        if completed.returncode:
            raise self._out_of_reach(completed)
        tips = {}
        default = ""
        for line in os.fsdecode(completed.stdout).split("\n"):
            value, _, ref = line.partition("\t")
            if value.startswith("ref: "):
                if ref == "HEAD":
                    default = value.removeprefix(f"ref: {_HEADS}")
            elif ref.startswith(_HEADS):
                tips[ref.removeprefix(_HEADS)] = value
        return Listing(tips, default)

    async def fetch(self, branch: str, tip: str) -> str:
        """Bring in the branch, last seen at `tip`. Return where it is, or nothing if it is gone."""
        for _ in range(_FETCH_ATTEMPTS):
            completed = await self._run(*FETCH, "--no-tags", "--", self.name, f"{_HEADS}{branch}")
            if completed.returncode == 0 and await has_commit(self.connection.repo, tip):
                await self.checkout.receive(tip)
                return tip
            if completed.timed_out:
                break
            tip = (await self.listing()).tips.get(branch, "")
            if not tip:
                return ""
        raise self._out_of_reach(completed)

    async def push(self, commit: str, branch: str, *, expected: str) -> PushResult:
        """The remote declines unless its branch is at `expected`, or is missing if that is empty.

        No hook of ours runs. The caller has made sure that it may replace what `expected` has.
        """
        ref = f"{_HEADS}{branch}"
        lease = f"--force-with-lease={ref}:{expected}"
        completed = await self._run(*_PUSH_ONE_REF, lease, "--", self.name, f"{commit}:{ref}")
        if completed.returncode == 0:
            return PushResult(was_there=b"\n=\t" in completed.stdout)
        problem = (
            f"Nothing was pushed: `{self.name}` did not accept `{branch}`. The work is committed "
            "in this conversation's checkout. Check that the bot may push there, and the "
            f"branch's protection rules. Then send `!pr` again.{self._reason(completed)}"
        )
        return PushResult(problem, was_declined=b"rejected]" in completed.stdout)

    async def _run(self, *args: str) -> Completed:
        return await self.connection.repo.run(*args, env=self.connection.env)

    def _out_of_reach(self, completed: Completed) -> HostError:
        return HostError(
            f"Nothing was pushed: `{self.name}` could not be read. Try again later, or have the "
            f"operator run `threadhand doctor`.{self._reason(completed)}"
        )

    def _reason(self, completed: Completed) -> str:
        """What the server or the connection said, without git's advice or the operator's path."""
        if completed.timed_out:
            return " It did not answer in time."
        lines = completed.stderr.decode(errors="replace").splitlines()
        from_server = [line for line in lines if line.startswith("remote:")]
        said = [
            line.removeprefix("remote:").removeprefix("fatal:").strip()
            for line in from_server or lines
            if not line.startswith(_ADVICE)
        ]
        main = self.checkout.main
        text = "\n".join(filter(None, said)).replace(str(main.root), "…")
        text = _URL.sub(lambda url: without_credentials(url[0]), text)
        return f"\n{main.commands.quote(text)}" if text else ""


async def push_url(checkout: OwnCheckout, remote: str) -> str:
    """Where a push to the remote goes. It may hold credentials."""
    return await checkout.main.query("remote", "get-url", "--push", "--", remote)
