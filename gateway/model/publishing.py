"""What the hub and a host tell each other of a conversation's repository and pull request."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.forge import PullRequestLink


@dataclass(frozen=True, kw_only=True)
class Repository:
    """One that CONFIG_FILE names. If it has a path and no URL, that is `RunSpec.workspace`."""

    name: str
    url: str = ""  # the host clones it at first use
    base: str = ""  # empty: the remote's default branch
    setup: str | None = None  # None: the host's WORKTREE_SETUP_COMMAND
    # Each of these adds to the host's own.
    allow_rules: tuple[str, ...] = ()
    deny_rules: tuple[str, ...] = ()
    network_allow: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Publishing:
    """Where a conversation's work goes."""

    branch: str = ""  # its name on the forge; empty until the first push chooses one
    base: str = ""  # the pull request's, which wins over the repository's
    pull_request: PullRequestLink | None = None  # the latest, which may have ended
    has_ended: bool = False  # the hub has seen it merged or closed
    thread_url: str = ""
    covered_fixes: int = 0  # how many fixes an approval lets the agent push unasked
    is_covered: bool = False  # this run is one of those fixes

    def pull_request_of(self, branch: str) -> PullRequestLink | None:
        """The one that the hub knows for this branch, if any."""
        return self.pull_request if branch == self.branch else None


@dataclass(frozen=True, kw_only=True)
class PublishRequest:
    """What a person approves before a push. `check`, `diffstat` and `remarks` are Markdown."""

    title: str
    description: str = ""
    branch: str  # on the forge
    base: str
    remote: str  # its address, without credentials
    pull_request: PullRequestLink | None = None  # the open one that this updates
    check: str = ""  # the result of CHECK_COMMAND, if there is one
    diffstat: str = ""
    remarks: tuple[str, ...] = ()  # what else the approver should know, such as a forced push
    covered_fixes: int = 0


@dataclass(frozen=True, kw_only=True)
class Published:
    """A push that has happened."""

    branch: str  # on the forge
    base: str
    commit: str
    pull_request: PullRequestLink | None = None  # None if we could not open one
    is_new: bool = False  # this turn opened the pull request
    was_approved: bool = True  # on a card of its own, and not as a covered fix
    covered_fixes: int = 0  # as that card said
