"""Signs commits before a push, if the operator's git signs.

No agent or hook can reach the key, so commits are made unsigned. Here each is made again, by a git
that runs outside the sandbox and reads only the operator's settings.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gateway.host.errors import HostError
from gateway.host.subprocesses import failure
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.own_checkout import OwnCheckout

MAX_COMMITS = 500
_PERSON = re.compile(r"(.*?) ?<(.*)> (-?\d+ [+-]\d+)")


@dataclass(frozen=True)
class _Commit:
    headers: list[tuple[str, str]]
    message: bytes

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        head, _, message = raw.partition(b"\n\n")
        fields = [line.partition(" ") for line in os.fsdecode(head).split("\n")]
        return cls([(name, value) for name, _, value in fields], message)

    def values(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    @property
    def is_signed(self) -> bool:
        return any(name.startswith("gpgsig") for name, _ in self.headers)

    def variables(self, role: str) -> dict[str, str]:
        """The environment variables that give a new commit the same `author` or `committer`."""
        person = _PERSON.fullmatch("".join(self.values(role)))
        if not person:
            raise HostError(f"Nothing was pushed: a commit has no valid {role}.")
        name, email, date = person.groups()
        prefix = f"GIT_{role.upper()}"
        return {f"{prefix}_NAME": name, f"{prefix}_EMAIL": email, f"{prefix}_DATE": f"@{date}"}


async def signed(
    checkout: OwnCheckout, exported: Repo, commit: str, published: Sequence[str]
) -> str:
    """Return the commit to push in the place of `commit`. The checkout's HEAD moves to it.

    What `published` or any branch of the remote leads to is left alone.
    """
    if not await _operator_signs(checkout.main):
        return commit
    signer = _Signer(checkout.main, exported, await _has_identity(checkout.main))
    replacements: dict[str, str] = {}
    for unpushed in await _unpushed_commits(exported, commit, published):
        replacements[unpushed] = await signer.sign(unpushed, replacements)
    tip = replacements.get(commit, commit)
    if tip != commit:
        await _move_head(checkout, exported, commit, tip, list(replacements.values()))
    return tip


@dataclass(frozen=True)
class _Signer:
    """Git runs in the operator's checkout for its settings, on the exported objects."""

    operators: Repo
    exported: Repo
    has_identity: bool

    async def sign(self, commit_id: str, replacements: dict[str, str]) -> str:
        env = {
            "GIT_OBJECT_DIRECTORY": str(self.exported.common_dir / "objects"),
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        commit = _Commit.parse(await self.operators.git("cat-file", "commit", commit_id, env=env))
        parents = [replacements.get(parent, parent) for parent in commit.values("parent")]
        if commit.is_signed and parents == commit.values("parent"):
            return commit_id

        env |= commit.variables("author") | commit.variables("committer")
        if self.has_identity:  # a forge verifies a signature against the committer's address
            del env["GIT_COMMITTER_NAME"], env["GIT_COMMITTER_EMAIL"]
        (encoding, *_) = commit.values("encoding") or ["UTF-8"]
        arguments = ["-c", f"i18n.commitEncoding={encoding}", "commit-tree", "--gpg-sign"]
        for parent in parents:
            arguments += ["-p", parent]
        completed = await self.operators.run(
            *arguments, commit.values("tree")[0], env=env, stdin=commit.message
        )
        if problem := failure(completed):
            raise HostError(
                "Nothing was pushed: `commit.gpgSign` is set, and git could not sign. The bot "
                "needs the key unlocked, in the agent that SSH_AUTH_SOCK names or in gpg's. Then "
                f"send `!pr` again.\n{self.operators.commands.quote(problem)}"
            )
        return completed.stdout.decode().strip()


async def _operator_signs(main: Repo) -> bool:
    listing = await main.query(
        "config", "--show-scope", "--type=bool", "--get-all", "commit.gpgSign"
    )
    # The scope `command` is our own, which keeps every other command from signing.
    settings = [line for line in listing.splitlines() if not line.startswith("command")]
    return bool(settings) and settings[-1].endswith("true")


async def _has_identity(main: Repo) -> bool:
    return bool(await main.query("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"))


async def _unpushed_commits(exported: Repo, commit: str, published: Sequence[str]) -> list[str]:
    """The commits to sign, parents first.

    For a clone, the remote's branches are in the mirror, from which `exported` borrows objects.
    """
    others = [*filter(None, published), "--remotes", "--alternate-refs"]
    order = ("--topo-order", "--reverse")
    listing = await exported.git(
        "rev-list", "--ignore-missing", *order, commit, "--not", *others, "--"
    )
    commits = listing.decode().split()
    if len(commits) > MAX_COMMITS:
        raise HostError(
            f"Nothing was pushed: {len(commits)} commits need signing, and the most is "
            f"{MAX_COMMITS}. Ask the agent to squash them, and send `!pr` again."
        )
    return commits


async def _move_head(
    checkout: OwnCheckout, exported: Repo, old_tip: str, new_tip: str, commits: Sequence[str]
) -> None:
    """The trees are the same, so the index and the files stay as they are."""
    repo = checkout.repo
    if exported.common_dir != repo.common_dir:
        pack = await exported.git("pack-objects", "--quiet", "--stdout", stdin=as_lines(commits))
        await repo.git("unpack-objects", "-q", stdin=pack, writable=repo.history_paths)
    await repo.git(
        "update-ref", "-m", "signed", "HEAD", new_tip, old_tip, writable=repo.history_paths
    )
