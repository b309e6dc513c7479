"""What a run asks of its conversation's worktree or clone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from gateway.forge.forges import Forges
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.pull_request_start import PullRequestStart
from gateway.model.runner import RunSpec


@dataclass(frozen=True, kw_only=True)
class CheckoutRequest:
    conversation: str
    base: str = ""  # empty: the repository's default branch
    forge_branch: str = ""  # as in `Publishing.branch`
    pull_request: PullRequestStart | None = None
    setup_command: str = ""
    is_only_for_publishing: bool = False  # as in `Workspace`
    head_start: HeadStart | None = None  # as in `Workspace`

    @classmethod
    def of(cls, spec: RunSpec, default_setup_command: str, forges: Forges) -> Self:
        repository = spec.repository
        setup_command = repository.setup if repository else None
        link = spec.publishing.pull_request
        branch = spec.publishing.branch
        return cls(
            conversation=spec.conversation,
            base=base_of(spec),
            forge_branch=branch,
            pull_request=PullRequestStart(link, branch, forges) if link and branch else None,
            setup_command=default_setup_command if setup_command is None else setup_command,
        )


def base_of(spec: RunSpec) -> str:
    return spec.publishing.base or (spec.repository.base if spec.repository else "")
