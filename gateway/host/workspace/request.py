"""What a run asks of its conversation's worktree or clone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from gateway.model.runner import RunSpec


@dataclass(frozen=True, kw_only=True)
class CheckoutRequest:
    conversation: str
    base: str = ""  # empty: the repository's default branch
    forge_branch: str = ""  # as in `Publishing.branch`
    setup_command: str = ""
    is_only_for_publishing: bool = False  # as in `Workspace`

    @classmethod
    def of(cls, spec: RunSpec, default_setup_command: str) -> Self:
        repository = spec.repository
        setup_command = repository.setup if repository else None
        return cls(
            conversation=spec.conversation,
            base=spec.publishing.base or (repository.base if repository else ""),
            forge_branch=spec.publishing.branch,
            setup_command=default_setup_command if setup_command is None else setup_command,
        )
