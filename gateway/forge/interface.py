"""The seam between threadhand and a forge. Any text that comes through it may be an outsider's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from gateway.model.forge import Project, PullRequestLink


class ForgeError(Exception):
    """A request failed, and may work later. The message names the cause, and holds no secret."""


class ForgeRefused(ForgeError):
    """Trying again will not help until the operator acts. The message names the fix."""


class NotFound(ForgeRefused):
    """It does not exist, or our account may not see it."""


class RateLimited(ForgeError):
    """No request may be made to this server for `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The git server's rate limit is reached, for another {seconds:.0f} s.")
        self.seconds = seconds


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    link: PullRequestLink
    state: PullState
    title: str
    description: str = ""
    is_draft: bool = False
    branch: str
    head: str  # the branch's newest commit
    base: str  # the name of the branch that it would be merged into
    is_from_fork: bool = False
    has_conflict: bool = False  # only if the forge is sure, and not while it is still checking
    revision: str = ""  # while this stays the same, there is no new comment or review


@dataclass(frozen=True)
class Proposal:
    """The title and the description for a pull request."""

    title: str
    description: str


class CheckState(StrEnum):
    PENDING = "pending"
    PASSED = "passed"  # skipped and cancelled ones too, since they ask for no fix
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    name: str  # the same for each commit
    state: CheckState
    summary: str = ""
    url: str = ""  # for people
    log_id: str = ""  # for `Forge.log`; empty if the forge does not keep this check's log


class CommentKind(StrEnum):
    REMARK = "remark"
    CHANGES_REQUESTED = "changes requested"
    APPROVAL = "approval"


@dataclass(frozen=True, kw_only=True)
class Comment:
    """A comment on the whole or on a line, or a review's verdict. Only the last may lack text."""

    id: str  # unique within the pull request
    author: str  # a login
    text: str
    at: int  # microseconds since the epoch
    kind: CommentKind = CommentKind.REMARK
    file: str | None = None
    line: int | None = None
    url: str = ""


@dataclass(frozen=True, kw_only=True)
class RequestCount:
    """How many requests have been made since the start."""

    made: int = 0
    counted: int = 0  # those of them that use up the server's hourly allowance


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """The account's hourly rate limit, as the server reports it. Other programs use it up too."""

    whole: int
    left: int
    renewed_at: float  # on the monotonic clock


class Forge(Protocol):
    """One server. Methods raise only `ForgeError`, and never wait out a rate limit."""

    @property
    def requests(self) -> RequestCount: ...

    @property
    def allowance(self) -> Allowance | None:
        """As of the latest answer that told it. None if the server has no hourly limit."""

    async def account(self) -> str:
        """The login that we act as. Empty for a token that belongs to no account."""

    async def may_write(self, project: Project, login: str) -> bool | None:
        """Whether that account may push. None if only the repository's admins are told."""

    async def find(
        self, project: Project, branch: str, *, ended: bool = False
    ) -> PullRequest | None:
        """The open pull request from this branch of the repository itself, or the last `ended`."""

    async def get(self, link: PullRequestLink) -> PullRequest: ...

    async def open(
        self, project: Project, branch: str, base: str, proposal: Proposal
    ) -> PullRequest:
        """Open a pull request, as a draft if possible, or return the branch's open one."""

    async def retitle(self, link: PullRequestLink, title: str) -> None:
        """A draft stays a draft."""

    async def checks(self, project: Project, ref: str) -> Sequence[CheckResult]:
        """The latest result of each check, for a commit or for a branch's newest one."""

    async def log(self, project: Project, check: CheckResult) -> str:
        """The last `LOG_BYTES` or less of its log. Empty if there is none to be had."""

    async def comments(self, link: PullRequestLink) -> Sequence[Comment]:
        """Oldest first. A review that is not submitted yet is left out."""

    async def close(self) -> None: ...


LOG_BYTES = 2**20
