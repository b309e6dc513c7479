"""Which runs have to do with spares, and what a spare takes over from the run that it follows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from backends.types import Access
from gateway.model.publishing import Repository
from gateway.model.runner import Job, RunSpec


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that shape a new checkout. A spare is given only to a run with the same ones."""

    workspace: str
    repository: Repository | None
    within_boundary: bool

    @classmethod
    def of(cls, spec: RunSpec) -> Self | None:
        """None unless a person asks an agent for something, in a checkout of its own."""
        within_boundary = spec.within_boundary or spec.access is Access.AUTO
        has_url = bool(spec.repository and spec.repository.url)
        wants_checkout = spec.worktree or within_boundary or has_url
        is_automatic = spec.may_stay_silent or spec.led_by_outsiders
        if spec.job is not Job.PROMPT or not wants_checkout or is_automatic:
            return None
        return cls(
            workspace=spec.workspace,
            repository=spec.repository,
            within_boundary=within_boundary,
        )

    @property
    def place(self) -> tuple[str, str, bool]:
        """The repository and the kind of checkout. There is at most one spare for each place."""
        name = self.repository.name if self.repository else ""
        return self.workspace, name, self.within_boundary


def starts_from_base(spec: RunSpec) -> bool:
    """Whether its conversation is new, and does not go on from a branch or a pull request."""
    publishing = spec.publishing
    has_branch = publishing.branch or publishing.base or publishing.pull_request
    return spec.is_first_turn and not has_branch and not spec.sessions


def spec_for_spare(example: RunSpec, name: str) -> RunSpec:
    """A first turn with the example's settings, and nothing that its people said or allowed."""
    return RunSpec(
        run_id=name,
        turn_id=name,
        conversation=name,
        may_stay_silent=True,  # so that no notice counts as having been read
        workspace=example.workspace,
        repository=example.repository,
        worktree=True,
        within_boundary=example.within_boundary,
        always_allowed=example.always_allowed,
        constraints=example.constraints,
        backend=example.backend,
        model=example.model,
        tier=example.tier,
        access=example.access,
        system_prompt=example.system_prompt,
        tools=example.tools,
    )
