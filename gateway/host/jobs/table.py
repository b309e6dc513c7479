"""Every job: the function that does it, and what it needs from the host."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from gateway.host.agent.backends import Backends
from gateway.host.jobs.beside_card import WaitForLock, answer_beside_card
from gateway.host.jobs.compact import compact
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.diff import diff
from gateway.host.jobs.drop_tasks import drop_tasks
from gateway.host.jobs.handoff import hand_off
from gateway.host.jobs.prompt import answer
from gateway.host.jobs.publishing.mend import mend
from gateway.host.jobs.publishing.publish import publish
from gateway.host.jobs.release import release
from gateway.host.jobs.review import review
from gateway.host.jobs.skills import list_skills
from gateway.host.jobs.undo import undo
from gateway.host.workspace.contracts.contract import has_contract
from gateway.model.runner import Job, Outcome, RunSpec


class Locking(Enum):
    """How a job shares its checkout with other runs."""

    NONE = auto()
    SHARED = auto()
    EXCLUSIVE = auto()
    # Exclusive if its changes will be checked, so that it is not blamed for another run's.
    EXCLUSIVE_UNDER_CONTRACT = auto()

    def is_exclusive(self, spec: RunSpec) -> bool:
        if self is Locking.EXCLUSIVE_UNDER_CONTRACT:
            return has_contract(spec)
        return self is Locking.EXCLUSIVE


@dataclass(frozen=True)
class InWorkspace:
    """A job for which the host finds the conversation's directory, and may make a worktree."""

    run: Callable[[JobContext], Awaitable[Outcome]]
    locking: Locking
    # Runs instead, without the lock, if that is held by a run that waits for a person. It is given
    # a function that waits for the lock, to call before anything is written.
    beside_card: Callable[[JobContext, WaitForLock], Awaitable[Outcome]] | None = None


@dataclass(frozen=True)
class WithoutWorkspace:
    """A job that concerns only the backends, and must work even if the directory is gone."""

    run: Callable[[RunSpec, Backends], Awaitable[Outcome]]


JOBS: Mapping[Job, InWorkspace | WithoutWorkspace] = {
    Job.PROMPT: InWorkspace(answer, Locking.EXCLUSIVE_UNDER_CONTRACT, answer_beside_card),
    Job.MEND: InWorkspace(mend, Locking.EXCLUSIVE),
    Job.REVIEW: InWorkspace(review, Locking.SHARED, lambda context, _: review(context)),
    Job.COMPACT: InWorkspace(compact, Locking.SHARED),
    Job.SKILLS: InWorkspace(list_skills, Locking.NONE),
    Job.DIFF: InWorkspace(diff, Locking.NONE),
    Job.UNDO: InWorkspace(undo, Locking.EXCLUSIVE),
    Job.PUBLISH: InWorkspace(publish, Locking.EXCLUSIVE),
    Job.HANDOFF: InWorkspace(hand_off, Locking.NONE),
    Job.RELEASE: WithoutWorkspace(release),
    Job.DROP_TASKS: WithoutWorkspace(drop_tasks),
}
